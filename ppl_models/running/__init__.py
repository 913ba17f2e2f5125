"""Engines at work: how long one runs, how several are compared, and the refits that question the priors."""
