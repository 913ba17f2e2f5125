"""Any engine on a model that averages shapes: it fits each, weighs them, and mixes their draws in those shares.

A sampler's weights come from the evidence, by bridge sampling. An approximation's come from its ELBO, and the mixture
is then an approximation to the joint posterior of the shape and its parameters, which is judged like any other.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ppl_models.checks import screen
from ppl_models.core import InputError, Record, Weighed
from ppl_models.engines import METROPOLIS, NUTS
from ppl_models.engines.engine import Approximation, BareDraws, Chains, Draws, Engine, Job, Source
from ppl_models.models.averaged import flat, parts_of, shapes_of, switched_to
from ppl_models.models.regression import Regression
from ppl_models.numerics.bridge import log_evidence
from ppl_models.numerics.noise import Noise
from ppl_models.shapes.one_of import PICK

CHAINS = 4  # of the mixture, along which each shape's own are laid end to end
ENOUGH_TO_WEIGH, LEAST_SHARE = 8_192, 0.25  # of a sampler's draws, that a shape gets whatever its weight
FLAT_DRAWS, FLAT_R_HAT = 4_096, 1.05
LONG_CHAINS = 16  # of Metropolis: with so many R-hats to pass, short ones would often fail by chance
DEFENCE = 0.2  # of its jumps. A steep curve below the first dose fits as well as any other there, which is a plateau


@dataclass(frozen=True, eq=False)
class Part:
    """One shape's draws, with its log evidence and the error of that, for each data set."""

    problem: Regression
    draws: Draws
    log_evidence: Tensor
    error: Tensor

    @classmethod
    def of(cls, problem: Regression, draws: Draws, random: np.random.Generator) -> Part:
        if isinstance(draws, Approximation):
            return cls(problem, draws, draws.elbo, torch.zeros_like(draws.elbo))
        target = problem.target(str(draws.values.device))
        return cls(problem, draws, *log_evidence(target, draws.values, None, Noise(random, target.device)))

    def weighed(self, weight: float = 0.0) -> Weighed:
        return Weighed(self.draws.record(), self.log_evidence[0].item(), self.error[0].item(), weight)


@dataclass(frozen=True, eq=False)
class Average:
    whole: Draws
    parts: Mapping[str, Part]
    weights: Tensor  # (dataset, shape)
    flat: Weighed | None = None

    def record(self) -> Record:
        pairs = zip(self.parts.items(), self.weights[0].tolist(), strict=True)
        shapes = {name: part.weighed(weight) for (name, part), weight in pairs}
        return replace(self.whole.record(), shapes=shapes, flat=self.flat)


class Picks:
    """Which shape each draw of the mixture is of. The counts follow the weights as closely as they can."""

    def __init__(self, weights: Tensor, count: int, random: np.random.Generator) -> None:
        evenly = weights.new_tensor((random.permutation(count) + 0.5) / count)
        self.shape = (evenly > weights.cumsum(1)[:, :-1, None]).sum(1, keepdim=True)  # (dataset, 1, draw)

    def put(self, place: int, own: Tensor, mixture: Tensor, spread: bool = True) -> Tensor:
        """The mixture with one shape's draws, in order: `spread` over all that it has, or else its first."""
        picked = self.shape[..., : mixture.shape[-1]] == place
        turn = (picked.cumsum(-1) - 1).clamp(min=0)
        turn = turn * own.shape[-1] // (turn[..., -1:] + 1) if spread else turn % own.shape[-1]
        return own.take_along_dim(turn, -1).where(picked, mixture)


def mixed_values(
    problem: Regression, parts: Mapping[str, Tensor], picks: Picks, random: np.random.Generator, spread: bool = True
) -> Tensor:
    """From each shape's (dataset, parameter, chain, draw). A parameter that a draw's shape lacks follows its prior."""
    priors, size, first = problem.priors, (picks.shape.shape[-1], problem.datasets), next(iter(parts.values()))
    found = {name: first.new_zeros(()) for name in priors.free}
    for name, prior in priors.free.items():
        if name in problem.outline.unreported:
            found[name] = first.new_tensor(prior.distribution().rvs(size, random).T)[:, None]
    for place, (name, part) in enumerate(parts_of(problem).items()):
        for parameter, own in zip(part.priors.free, parts[name].flatten(2).split(1, 1), strict=True):
            found[parameter] = picks.put(place, own, found[parameter].expand_as(picks.shape), spread)
        if priors.dependence and "hill" not in part.priors:
            hill = first.new_tensor(priors.dependence.draw_hill(found["ed50"].cpu().numpy(), random))
            found["hill"] = hill.where(picks.shape == place, found["hill"])
    found |= {PICK: picks.shape.to(first) + 0.5} if PICK in priors.free else {}
    return torch.cat([found[name] for name in priors.free], 1).unflatten(2, (CHAINS, -1))


