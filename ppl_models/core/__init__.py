"""Priors, tables and the Problem protocol. Nothing here imports a backend."""
