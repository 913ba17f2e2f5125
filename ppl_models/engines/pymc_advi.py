"""PyMC's ADVI as its users run it: `pm.fit`, with its own optimiser, start and number of steps."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pymc as pm
import torch
from numba.core.event import Listener, install_listener
from pytensor.compile import FunctionMaker
from scipy.ndimage import uniform_filter1d

from ppl_models.backends import tally
from ppl_models.backends.pymc_target import plain_target
from ppl_models.backends.target import Target
from ppl_models.core import whole_number
from ppl_models.engines.elbo import Gaussian
from ppl_models.engines.engine import Job, Source
from ppl_models.engines.gaussian_draws import source_of
from ppl_models.numerics.levelling import has_levelled
from ppl_models.numerics.noise import Noise

SMOOTHING = 100  # steps, each of which has one draw
PROBE = 1e-4  # in the approximation's sds


@contextmanager
def quiet_pymc() -> Iterator[None]:
    """What its warnings and its log would say is in the verdict."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


class Compiling(Listener):
    def __init__(self) -> None:
        self.open: list[ExitStack] = []

    def on_start(self, event: object) -> None:
        self.open.append(stack := ExitStack())
        stack.enter_context(tally.compiling())

    def on_end(self, event: object) -> None:
        self.open.pop().close()


@contextmanager
def compiling_apart() -> Iterator[None]:
    """PyMC compiles as it goes: when PyTensor makes a function, and when numba first calls one."""
    timed = {name: tally.compiling()(getattr(FunctionMaker, name)) for name in ("__init__", "create")}
    with patch.multiple(FunctionMaker, **timed), install_listener("numba:compiler_lock", Compiling()):
        yield


def start(job: Job, random: np.random.Generator, mean_field: bool = False, steps: int = 10_000) -> Source:
    steps = whole_number("steps", steps, 10, 10**7)
    model, method = job.problem.pymc_model(plain=True), "advi" if mean_field else "fullrank_advi"
    with quiet_pymc(), compiling_apart():
        fitted = pm.fit(steps, method, model, random_seed=int(random.integers(2**31)), progressbar=False)
        mean, covariance = fitted.mean.eval(mode="FAST_COMPILE"), fitted.cov.eval(mode="FAST_COMPILE")
        target = plain_target(model, job.problem.outline)
    tally.count(steps, with_gradient=True)  # at one draw each
    places = [np.arange(len(mean))[fitted.ordering[model.rvs_to_values[each].name][1]] for each in model.free_RVs]
    order = np.concatenate(places)
    root = np.linalg.cholesky(covariance[np.ix_(order, order)])
    q = Gaussian(torch.as_tensor(mean[order])[None, :, None], torch.as_tensor(root)[None])

    shift = _shift(target, job.problem.target(), q) if "pyro" in job.problem.outline.backends else 0.0
    shifted = replace(target, density=lambda points: target.density(points) + shift)
    trace = (shift - uniform_filter1d(fitted.hist, SMOOTHING)).tolist()
    level = torch.tensor([has_levelled(-fitted.hist[-max(steps // 5, 4) :])])
    return source_of(q, shifted, Noise(random, target.device), level, trace, steps=steps)


@torch.no_grad()
def _shift(ours: Target, main: Target, q: Gaussian) -> float:
    """Two declarations may differ by a constant, which must not pass for a KL divergence. The evidence is `main`'s."""
    ends = (main.unconstrain(ours.constrain(q.mean + side * PROBE * q.root)) for side in (1, -1))
    log_jacobian = torch.linalg.slogdet(torch.sub(*ends) / (2 * PROBE)).logabsdet - q.root[0].diagonal().log().sum()
    there = main.log_density(main.unconstrain(ours.constrain(q.mean)))
    return float(there + log_jacobian - ours.log_density(q.mean))
