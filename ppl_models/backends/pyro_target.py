"""Any Pyro model as a log density over unconstrained coordinates."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.distributions.torch_distribution import ExpandedDistribution, MaskedDistribution
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import Independent, biject_to
from torch.distributions.constraints import Constraint

from ppl_models.backends.target import Target, by_autograd, centre_and_spread
from ppl_models.backends.threads import GLOBAL_STATE
from ppl_models.backends.tracing import OfPoints, Traced
from ppl_models.core import Outline

WRAPPERS = Independent | MaskedDistribution | ExpandedDistribution
TERMS_PER_CALL = 2**17  # what one run of a model through Pyro costs, in vectorised terms
# Pyro types every key of a message as optional, though a sample site has them all.
type Trace = Any
type Message = Any
type Store = Any
type Distribution = Any  # and its distributions differ in their attributes


@contextmanager
def plain_pyro() -> Iterator[None]:
    """In double precision, without validation, and unseen by any handler that is active."""
    with GLOBAL_STATE, poutine.block(), pyro.validation_enabled(False):
        dtype = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)


@contextmanager
def private_pyro(seed: int, store: Store = None) -> Iterator[Store]:
    """Also with random numbers and parameters of its own. Their store can be entered again."""
    with plain_pyro(), torch.random.fork_rng(devices=[]), pyro.get_param_store().scope(store) as own:
        torch.default_generator.manual_seed(seed)
        yield own


def sample_sites(trace: Trace) -> dict[str, Message]:
    """Those that add to the density: not a plate's indices, and not a deterministic quantity."""
    samples = [node for node in trace.nodes.values() if node["type"] == "sample" and not site_is_subsample(node)]
    return {node["name"]: node for node in samples if not node["infer"].get("_deterministic")}


def unwrapped(distribution: Distribution) -> Distribution:
    return unwrapped(distribution.base_dist) if isinstance(distribution, WRAPPERS) else distribution


class Choose(Messenger):
    """Give each latent variable the value that a function chooses, in place of a random one."""

    def __init__(self, choose: Callable[[Message], Tensor]) -> None:
        super().__init__()
        self.choose = choose

    def _pyro_sample(self, message: Message) -> None:
        if message["value"] is None and not site_is_subsample(message):
            message["value"] = self.choose(message)


@dataclass(frozen=True)
class Site:
    """A latent variable, with the median and spread of its prior on the unconstrained scale."""

    centre: Tensor
    spread: Tensor
    support: Constraint
    shape: torch.Size


