"""Studies over many simulated trials."""
