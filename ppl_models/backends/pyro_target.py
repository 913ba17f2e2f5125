"""Any Pyro model as a log density over unconstrained coordinates."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyro
import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import Transform, biject_to

from ppl_models.backends.target import Target
from ppl_models.core.errors import InputError
from ppl_models.core.problem import Problem

TERMS_PER_CALL = 2**17  # what one run of a model through Pyro costs, in vectorised terms


@contextmanager
def double_precision() -> Iterator[None]:
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(dtype)


@contextmanager
def private_pyro(seed: int) -> Iterator[None]:
    """Pyro keeps its parameters and random numbers in globals. Leave the caller's as they were."""
    with torch.random.fork_rng(devices=[]), pyro.get_param_store().scope(), pyro.validation_enabled(False):
        torch.default_generator.manual_seed(seed)
        with double_precision():
            yield


class Choose(Messenger):
    """Give each latent variable the value that a function chooses, in place of a random one."""

    def __init__(self, choose: Callable[[Any], Tensor]) -> None:
        super().__init__()
        self.choose = choose

    def _pyro_sample(self, message: Any) -> None:
        if message["value"] is None and not site_is_subsample(message):
            message["value"] = self.choose(message)


@dataclass(frozen=True)
class Site:
    """A latent variable, with the median and spread of its prior on the unconstrained scale."""

    transform: Transform
    centre: Tensor
    spread: Tensor
    support: Any
    shape: torch.Size


class PyroDensity:
    """The model is written for one point; `torch.vmap` evaluates it at many."""

    def __init__(self, model: Callable[[], Any]) -> None:
        self.model = model
        self.sites: dict[str, Site] = {}
        with private_pyro(0):
            trace = poutine.trace(self._run).get_trace(self._discover)
        if not self.sites:
            raise InputError("The Pyro model has no latent variable.")
        self.observed: dict[str, Any] = {name: trace.nodes[name]["value"] for name in trace.observation_nodes}
        self.dimension = sum(site.centre.numel() for site in self.sites.values())
        self.vectorised = True
        try:
            self.over_points(self.log_density)(torch.zeros(1, self.dimension, 2, dtype=torch.float64))
        except RuntimeError:  # it branches on a value, or uses an operation that vmap lacks
            self.vectorised = False

    def _run(self, choose: Callable[[Any], Tensor]) -> None:
        with Choose(choose):
            self.model()

    def _discover(self, message: Any) -> Tensor:
        prior = message["fn"]
        if prior.support.is_discrete:
            raise InputError(f"Variable {message['name']!r} is discrete. The engines need continuous ones.")
        transform = biject_to(prior.support)
        try:
            sample = transform.inv(prior.sample((256,)).double())
            low, centre, high = sample.quantile(torch.tensor([0.25, 0.5, 0.75]), dim=0)
        except NotImplementedError:  # an improper prior
            centre = torch.zeros(transform.inverse_shape(prior.shape()))
            low, high = centre - 1, centre + 1
        spread = ((high - low) / 1.35).nan_to_num(1, 1)
        self.sites[message["name"]] = Site(transform, centre, spread, prior.support, prior.shape())
        return transform(centre)

    def trace(self, z: Tensor) -> tuple[Any, Tensor]:
        """Run the model at one point. Returns its trace and the log Jacobian."""
        sizes = [site.centre.numel() for site in self.sites.values()]
        pieces, jacobian = dict(zip(self.sites, z.split(sizes), strict=True)), []

        def place(message: Any) -> Tensor:
            # The support is read anew, since its bounds may depend on other variables.
            site, transform = self.sites[message["name"]], biject_to(message["fn"].support)
            unconstrained = site.centre + site.spread * pieces[message["name"]].reshape(site.centre.shape)
            value = transform(unconstrained)
            jacobian.append(transform.log_abs_det_jacobian(unconstrained, value).sum() + site.spread.log().sum())
            return value

        trace = poutine.trace(self._run).get_trace(place)
        return trace, torch.stack(jacobian).sum()

    def log_density(self, z: Tensor) -> Tensor:
        trace, jacobian = self.trace(z)
        return trace.log_prob_sum() + jacobian

    def over_points(self, function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        """A function of one point, for points of shape (1, dimension, point)."""
        batched = torch.vmap(function, in_dims=1, out_dims=-1, chunk_size=max(2**23 // self.terms, 1))

        def in_turn(points: Tensor) -> Tensor:
            return torch.stack([function(point) for point in points.unbind(1)], dim=-1)

        def evaluate(points: Tensor) -> Tensor:
            with poutine.block(), double_precision(), pyro.validation_enabled(False):
                return (batched if self.vectorised else in_turn)(points[0])[None]

        return evaluate

    @property
    def terms(self) -> int:
        observed = sum(value.numel() for value in self.observed.values())
        return self.dimension + observed + (0 if self.vectorised else TERMS_PER_CALL)

    def target(self, problem: Problem) -> Target:
        order = torch.tensor(problem.site_order())

        def constrain(z: Tensor) -> Tensor:
            nodes = self.trace(z)[0].nodes
            return torch.cat([nodes[name]["value"].reshape(-1) for name in problem.sites])[order]

        def unconstrain(parameters: Tensor) -> Tensor:
            pieces = parameters[order.argsort()].split([len(names) for names in problem.sites.values()])
            values = {
                name: piece.reshape(self.sites[name].shape) for name, piece in zip(problem.sites, pieces, strict=True)
            }
            nodes: Any = poutine.trace(poutine.condition(self.model, values)).get_trace().nodes
            scaled = [
                (biject_to(nodes[name]["fn"].support).inv(values[name]) - site.centre) / site.spread
                for name, site in self.sites.items()
            ]
            return torch.cat([each.reshape(-1) for each in scaled])

        density, forth, back = map(self.over_points, (self.log_density, constrain, unconstrain))
        units = torch.cat([site.spread.reshape(-1) for site in self.sites.values()])
        return Target(density, forth, back, units[None, :, None], self.terms, threadsafe=False)
