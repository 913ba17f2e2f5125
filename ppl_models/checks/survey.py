"""A posterior's mass: its total, which less an ELBO is a KL divergence, and what a fit lacks of it.

Chains that all miss the same mode pass every diagnostic, and so do the weights of an approximation to one mode. So
the posterior is surveyed apart from any fit. Importance sampling around its modes, and around the draws of any
engine, weighs a number of regions, and each region's mass is set against a fit's share of draws there.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
import torch
from scipy import special, stats
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.backends.threads import one_thread
from ppl_models.checks.diagnostics import Doubt, error_of_mean
from ppl_models.core import Record, number, percent
from ppl_models.data.columns import MAX_MAGNITUDE
from ppl_models.models.averaged import parts_of
from ppl_models.numerics.bridge import log_evidence
from ppl_models.numerics.mixture import Mixture
from ppl_models.numerics.modes import Laplace, affordable_starts, climb, distinct, search
from ppl_models.numerics.noise import Noise
from ppl_models.problem import Problem

POINTS, POINTS_PER_COMPONENT = 4_000, 250
DF = 8
CORE = 0.95  # of a Gaussian component, which is the region that it stands for
EDGE = 0.001  # of a fit's draws of each coordinate, beyond which lies a further region
MOST_WIDENED = 12  # coordinates
NOTICED = 0.005  # the least mass that a fit can be said to lack
ERRORS = 3


@dataclass(frozen=True)
class Evidence:
    log_evidence: float
    error: float

    def __str__(self) -> str:
        return f"{self.log_evidence:,.3f} ± {self.error:.3f}"


class Survey:
    """What is known of one posterior's extent. Nothing is computed until it is asked for."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.seed = problem, seed
        self.shapes: list[Mixture] = []  # of the engines' draws
        self.heard: WeakSet[Record] = WeakSet()
        self.evidences: WeakKeyDictionary[Record, Evidence] = WeakKeyDictionary()

    @cached_property
    def target(self) -> Target:
        return self.problem.target()

    def _noise(self, purpose: str) -> Noise:
        return Noise(np.random.default_rng([self.seed, *purpose.encode()]), self.target.device)

    @cached_property
    @one_thread()
    @torch.no_grad()
    def modes(self) -> Laplace | None:
        """None if there can be only one."""
        return None if self.target.unimodal else search(self.target, self._noise("modes"))

    @one_thread()
    def evidence(self, record: Record) -> Evidence:
        if record not in self.evidences:
            values = torch.as_tensor(record.values)[None]
            found = log_evidence(self.target, values, self.modes, self._noise("evidence"))
            self.evidences[record] = Evidence(*map(float, found))
        return self.evidences[record]

    def _coordinates(self, record: Record) -> Tensor:
        """A few thousand of the draws, as (1, dimension, point), chain after chain."""
        values = torch.as_tensor(record.points)
        return self.target.unconstrain(values[..., :: 1 + values.shape[-1] // (2 * POINTS)])

    @torch.no_grad()
    def is_possible(self, record: Record) -> bool:
        """Whether draws made elsewhere lie where the posterior has density."""
        points = self.target.unconstrain(torch.as_tensor(record.points))
        return bool(points.isfinite().all() and self.target.log_density(self._coordinates(record)).isfinite().all())

    @one_thread()
    @torch.no_grad()
    def learn(self, records: list[Record]) -> None:
        """Add the places that some engines have been to, whether those can be trusted or not."""
        witnesses = [record for record in records if record not in self.heard]
        if not (witnesses and self.modes):
            return
        self.heard.update(witnesses)
        noise, starts = self._noise("witnesses"), []
        for points in map(self._coordinates, witnesses):
            points = points[..., (points[0].abs() < MAX_MAGNITUDE).all(0)]  # an engine may have run wild
            if points.shape[-1] > 2 * self.target.dimension:
                self.shapes.append(Mixture.of(points, 4, noise).refit(points).refit(points).refit(points))
                count = max(affordable_starts(self.target) // len(witnesses), 1)
                starts.append(points[..., torch.linspace(0, points.shape[-1] - 1, count).long()])
        if starts:
            self.modes = distinct(self.modes + climb(self.target, torch.cat(starts, -1).mT[..., None]))
        vars(self).pop("_weighed", None)

    @cached_property
    def _weighed(self) -> tuple[Mixture, Tensor, Tensor]:
        """A proposal that covers all that is known, its points, and their log weights."""
        assert self.modes
        centre = torch.cat([self.modes.mode, *(shape.centre for shape in self.shapes)], 1)
        root = torch.cat([self.modes.root, *(shape.root for shape in self.shapes)], 1)
        counts = [max(POINTS / centre.shape[1], POINTS_PER_COMPONENT)] * centre.shape[1]
        if self.target.unfamiliar:
            wider = _widenings(root[0, 0])
            centre = torch.cat([centre, centre[:, :1].expand(1, len(wider), -1, -1)], 1)
            root, counts = torch.cat([root, wider[None]], 1), counts + [POINTS_PER_COMPONENT] * len(wider)
        proposal = Mixture(centre.new_tensor(counts)[None, :, None] / sum(counts), centre, root, DF)
        noise, batches = self._noise("weights"), range(math.ceil(sum(counts) / 1000))
        points = torch.cat([proposal.sample(1000, noise) for _ in batches], -1)
        log_weights = self.target.log_density(points) - self.target.in_blocks(proposal.log_density, points)
        return proposal, points, log_weights[0].nan_to_num(-math.inf, -math.inf, -math.inf)

    @one_thread()
    @torch.no_grad()
    def lack(self, record: Record) -> Doubt | None:
        """A region that holds, beyond doubt, over twice as much of the posterior as of these draws."""
        if not self.modes:
            return None
        (proposal, points, log_weights), drawn = self._weighed, self._coordinates(record)
        edges = drawn[0].nanquantile(drawn.new_tensor([EDGE, 1 - EDGE]), dim=1)[..., None]
        if record.log_ratios is not None:  # an approximation's nearer tails are judged by its weights
            edges += (edges - edges.flip(0)) / 2

        def regions(some: Tensor) -> np.ndarray:
            """Whether each point lies in each region, as (region, point)."""
            radius = stats.chi2.ppf(CORE, self.target.dimension)
            inside = [self.target.in_blocks(proposal.squared_distances, some)[0] < radius]
            return torch.cat([*inside, some[0] < edges[0], some[0] > edges[1]]).numpy()

        # Masses are in units of the total found here, for now, which can only overstate them.
        log_total = float(log_weights.logsumexp(0)) - math.log(len(log_weights))
        weights, inside, visits = (log_weights - log_total).exp().numpy(), regions(points), regions(drawn)
        mass, share = inside @ weights / len(weights), visits.mean(1)
        least = mass - ERRORS * np.sqrt((inside @ weights**2 / len(weights) - mass**2).clip(0) / len(weights))
        suspects = np.flatnonzero(least > np.maximum(2 * share, NOTICED))
        if not len(suspects):
            return None

        covered = self._covered(record)
        log_unit = log_total - covered.log_evidence - ERRORS * covered.error
        unit = math.exp(min(log_unit, 100))  # now in units of the mass that the fit does cover
        most = [share[at] + ERRORS * error_of_mean(visits[at]) + 2 * ERRORS / visits.shape[1] for at in suspects]
        lacking = suspects[unit * least[suspects] > np.maximum(2 * np.array(most), NOTICED)]
        if not len(lacking):
            return None
        missing = unit * float(inside[lacking].any(0) @ weights) / len(weights) - visits[lacking].any(0).mean()
        unvisited = lacking[(mass - 10 * share)[lacking].argmax()]
        heaviest = (weights * inside[unvisited]).argmax()
        share = missing / (1 + missing)
        amount = f"about {percent(share)}" if share < 0.99 else "nearly all"
        place = self._where(points[..., [heaviest]], record)
        return Doubt("lack", f"it misses {amount} of the posterior, near {place}", float(share))

    def _covered(self, record: Record) -> Evidence:
        """The log of the unnormalised mass where the draws are."""
        if record.log_ratios is None:
            return self.evidence(record)
        return Evidence(float(special.logsumexp(record.log_ratios)) - math.log(len(record.log_ratios)), 0)

    def _where(self, point: Tensor, record: Record) -> str:
        """The parameter in which a point lies farthest from the draws, and its value."""
        there, values = self.target.constrain(point)[0, :, 0], torch.as_tensor(record.points[0])
        at = int(((there - values.mean(1)).abs() / values.std(1)).nan_to_num(0, 0).argmax())
        return f"{self.problem.outline.parameters[at]} = {number(float(there[at]))}"


class AveragedSurvey(Survey):
    """Each shape's posterior is surveyed alone."""

    def __init__(self, problem: Problem, seed: int) -> None:
        super().__init__(problem, seed)
        self.parts = {name: Survey(part, seed) for name, part in parts_of(problem).items()}
        self.to_restart_from: dict[str, Laplace] = {}  # of the shapes in which a fit lacked mass

    def evidence(self, record: Record) -> Evidence:
        if not record.shapes:  # they were made elsewhere
            return super().evidence(record)
        errors = [each.weight * each.error for each in record.weighty.values()]
        return Evidence(record.log_evidence, math.hypot(*errors))

    def learn(self, records: list[Record]) -> None:
        for name, survey in self.parts.items():
            if any(name in record.weighty for record in records):
                survey.learn([record.shapes[name].record for record in records if record.shapes])

    def lack(self, record: Record) -> Doubt | None:
        for name, part in record.weighty.items():
            survey = self.parts[name]
            if lack := survey.lack(part.record):
                if survey.modes and self.to_restart_from.get(name) is not survey.modes:
                    self.to_restart_from = self.to_restart_from | {name: survey.modes}
                return replace(lack, message=f"with the {name} shape, {lack.message}")
        return None


def survey_of(problem: Problem, seed: int) -> Survey:
    return (AveragedSurvey if parts_of(problem) else Survey)(problem, seed)


def _widenings(root: Tensor) -> Tensor:
    """A slab under a spike is no mode. So a mode is also widened towards the prior: whole, and by coordinate."""
    covariance, identity = root @ root.mT, torch.eye(len(root)).to(root)
    variances = covariance.diagonal()
    narrowest = variances.argsort()[:MOST_WIDENED]
    directions = [torch.ones_like(variances), *identity[narrowest]]
    extras = [torch.diag(along * added) for along in directions for added in (variances**0.5, 1)]
    roots, failed = torch.linalg.cholesky_ex(covariance + torch.stack(extras))
    return roots[failed == 0]
