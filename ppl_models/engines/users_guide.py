"""The user's own Pyro guide, for the model as it is declared. The guide draws, and the model's density is ours."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.infer.autoguide import AutoLaplaceApproximation
from pyro.poutine.guide import GuideMessenger
from torch import Tensor
from torch.distributions import biject_to

from ppl_models.backends import tally
from ppl_models.backends.pyro_target import Message, PyroDensity, private_pyro, sample_sites, unwrapped
from ppl_models.backends.target import by_autograd, differentiable
from ppl_models.backends.torch_mode import Promotions, UsersTorch
from ppl_models.core import InputError, described, listed, whole_number
from ppl_models.engines.engine import BareDraws, Job, Source
from ppl_models.engines.gaussian_draws import WEIGHTED_DRAWS
from ppl_models.engines.guide_training import source_of_guide, train
from ppl_models.engines.pyro_svi import particles_for

IN_TURN = 4  # particles of a guide that cannot draw them together
AT_ONCE = 4_096


class Sampler:
    """Draws of a guide as (flattened variable, draw), with their log density."""

    def __init__(
        self, guide: Callable[..., object], density: PyroDensity, data: object, promotions: Promotions
    ) -> None:
        self.guide, self.density, self.call = guide, density, density.called_alike(guide, data)
        self.context = partial(UsersTorch, promotions=promotions)
        self.single = self.run()
        if lacking := [name for name in density.sites if name not in self.single]:
            raise InputError(f"The guide does not sample {listed(map(repr, lacking))}.")
        for name, site in density.sites.items():
            if (shape := self.single[name]["value"].shape).numel() != site.shape.numel():
                raise InputError(f"The guide gives {name!r} shape {tuple(shape)}, and the model {tuple(site.shape)}.")
        self.random = {
            name: site for name, site in self.single.items() if not isinstance(unwrapped(site["fn"]), dist.Delta)
        }
        if lacking := [name for name, site in self.random.items() if not site["fn"].has_rsample]:
            raise InputError(
                f"The guide's draws of {listed(map(repr, lacking))} have no gradient, which training needs."
            )
        self.depth = max(density.plate_depth, *(len(site["fn"].batch_shape) for site in self.single.values()))
        self.vectorised = self._broadcasts()

    @property
    def has_density(self) -> bool:
        """A point estimate has too few random numbers for one, and a guide with auxiliary variables too many."""
        shapes = (biject_to(site["fn"].support).inverse_shape(site["value"].shape) for site in self.random.values())
        return sum(torch.Size(shape).numel() for shape in shapes) == self.density.dimension

    def run(self, given: dict[str, Tensor] | None = None) -> dict[str, Message]:
        with self.context(), poutine.trace() as recorded, poutine.condition(data=given or {}):
            self.call()
        return sample_sites(self.guide.get_traces()[1] if isinstance(self.guide, GuideMessenger) else recorded.trace)

    def _flattened(self, sites: dict[str, Message], count: int) -> tuple[Tensor, Tensor]:
        with self.context():
            values = [
                sites[name]["value"].reshape(count, site.shape.numel()) for name, site in self.density.sites.items()
            ]
            terms = [site["fn"].log_prob(site["value"]).reshape(count, -1) for site in sites.values()]
            return torch.cat(values, 1).T, torch.cat(terms, 1).sum(1)

    def _together(self, count: int) -> dict[str, Message]:
        with pyro.plate("particles of the guide", count, dim=-self.depth - 1):
            return self.run()

    def _broadcasts(self, count: int = 7) -> bool:
        """Whether a particle among several is what the guide would have made of it alone."""
        try:
            sites = self._together(count)
            values, log_q = self._flattened(sites, count)
            if isinstance(self.guide, GuideMessenger):  # it cannot be given its own draws
                return True
            last = {name: sites[name]["value"][-1].reshape(site["value"].shape) for name, site in self.random.items()}
            alone = self._flattened(self.run(last), 1)
        except RuntimeError, ValueError, IndexError, AssertionError:
            return False
        return torch.allclose(alone[0], values[:, -1:]) and torch.allclose(alone[1], log_q[-1:], atol=1e-6)

    def __call__(self, count: int) -> tuple[Tensor, Tensor]:
        if self.vectorised:
            sizes = [min(AT_ONCE, count - first) for first in range(0, count, AT_ONCE)]
            parts = [self._flattened(self._together(size), size) for size in sizes]
        else:
            parts = [self._flattened(self.run(), 1) for _ in range(count)]
        values, log_q = zip(*parts, strict=True)
        return torch.cat(values, 1), torch.cat(log_q)


def _made_by(factory: Callable[..., Callable], density: PyroDensity) -> Any:
    advice = "A Guide takes a function from the model to the guide. For a ready one, give `lambda model: guide`."
    try:
        guide = factory(density.declaration)
    except TypeError as error:
        raise InputError(f"{described(error)}. {advice}") from error
    if not callable(guide):
        raise InputError(advice)
    return guide


def start(job: Job, random: np.random.Generator, factory: Callable[..., Callable], steps: int = 4000) -> Source:
    steps = whole_number("steps", steps, 1, 10**7)
    density, outline = job.problem.pyro_density(), job.problem.outline
    log_p = density.over_points(density.log_joint, 0)
    with_gradient = density.quickened(partial(by_autograd, log_p))
    promotions = Promotions()
    with private_pyro(int(random.integers(2**63))) as store, promotions.in_place(), torch.enable_grad():
        sample = Sampler(guide := _made_by(factory, density), density, job.data, promotions)
        particles = particles_for(density.terms) if sample.vectorised else IN_TURN

        def negative_elbo(*_: object) -> Tensor:
            values, log_q = sample(particles)
            tally.count(values.shape[-1], with_gradient=True)
            return (log_q - differentiable(with_gradient, values[None])[0]).mean()

        level, trace = train(density.model, sample.run, negative_elbo, steps)
        if isinstance(guide, AutoLaplaceApproximation):  # its training finds only the mode
            with sample.context():
                normal: Any = density.called_alike(guide.laplace_approximation, job.data)()
            sample = Sampler(normal, density, job.data, promotions)

    def propose(count: int) -> tuple[Tensor, Tensor]:
        with promotions.in_place():
            values, log_q = sample(count)
        log_ratios = log_p(values[None, :, :WEIGHTED_DRAWS])[0] - log_q[:WEIGHTED_DRAWS]
        variables = density.split(values)
        return torch.cat([variables[site].reshape(-1, count) for site in outline.sites])[
            outline.site_order()
        ], log_ratios

    source = source_of_guide(propose, store, random, level, trace)
    return source if sample.has_density else lambda count: BareDraws(source(count).values)
