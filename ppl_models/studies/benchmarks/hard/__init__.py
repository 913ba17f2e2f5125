"""The bundled problems of a benchmark: their data, their declarations and their exact posteriors."""
