"""What a design takes to be true: stated values and priors, or a fit's joint posterior."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from ppl_models.checks.diagnostics import spread_out
from ppl_models.core import InputError, Note, in_words, listed
from ppl_models.core.elements import stem
from ppl_models.core.prior_text import parse_priors
from ppl_models.data.columns import find, fold
from ppl_models.data.rows import Arrays
from ppl_models.families.beta_binomial import BetaBinomial
from ppl_models.families.family import Family
from ppl_models.models.averaged import shapes_of
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.notes import untested
from ppl_models.models.logistic.linear import INTERCEPTS
from ppl_models.models.new_rows import with_levels
from ppl_models.models.regression import Regression
from ppl_models.models.variants import sample_prior, simulate, with_priors, with_wanted
from ppl_models.models.world import World
from ppl_models.shapes.one_of import PICK
from ppl_models.specs.further_tables import read_rows
from ppl_models.specs.logistic import read_candidates

Simulated = tuple[Arrays, Arrays]  # the rows of some trials, and each known quantity's true value in each


def _draws_for_means(problem: Regression) -> int:
    return int(np.clip(2**22 // problem.observed.length, 1, 1_000))


@dataclass(frozen=True)
class Stated:
    world: Regression  # with the truth as its priors
    shape: str | None

    notes = ()

    @classmethod
    def of(cls, problem: Regression, truth: Mapping[str, object]) -> Self:
        """These true values and, for the rest, the priors that the user stated."""
        intercepts = [name for name in INTERCEPTS if name in map(fold, truth)]
        if isinstance(problem.mean, Curve):
            problem = replace(problem, mean=problem.mean.centring(()))
        elif intercepts and intercepts[0] not in problem.priors:  # the analysis has its prior on the other one
            slopes = {name: prior for name, prior in problem.stated.items() if name not in INTERCEPTS}
            problem = with_priors(problem, slopes | {intercepts[0]: 0.0})
        shape, picked = None, {}
        if (shapes := shapes_of(problem)) and PICK in truth:  # the other shapes' parameters are held still
            shape = find(truth[PICK], shapes.shapes, "shape in the truth:")
            picked = {each: shapes.picking(shape) if each == PICK else 1.0 for each in shapes.idle(shape)}
            truth = {key: each for key, each in truth.items() if key != PICK}
        given = problem.stated | problem.priors.layout.resolve(parse_priors(truth)) | picked
        if missing := [name for name in problem.priors.explicit if name not in given]:
            raise InputError(
                f"The truth leaves out {listed(missing, 20)}. A default prior is too vague to stand for the truth, so "
                "give each a value or a prior, in `truth` ([design.truth]) or among the model's `priors`."
            )
        return cls(replace(problem, frozen_priors=problem.priors | given), shape)

    @property
    def known(self) -> set[str]:
        return {*self.world.outline.scales, *self.world.priors.explicit}

    @property
    def drawn(self) -> list[str]:
        """The parameters whose true values differ from trial to trial."""
        return [name for name in self.world.priors.free if name in self.world.priors.explicit]

    def __str__(self) -> str:
        shapes, priors = shapes_of(self.world), self.world.priors.explicit
        idle = shapes.idle(self.shape) if shapes and self.shape else []
        words = [f"{PICK} = {self.shape}"] if self.shape else []
        for name in [name for name in priors if name not in idle]:
            words.append(f"{name} {'=' if isinstance(priors[name], float) else '~'} {priors[name]:.4g}")
        return listed(words, 12)

    def means(self) -> dict[str, float]:
        """On the outcome's own scale."""
        count, in_torch = _draws_for_means(self.world) if self.world.priors.free else 1, self.world.in_torch()
        return in_torch.true_means(in_torch.priors.blocks(sample_prior(self.world, count, np.random.default_rng(0))))

    def simulate(self, count: int, random: np.random.Generator) -> Simulated:
        parameters, trials = simulate(self.world, count, random)
        known = {name: np.full(count, value) for name, value in trials.priors.items() if isinstance(value, float)}
        return trials.rows, known | {name: each[:, 0].numpy() for name, each in trials.quantities(parameters).items()}


