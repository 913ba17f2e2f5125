"""A two-arm trial whose analysis is a z-test: the curve's shape and the sd of 1 are known, and the priors are flat."""

import numpy as np
import pandas as pd

import ppl_models as ppl

KNOWN = {"ed50": 10, "hill": 1, "sigma": 1}  # so effect[10] is half of emax
LINEAR = ppl.Emax(dose="dose", response="y", priors=KNOWN | {"e0": "normal(0, 100)", "emax": "normal(0, 200)"})
SIGNIFICANT = "P(effect[10] > 0) >= 0.975"


def two_arms(n, difference):
    """With exactly that difference between the means, of which placebo's is 0."""
    noise = np.random.default_rng(1).normal(size=(2, n))
    noise = (noise - noise.mean(1, keepdims=True)) / noise.std(1, ddof=1, keepdims=True)
    return pd.DataFrame({"dose": np.repeat([0, 10], n), "y": (noise + np.array([[0], [difference]])).ravel()})
