"""A two-arm confirmatory trial: the power of its one-sided test, averaged over the posterior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import scipy
import torch
from pydantic import Field

from ppl_models.checks.diagnostics import mcse
from ppl_models.core import InputError, Note, Record, Settings, whole_number
from ppl_models.families.beta_binomial import BetaBinomial
from ppl_models.families.counts import Counts
from ppl_models.families.family import LOGIT
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.in_torch import CurveInTorch
from ppl_models.models.dose_response.notes import untested
from ppl_models.models.new_rows import NewRows, with_levels
from ppl_models.models.regression import Regression
from ppl_models.models.settings import Label
from ppl_models.models.world import World
from ppl_models.results.sizing import Estimate, SampleSize, Search
from ppl_models.specs.further_tables import read_rows

MOST_SUBJECTS = 1_000_000
Positive = Annotated[float, Field(gt=0)]


class Trial(Settings):
    better: Literal["higher", "lower"]
    alpha: Annotated[float, Field(gt=0, lt=0.5)] = 0.025
    against: float | str = 0.0  # the other arm's dose, or the comparator's label
    sd: Positive | None = None
    exposure: Positive | None = None
    group: Label | None = None


@dataclass(frozen=True)
class Confirmation:
    """One dose against the other arm."""

    problem: Regression
    record: Record
    dose: object
    trial: Trial
    seed: int

    def __post_init__(self) -> None:
        family, trial = self.problem.family, self.trial
        if not isinstance(self.problem.mean, Curve):
            raise InputError("The assurance of a two-arm trial needs a dose-response fit.")
        if isinstance(family, BetaBinomial):
            raise InputError("The power with clustered events rests on the clusters. Use a design with `truth=fit`.")
        if family.outcome.has_errors and not trial.sd:
            raise InputError("The fit is of estimates, and does not know how subjects scatter. Give their `sd` (--sd).")
        if trial.sd and family.discrete:
            raise InputError("`sd` belongs to a continuous response.")
        if bool(trial.exposure) != bool(family.outcome.exposure):
            raise InputError("Give each subject's `exposure` (--exposure) if, and only if, the model has one.")
        if trial.group and not self.problem.mean.groups.labels:
            raise InputError("`group` belongs to a model with groups.")

    @cached_property
    def rows(self) -> NewRows:
        """The other arm, and then the dose's. Their covariates only hold a place: the means are over the subjects."""
        curve = self.problem.mean
        assert isinstance(curve, Curve)
        frame = self.problem.table.frame()[[each.column for each in curve.encoder.predictors]].iloc[[0, 0]]
        frame = frame.set_axis(pd.Index(["`against`", "`dose`"]))
        frame[curve.column] = np.array([self.trial.against, self.dose], object)
        return read_rows(
            self.problem, frame.assign(**{curve.groups.column: self.trial.group} if self.trial.group else {})
        )

    @property
    def notes(self) -> list[Note]:
        assert isinstance(self.problem.mean, Curve)
        rows = self.rows.arrays
        return untested(self.problem.mean, rows["dose"][rows.get("control", np.zeros(2)) == 0])

    @cached_property
    def world(self) -> World:
        world = World(self.problem, torch.as_tensor(self.record.points))
        world.add_groups(self.rows.arrays, np.random.default_rng([self.seed, *b"groups"]))
        return world

    @cached_property
    def means(self) -> np.ndarray:
        """As (arm, draw)."""
        in_torch = self.world.in_torch
        assert isinstance(in_torch, CurveInTorch)
        rows = {name: array for name, array in self.rows.encoded().items() if name != "x"}
        return in_torch.subjects_mean(self.world.blocks, rows)

    def assurance(self, n: object) -> Estimate:
        size, family = whole_number("n", n, 2, MOST_SUBJECTS), self.problem.family
        test = self._rates if isinstance(family, Counts) else self._shares if family.link is LOGIT else self._means
        power = test(size).reshape(self.record.values.shape[1:])
        return float(power.mean()), mcse(power)

    def sample_size(self, target: float) -> SampleSize:
        return Search("assurance", "subjects an arm", 2, 64, MOST_SUBJECTS).smallest(self.assurance, target)

    def _gain(self, values: np.ndarray) -> np.ndarray:
        return (values[1] - values[0]) * (1 if self.trial.better == "higher" else -1)

    def _z_test(self, gain: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
        return scipy.special.ndtr(gain / np.sqrt(variance) + scipy.special.ndtri(self.trial.alpha))

    def _means(self, n: int) -> np.ndarray:
        """A z-test if the sd is known, and else a t-test."""
        if self.trial.sd:
            return self._z_test(self._gain(self.means), 2 * self.trial.sd**2 / n)
        blocks = {name: block[0].numpy() for name, block in self.world.blocks.items()}
        variances = blocks["sigma"][with_levels(self.problem, self.rows.arrays).get("level", [0, 0])] ** 2
        if "nu" in blocks:  # with 2 degrees of freedom or fewer, a Student-t has no variance
            variances = variances * blocks["nu"] / (blocks["nu"] - 2).clip(1e-12)
        if not any(name.startswith("sigma") for name in self.problem.priors.free):
            return self._z_test(self._gain(self.means), variances.sum(0) / n)
        critical = scipy.special.stdtrit(2 * n - 2, 1 - self.trial.alpha)
        shift = self._gain(self.means) / np.sqrt(variances.sum(0) / n)
        power = 1 - scipy.special.nctdtr(2 * n - 2, shift, critical)
        return np.where(np.isnan(power), shift > critical, power)  # SciPy gives up far out in the tails

    def _shares(self, n: int) -> np.ndarray:
        """The pooled z-test of two proportions. One arm is simulated, and the other's chance of beating it is exact."""
        control, treated = self.means if self.trial.better == "higher" else 1 - self.means
        events = np.random.default_rng([self.seed, *b"control"]).binomial(n, control.clip(0, 1))
        # It passes if the lead d has 2n d² > z² (2 events + d) (2n - 2 events - d), which is a quadratic in d.
        z2 = scipy.special.ndtri(self.trial.alpha) ** 2
        a, half_b, c = 2 * n + z2, z2 * (n - 2 * events), 4 * z2 * events * (n - events)
        lead = np.floor((half_b + np.sqrt(half_b**2 + a * c)) / a)
        return scipy.stats.binom.sf(events + lead, n, treated.clip(0, 1))

    def _rates(self, n: int) -> np.ndarray:
        """The Wald test of the log rate ratio, in its normal approximation."""
        dispersion = self.world.blocks["dispersion"][0, 0].numpy() if "dispersion" in self.world.blocks else 0
        counts = self.means * (self.trial.exposure or 1)
        return self._z_test(self._gain(np.log(counts)), (1 / counts + dispersion).sum(0) / n)
