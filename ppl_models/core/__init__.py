"""Priors, errors and plain records. Nothing here knows a table, a model or a backend."""
