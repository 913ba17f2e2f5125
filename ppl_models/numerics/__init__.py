"""Optimisers, mode finders and mixtures, on a bare log density. Engines and checks share them."""
