"""A model that the user declared in Pyro, in PyMC or in both."""