def average(problem: Regression, draws: Mapping[str, Draws], count: int, random: np.random.Generator) -> Average:
    parts = {name: Part.of(part, draws[name], random) for name, part in parts_of(problem).items()}
    evidence = torch.stack([part.log_evidence for part in parts.values()], 1).nan_to_num(-1e300, -1e300, -1e300)
    weights, each = evidence.softmax(1), list(draws.values())
    if len(each) == 1:
        return Average(each[0], parts, weights)
    picks, first = Picks(weights, CHAINS * math.ceil(count / CHAINS), random), each[0]
    own = {name: one.values for name, one in draws.items()}
    values = mixed_values(problem, own, picks, random, spread=not isinstance(first, Approximation))
    if isinstance(first, BareDraws):
        return Average(replace(first, values=values), parts, weights)
    if isinstance(first, Chains):
        accepted = torch.stack([one.acceptance for one in each if isinstance(one, Chains)], 1)
        return Average(Chains(values, (weights * accepted).sum(1), None, first.settings), parts, weights)
    fitted = [one for one in each if isinstance(one, Approximation)]
    elbo, log_ratios = evidence.logsumexp(1) - math.log(len(fitted)), first.log_ratios[:, None, :count]
    for place, one in enumerate(fitted):  # its prior over its weight is the whole's ELBO over its own
        log_ratios = picks.put(place, (one.log_ratios + (elbo - one.elbo)[:, None])[:, None], log_ratios, False)
    converged = torch.stack([one.converged for one in fitted]).all(0)
    return Average(Approximation(values, converged, elbo, log_ratios[:, 0]), parts, weights)


def reweighed(problem: Regression, record: Record, weights: Sequence[float], seed: int) -> Record:
    """The same draws of each shape, mixed in other shares."""
    random, own = np.random.default_rng(seed), {name: each.record.values for name, each in record.shapes.items()}
    picks = Picks(torch.tensor([weights], dtype=torch.float64), record.values[0].size, random)
    values = mixed_values(problem, {name: torch.as_tensor(each)[None] for name, each in own.items()}, picks, random)
    return Record(values[0].numpy())


def require(engine: Engine, problem: object) -> None:
    if engine.is_method and (shapes := shapes_of(problem)) and len(shapes.shapes) > 1:
        raise InputError(f"{engine.name} is not told which shape to fit. Give the model one of its `shapes` at a time.")


class AveragedSource:
    """Like an engine's own `Source`. A shape's share of a second call's draws follows its weight in the first."""

    def __init__(self, engine: Engine, job: Job, seed: Sequence[int], options: Mapping[str, object]) -> None:
        require(engine, job.problem)
        assert isinstance(job.problem, Regression)
        self.engine, self.problem, self.job, self.seed = engine, job.problem, job, seed
        self.random, parts = np.random.default_rng([*seed, *b"weights"]), parts_of(job.problem)
        self.shares = dict.fromkeys(parts, 1 / len(parts))
        options = {"chains": LONG_CHAINS, "defence": DEFENCE, **options} if engine == METROPOLIS else options
        self.sources = {name: self._start(name, part, options) for name, part in parts.items()}
        self.flat = self._weigh_flat()

    def _start(self, name: str, part: Regression, options: Mapping[str, object]) -> Source:
        modes = self.job.modes_by_shape.get(name)
        fitted = switched_to(self.problem, name) if self.engine == NUTS else part
        job, seed = replace(self.job, problem=fitted, modes=modes, shown=None), [*self.seed, *name.encode()]
        source = self.engine.start(job, seed, options)
        own = [fitted.outline.parameters.index(each) for each in part.outline.parameters]

        def draw(count: int) -> Draws:
            found = source(count)
            return replace(found, values=found.values[:, own])

        return draw

    def _weigh_flat(self) -> Weighed | None:
        """It takes no part in the average, so the quickest sampler serves for every engine."""
        level = flat(self.problem)
        if not level.priors.free:  # its evidence is its likelihood
            in_torch, nothing = level.in_torch(), torch.empty(1, 0, 1, dtype=torch.float64)
            return Weighed(
                Record(nothing.numpy()), in_torch.log_likelihood(in_torch.priors.blocks(nothing)).item(), 0.0
            )
        draws = METROPOLIS.start(Job(level, self.job.device), self.seed, {})(FLAT_DRAWS)
        r_hat, _ = screen.mixing(draws.values)
        return Part.of(level, draws, self.random).weighed() if r_hat.max() < FLAT_R_HAT else None

    def __call__(self, count: int) -> Average:
        draws = {}
        for name, source in self.sources.items():
            share = max(self.shares[name], LEAST_SHARE, min(ENOUGH_TO_WEIGH / count, 1)) if self.engine.sampler else 1
            draws[name] = source(math.ceil(share * count))
        found = average(self.problem, draws, count, self.random)
        self.shares = dict(zip(self.shares, found.weights[0].tolist(), strict=True))
        return replace(found, flat=self.flat)
