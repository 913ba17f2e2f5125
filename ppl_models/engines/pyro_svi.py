"""Pyro's SVI with an autoguide, set up so that it converges without tuning.

Adam takes steps of one size in every direction, so the model is first centred at its mode and scaled by its
curvature. The answer is the average of the later steps, never the last one.
"""

import math
from collections.abc import Callable

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import SVI, Trace_ELBO
from pyro.infer.autoguide import (
    AutoContinuous,
    AutoDiagonalNormal,
    AutoLowRankMultivariateNormal,
    AutoMultivariateNormal,
    init_to_mean,
)
from torch import Tensor

from ppl_models.backends.pyro_target import Distribution, private_pyro
from ppl_models.backends.target import Target, differentiable
from ppl_models.core import whole_number
from ppl_models.engines.elbo import Gaussian
from ppl_models.engines.engine import Job, Source
from ppl_models.engines.gaussian_draws import source_of
from ppl_models.numerics.modes import gaussian_root
from ppl_models.numerics.noise import Noise
from ppl_models.numerics.recentring import starting_gaussian

FIRST_RATE, LAST_RATE, DECAY_STEPS = 0.1, 0.01, 200
CHECK_EVERY, FEWEST_STEPS = 100, 300
PATIENCE = 600  # steps, after which a narrow guide's mean on a long ridge need only settle in the posterior's sds
SETTLED = 0.02  # how far two successive averages may typically lie apart, in sds


def standardised(target: Target, mode: Tensor, scale: Tensor) -> Callable[[], None]:
    """The posterior as a Pyro model of one vector."""

    def model() -> None:
        flat = dist.Normal(torch.zeros(target.dimension), 1.0).to_event(1).mask(False)
        standard = pyro.sample("standard", flat)
        points = mode + scale @ standard.reshape(-1, target.dimension).T
        pyro.factor("posterior", differentiable(target.with_gradient, points).reshape(standard.shape[:-1]))

    return model


def particles_for(terms: int) -> int:
    return int(np.clip(2**14 // terms, 64, 256) if terms < 2**17 else 16)


def particle_elbo(target: Target, plate_depth: int) -> Trace_ELBO:
    """Pyro hands out plates' dimensions globally, so the particles' plate must leave the model's theirs."""
    return Trace_ELBO(particles_for(target.terms), vectorize_particles=True, max_plate_nesting=plate_depth)


def autoguide(model: Callable[[], None], axes: Tensor, mean_field: bool, rank: int | None) -> AutoContinuous:
    """Pyro's families. Their means step along the posterior's `axes`, or Adam would crawl up a ridge."""

    class MeanField(AutoDiagonalNormal):
        def get_posterior(self) -> dist.Distribution:
            return dist.Normal(axes @ self.loc, self.scale).to_event(1)

    class LowRank(AutoLowRankMultivariateNormal):
        """Its factor starts along the longest axes, and steps in proportion to them."""

        def get_posterior(self) -> dist.Distribution:
            factor = longest + axes @ self.cov_factor / 10
            return dist.LowRankMultivariateNormal(axes @ self.loc, factor, 2 * self.scale**2)

    if rank:
        directions, sds, _ = torch.linalg.svd(axes)
        longest = directions[:, :rank] * (sds[:rank] ** 2 - sds[rank:].square().sum() / len(sds)).sqrt()
        return LowRank(model, init_to_mean, init_scale=1.0, rank=rank)
    return (MeanField if mean_field else AutoMultivariateNormal)(model, init_to_mean, init_scale=1.0)


def optimise(
    target: Target, mode: Tensor, axes: Tensor, plate_depth: int, mean_field: bool, rank: int | None, steps: int
) -> tuple[Gaussian, bool, list[float]]:
    scale = gaussian_root(axes, mean_field or bool(rank))  # these families survive only a scaling of each coordinate
    model = standardised(target, mode, scale)
    guide = autoguide(model, axes[0] / scale[0].diagonal()[:, None], mean_field, rank)
    widths = torch.linalg.solve(scale[0], axes[0]).norm(dim=1)
    rate = FIRST_RATE / max(1, target.dimension / 5) ** 0.5
    adam = {"optimizer": torch.optim.Adam, "optim_args": {"lr": rate, "betas": (0.9, 0.99)}}
    scheduler = pyro.optim.LambdaLR(adam | {"lr_lambda": _decay})  # type: ignore[attr-defined]
    svi = SVI(model, guide, scheduler, particle_elbo(target, plate_depth))

    log_volume = float(scale[0].diagonal().log().sum())
    trace, visited, settled = list[float](), [], False
    while len(trace) < steps and not settled:
        trace.append(log_volume - svi.step())
        scheduler.step()
        visited.append(_mean_and_root(guide.get_posterior()))
        if len(trace) % CHECK_EVERY == 0 and len(trace) >= FEWEST_STEPS:
            settled = _has_settled(torch.stack(visited[len(visited) // 3 :]), widths if len(trace) >= PATIENCE else 0)
            if max(trace[-CHECK_EVERY:]) == -math.inf:  # the family reaches beyond the posterior's support
                break
    mean, root = torch.stack(visited[len(visited) // 3 :]).mean(0).tensor_split([1], dim=1)
    return Gaussian(mode + scale @ mean, scale @ root), settled, trace


def _decay(step: int) -> float:
    """Quickly at first. If the averages have not settled by then, steps that shake less may help."""
    return (LAST_RATE / FIRST_RATE) ** min(step / DECAY_STEPS, 1) * (FEWEST_STEPS / max(step, FEWEST_STEPS)) ** 2


@torch.no_grad()
def _mean_and_root(q: Distribution) -> Tensor:
    return torch.column_stack([q.mean, q.stddev.diag() if isinstance(q, dist.Independent) else q.scale_tril])


def _has_settled(visited: Tensor, widths: Tensor | float) -> bool:
    """Whether the averages of its two halves lie close, in the sds of each row's coordinate."""
    earlier, later = (half.mean(0) for half in visited.chunk(2))
    sds = later[:, 1:].norm(dim=1, keepdim=True).expand_as(later).clone()
    sds[:, 0] = sds[:, 0].clamp(min=widths)
    gaps = ((earlier - later).abs() / sds)[later != 0]  # the family holds the others at zero
    return bool(gaps.square().mean().sqrt() < SETTLED and gaps.max() < 4 * SETTLED)


def start(
    job: Job, random: np.random.Generator, mean_field: bool = False, rank: int | str | None = None, steps: int = 2000
) -> Source:
    steps = whole_number("steps", steps, 1, 10**7)
    density, noise = job.problem.pyro_density(), Noise(random, torch.device("cpu"))
    target = density.target(job.problem.outline)
    if rank is not None:  # by default the root of the dimension, as in Pyro
        rank = round(target.dimension**0.5) if rank == "auto" else whole_number("rank", rank, 1, target.dimension)
    with private_pyro(int(random.integers(2**63))), torch.enable_grad():
        mode, axes = starting_gaussian(target, noise, job.search)
        q, settled, trace = optimise(target, mode, axes, density.plate_depth, mean_field, rank, steps)
    return source_of(q, target, noise, torch.tensor([settled]), trace, steps=len(trace))
