"""The outcomes of the user's Pyro model: simulating them, and scoring each."""

from collections.abc import Collection

import numpy as np
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_factor
from torch import Tensor
from torch.distributions import CorrCholeskyTransform, Independent, LKJCholesky

from ppl_models.backends.pyro_target import (
    Distribution,
    Message,
    PyroDensity,
    Trace,
    private_pyro,
    sample_sites,
    unwrapped,
)
from ppl_models.data.rows import Arrays
from ppl_models.models.custom.calling import cannot_simulate, improper, stacked
from ppl_models.models.custom.pyro_density import mask_of


class Simulating(Messenger):
    """Draw these observed variables anew, each in the shape of its data."""

    def __init__(self, names: Collection[str]) -> None:
        super().__init__()
        self.names = names

    def _pyro_sample(self, message: Message) -> None:
        if message["name"] in self.names:
            distribution = message["fn"]
            shape = torch.broadcast_shapes(message["value"].shape, distribution.shape())
            message["value"] = distribution.expand(shape[: len(shape) - distribution.event_dim]).sample()
        elif message["value"] is None and isinstance(lkj := unwrapped(message["fn"]), LKJCholesky | dist.LKJ):
            message["value"] = draw_lkj(lkj, message["fn"].shape())


def draw_lkj(lkj: Distribution, shape: torch.Size) -> Tensor:
    """By its partial correlations, which are Beta. Torch's own draws are not of its density beyond two dimensions."""
    size, concentration = shape[-1], (lkj.base_dist if hasattr(lkj, "base_dist") else lkj).concentration
    beta = concentration[..., None] + (size - 2 - torch.tril_indices(size, size, -1)[1]) / 2
    partial = 2 * dist.Beta(beta, beta).expand(shape[:-2] + beta.shape[-1:]).sample() - 1
    factor = CorrCholeskyTransform()(partial.atanh())
    return factor @ factor.mT if isinstance(lkj, dist.LKJ) else factor


class PyroOutcomes:
    def __init__(self, density: PyroDensity) -> None:
        self.density, self.sites = density, sample_sites(density.first_trace)
        outcomes = {name: site for name, site in self.sites.items() if site["is_observed"] and not site_is_factor(site)}
        self.observed = {name: site["value"].detach().numpy() for name, site in outcomes.items()}
        self.counted = {name: _counted(site).numpy() for name, site in outcomes.items()}

    @property
    def unsimulated(self) -> str | None:
        """A term of the density that running the model ignores, in words."""
        for name, site in self.sites.items():
            if site_is_factor(site):
                return f"{name!r} is a `pyro.factor`"
            if (torch.as_tensor(site["scale"]) != 1).any():
                return f"the density of {name!r} is scaled"
        return None

    def require_a_prior(self) -> None:
        """Raise an InputError unless running the model draws from its density."""
        if self.unsimulated:
            raise cannot_simulate(self.unsimulated)
        for name, site in self.sites.items():
            try:
                with private_pyro(0):
                    site["fn"].sample()
            except NotImplementedError:
                raise improper(name, site["is_observed"]) from None
            if not (site["is_observed"] or mask_of(site).all()):
                raise improper(name, observed=False)

    def _run(self, values: Tensor | None) -> Trace:
        given = {} if values is None else self.density.split(values)
        with self.density.context(), Simulating(self.observed):
            return poutine.trace(poutine.condition(self.density.model, given)).get_trace()

    def from_prior(self, count: int, seed: int) -> Arrays:
        """Of every variable, as (draw, ...). Draws at which the model is undefined are left out."""
        drawn = []
        with private_pyro(seed):
            for _ in range(count):
                try:
                    nodes = self._run(None).nodes
                except ValueError, RuntimeError:
                    continue
                drawn.append({name: nodes[name]["value"].detach().numpy() for name in self.sites})
        return stacked(drawn)

    def replicates(self, values: Tensor, seed: int) -> Arrays:
        """New outcomes (draw, ...) for parameters (parameter, draw)."""
        with private_pyro(seed):
            runs = (self._run(each).nodes for each in values.T)
            return stacked([{name: nodes[name]["value"].detach().numpy() for name in self.observed} for nodes in runs])

    def log_likelihood(self, values: Tensor) -> np.ndarray:
        """Of each observation that is not masked, as (observation, draw)."""

        def at_point(flat: Tensor) -> Tensor:
            nodes = self.density.trace_at(flat).nodes
            return torch.cat([_terms(nodes[name]).reshape(-1) for name in self.observed])

        with private_pyro(0), self.density.context():
            kept = torch.cat([_kept(self.sites[name]).reshape(-1) for name in self.observed])
        return self.density.over_points(at_point, len(kept))(values[None])[0, kept].detach().numpy()


def _terms(site: Message) -> Tensor:
    """`to_event` says nothing of which observations belong together, so it is undone."""
    distribution = site["fn"]
    while isinstance(distribution, Independent):
        distribution = distribution.base_dist
    return distribution.log_prob(site["value"])


def _kept(site: Message) -> Tensor:
    terms = _terms(site)
    undone = terms.dim() - site["fn"].log_prob(site["value"]).dim()
    return mask_of(site)[(..., *[None] * undone)].expand(terms.shape)


def _counted(site: Message) -> Tensor:
    """Which elements of the value are not masked."""
    shape = torch.broadcast_shapes(site["value"].shape, site["fn"].shape())
    return mask_of(site)[(..., *[None] * site["fn"].event_dim)].expand(shape)
