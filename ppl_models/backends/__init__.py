"""Priors and log densities in the terms of torch, Pyro and PyMC."""