@dataclass(frozen=True)
class Posterior:
    """Each trial's truth is one whole draw of a fit, so its parameters keep their dependence."""

    source: Regression  # that was fitted
    values: np.ndarray  # its draws, as (1, parameter, draw)
    design: Regression
    encoded: Arrays  # the rows of the design's table, as the fit reads them
    family: Family

    @classmethod
    def of(cls, design: Regression, source: Regression, values: np.ndarray) -> Self:
        if type(source.mean) is not type(design.mean) or source.family.link is not design.family.link:
            raise InputError("The fit that is the truth must be of the same kind of model and outcome as the design.")
        try:
            rows = read_rows(source, _in_its_names(design, source), new_groups=True).encoded()
            if not isinstance(source.mean, Curve):
                candidates = read_candidates(design.outline.candidates, source.mean.encoder.predictors)
                source = replace(source, mean=replace(source.mean, candidates=candidates))
        except InputError as error:
            raise InputError(f"The design does not suit the fit that is its truth. {error}") from None
        family = _family(design, source)
        rows = with_levels(source, rows) if family is source.family else rows
        encoded: Arrays = {name: rows[name][0] for name in ("dose", "control", "group", "level", "x") if name in rows}
        return cls(with_wanted(source, list(design.outline.scales)) or source, values, design, encoded, family)

    @property
    def known(self) -> set[str]:
        """What means the same in the fit as in the design."""
        ours, theirs, names = self.design.mean, self.source.mean, set(self.source.outline.scales)
        if not (isinstance(ours, Curve) and isinstance(theirs, Curve)):
            plain = ours.encoder.terms == theirs.encoder.terms and not (
                ours.encoder.expansion or theirs.encoder.expansion
            )
            return {name for name in names if stem(name) == "p" or (plain and name != "centred_intercept")}
        if ours.groups.labels != theirs.groups.labels:
            return set()
        if ours.form.shape.key != theirs.form.shape.key:
            return {name for name in names if stem(name) == "effect"}
        alike = ours.quantities.top == theirs.quantities.top and type(self.family) is type(self.design.family)
        if alike and not (ours.encoder.terms or theirs.encoder.terms or ours.groups.labels):
            return names
        return {name for name in names if stem(name) in ("effect", "emax", "ed50", "hill")}

    @property
    def drawn(self) -> list[str]:
        return ["parameters"]

    @property
    def notes(self) -> list[Note]:
        if not isinstance(self.source.mean, Curve):
            return []
        on_curve = self.encoded.get("control", 0 * self.encoded["dose"]) == 0
        return untested(self.source.mean, self.encoded["dose"][on_curve])

    def __str__(self) -> str:
        return f"the joint posterior of a fit to {self.source.observed.length:,} rows"

    def _world(self, values: torch.Tensor, random: np.random.Generator) -> World:
        world = World(self.source, values)
        world.add_groups(self.encoded, random)
        return world

    def means(self) -> dict[str, float]:
        world = self._world(spread_out(self.values, _draws_for_means(self.design)), np.random.default_rng(0))
        return world.true_means({name: array[None] for name, array in self.encoded.items()})

    def simulate(self, count: int, random: np.random.Generator) -> Simulated:
        values = torch.as_tensor(self.values[0, :, random.integers(self.values.shape[-1], size=count)])[..., None]
        rows = self.design.observed.repeated(count, random).rows
        places = rows.get("source", np.arange(self.design.observed.length)[None].repeat(count, 0))
        theirs = {name: array for name, array in rows.items() if name != "group"}
        theirs |= {name: array[places] for name, array in self.encoded.items()}
        observations = self._world(values, random).observations(theirs, self.family, _fixed(self.design))
        outcomes = {name: array[..., 0] for name, array in observations.simulate(random).items()}
        known = self.source.quantities(values.permute(2, 1, 0))
        return rows | outcomes, {name: each[0].numpy() for name, each in known.items()}


Truth = Stated | Posterior


def _in_its_names(design: Regression, source: Regression) -> object:
    frame = design.table.frame()
    if isinstance(design.mean, Curve) and isinstance(source.mean, Curve):
        groups = design.mean.groups.column, source.mean.groups.column
        return frame.rename(columns=dict([(design.mean.column, source.mean.column), *[groups] * all(groups)]))
    return frame


def _fixed(problem: Regression) -> dict[str, float]:
    return {name: value for name, value in problem.stated.items() if isinstance(value, float)}


def _family(design: Regression, source: Regression) -> Family:
    """The outcomes scatter as the fit found, unless one side has only estimates with their errors."""
    ours, theirs = design.family, source.family
    if ours.outcome.has_errors or theirs.outcome.has_errors:
        if missing := [name for name in ours.blocks() if name not in _fixed(design)]:
            raise InputError(
                f"The fit that is the truth is of estimates, and does not know {in_words(missing)}. Fix it among the "
                "priors of the design's model."
            )
        return ours
    if isinstance(theirs, BetaBinomial) and not isinstance(ours, BetaBinomial):
        sizes = [float(np.median(each.rows["subjects"])) for each in (design, source)]
        if max(sizes) > 2 * min(sizes):
            raise InputError(
                f"The truth has clusters of about {sizes[1]:g} subjects, but the design's rows have {sizes[0]:g}. Give "
                "a table with a row for each cluster. To vary `n` or `doses`, make the design's model beta-binomial."
            )
    if "nu" in theirs.blocks() and ours.outcome.n:
        raise InputError("The truth has Student-t errors, so the design needs a row for each subject.")
    return theirs