class PyroDensity:
    """The model is written for one point; `torch.vmap` evaluates it at many."""

    def __init__(self, model: Callable[[], object], hierarchy: bool = False) -> None:
        self.model, self.hierarchy = model, hierarchy
        self.sites: dict[str, Site] = {}
        self.vectorised = True
        self.outcomes: dict[str, Tensor] = {}  # of a batch, as (dataset, ...), in place of the observed ones
        with private_pyro(0), self.context():
            self.first_trace: Trace = poutine.trace(self._run).get_trace(self._discover)
        sites = sample_sites(self.first_trace)
        self.observed: dict[str, Tensor] = {name: site["value"] for name, site in sites.items() if site["is_observed"]}
        self.dimension = sum(site.centre.numel() for site in self.sites.values())
        frames = [frame for node in self.first_trace.nodes.values() for frame in node.get("cond_indep_stack", ())]
        self.plate_depth = max((-frame.dim for frame in frames if frame.dim is not None), default=0)

    @property
    def declaration(self) -> Callable[..., object]:
        """The model as it was written."""
        return self.model

    def called_alike(self, guide: Callable[..., object], data: object) -> Callable[[], object]:
        """With the arguments that the model takes from these data."""
        return guide

    def with_outcomes(self, outcomes: Mapping[str, np.ndarray]) -> Self:
        batch = copy.copy(self)
        batch.outcomes = {name: torch.as_tensor(array) for name, array in outcomes.items()}
        vars(batch).pop("_densities", None)
        return batch

    def context(self, point: Tensor | None = None) -> AbstractContextManager[object]:
        """Within which the model runs once."""
        return nullcontext()

    def support(self, prior: Distribution) -> Constraint:
        return prior.support

    def _run(self, choose: Callable[[Message], Tensor]) -> None:
        with Choose(choose):
            self.model()

    def _discover(self, message: Message) -> Tensor:
        prior = message["fn"]
        transform = biject_to(self.support(prior))
        try:
            sample = transform.inv(prior.sample((256,)).double())
        except RuntimeError, ValueError:  # an improper prior, or one that is undefined at its parents' centre
            sample = torch.zeros(1, *transform.inverse_shape(prior.shape()))
        centre, spread = centre_and_spread(sample, torch.tensor(not torch.equal(transform(sample), sample)))
        self.sites[message["name"]] = Site(centre, spread, self.support(prior), prior.shape())
        return transform(centre)

    def trace(self, z: Tensor) -> tuple[Trace, Tensor]:
        """Run the model at one point. Returns its trace and the log Jacobian."""
        sizes = [site.centre.numel() for site in self.sites.values()]
        pieces, jacobian = dict(zip(self.sites, z.split(sizes), strict=True)), []

        def place(message: Message) -> Tensor:
            # The support is read anew, since its bounds may depend on other variables.
            site, transform = self.sites[message["name"]], biject_to(self.support(message["fn"]))
            unconstrained = site.centre + site.spread * pieces[message["name"]].reshape(site.centre.shape)
            value = transform(unconstrained)
            jacobian.append(transform.log_abs_det_jacobian(unconstrained, value).sum() + site.spread.log().sum())
            return value

        trace = poutine.trace(self._run).get_trace(place)
        return trace, torch.stack(jacobian).sum()

    def values(self, z: Tensor, sites: Iterable[str]) -> Tensor:
        """These variables, flattened and joined."""
        nodes = self.trace(z)[0].nodes
        return torch.cat([nodes[name]["value"].reshape(-1) for name in sites])

    def split(self, values: Tensor) -> dict[str, Tensor]:
        """Each latent variable, from all of them flattened and joined along the first dimension."""
        pieces = values.split([site.shape.numel() for site in self.sites.values()])
        shapes = (site.shape + values.shape[1:] for site in self.sites.values())
        return dict(zip(self.sites, map(torch.reshape, pieces, shapes, strict=True), strict=True))

    def trace_at(self, values: Tensor) -> Trace:
        return poutine.trace(poutine.condition(self.model, self.split(values))).get_trace()

    def score(self, run: Callable[[], tuple[Trace, Tensor]]) -> Tensor:
        """The log density of a run, which returns its trace and a term to add."""
        trace, term = run()
        return trace.log_prob_sum() + term

    def log_density(self, z: Tensor) -> Tensor:
        return self.score(lambda: self.trace(z))

    def log_joint(self, values: Tensor) -> Tensor:
        """At the variables' own values, with no Jacobian."""

        def run() -> tuple[Trace, Tensor]:
            nodes = (trace := self.trace_at(values)).nodes
            inside = [self.support(nodes[name]["fn"]).check(nodes[name]["value"]).all() for name in self.sites]
            return trace, torch.stack(inside).all().double().log()

        return self.score(run)

    def over_points(self, function: Callable[[Tensor], Tensor], width: int) -> Callable[[Tensor], Tensor]:
        """A function of one point, for (dataset, dimension, point). It returns `width` numbers, or for 0 a scalar."""
        at_once = max(2**19 // self.terms, 4)

        def at_one(point: Tensor, outcomes: dict[str, Tensor]) -> Tensor:
            with self.context(point), poutine.condition(data=outcomes):
                return function(point)

        def of_dataset(points: Tensor, outcomes: dict[str, Tensor]) -> Tensor:
            if self.vectorised and points.shape[-1] > 1:
                return torch.vmap(at_one, (1, None), -1, chunk_size=at_once)(points, outcomes)
            return torch.stack([at_one(point, outcomes) for point in points.unbind(1)], dim=-1)

        def evaluate(points: Tensor) -> Tensor:
            with plain_pyro():
                if self.vectorised and len(points) > 1:
                    return torch.vmap(of_dataset, chunk_size=max(at_once // points.shape[-1], 1))(points, self.outcomes)
                each = ({name: values[at] for name, values in self.outcomes.items()} for at in range(len(points)))
                return torch.stack([*map(of_dataset, points, each, strict=True)])

        return evaluate

    def quickened(self, function: OfPoints) -> OfPoints:
        return plain_pyro()(Traced(function, self.datasets * self.terms)) if self.vectorised else function

    @cached_property
    def _densities(self) -> tuple[OfPoints, OfPoints]:
        """Without the gradient and with it. They are kept, so that the engines share their traces."""
        direct = self.over_points(self.log_density, 0)
        return self.quickened(lambda points: (direct(points),)), self.quickened(partial(by_autograd, direct))

    @property
    def datasets(self) -> int:
        return max(map(len, self.outcomes.values()), default=1)

    @property
    def terms(self) -> int:
        observed = sum(value.numel() for value in self.observed.values())
        return self.dimension + observed + (0 if self.vectorised else TERMS_PER_CALL)

    def target(self, outline: Outline) -> Target:
        order = torch.tensor(outline.site_order())

        def constrain(z: Tensor) -> Tensor:
            return self.values(z, outline.sites)[order]

        def unconstrain(parameters: Tensor) -> Tensor:
            pieces = parameters[order.argsort()].split([len(names) for names in outline.sites.values()])
            values = {name: x.reshape(self.sites[name].shape) for name, x in zip(outline.sites, pieces, strict=True)}
            nodes: dict[str, Message] = poutine.trace(poutine.condition(self.model, values)).get_trace().nodes
            free = {name: biject_to(self.support(nodes[name]["fn"])).inv(values[name]) for name in self.sites}
            scaled = [(free[name] - site.centre) / site.spread for name, site in self.sites.items()]
            return torch.cat([each.reshape(-1) for each in scaled])

        def density(points: Tensor) -> Tensor:
            return self._densities[0](points)[0]

        forth, back = self.over_points(constrain, len(order)), self.over_points(unconstrain, self.dimension)
        units = torch.cat([site.spread.reshape(-1) for site in self.sites.values()])
        units = units[:, None].expand(self.datasets, -1, 1)
        found = Target(density, forth, back, units, self.terms, hierarchy=self.hierarchy, threadsafe=False)
        return replace(found, gradient=self._densities[1])
