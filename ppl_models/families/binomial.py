"""Events: a binary outcome, perhaps with its frequency, or a count of `trials`. A row's `weight` is its trials."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from ppl_models.core import NUMPY, Array, Maths, Parameter, Prior
from ppl_models.data.columns import Columns
from ppl_models.data.rows import Arms, Arrays, by_dose
from ppl_models.families.family import LOGIT, Family, Observations

FEWEST_EXPECTED = 1  # events or failures in a row, for its residual to be near normal
FEWEST_TRIALS = 5  # at the fullest dose, for empirical logits to be of use


def log_ways(events: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """The log of the binomial coefficient."""
    if trials.max() <= 1:
        return np.zeros_like(events)
    gammaln = scipy.special.gammaln
    return gammaln(trials + 1) - gammaln(events + 1) - gammaln(trials - events + 1)


class Events(Family):
    link, discrete = LOGIT, True

    def read(self, table: Columns) -> Arrays:
        events, trials = table.events(self.outcome.name, self.outcome.trials, self.outcome.success)
        if self.outcome.weights:
            trials = table[self.outcome.weights]
            events = events * trials
        return {"outcome": events, "weight": trials, "subjects": trials, "informative": trials > 0}

    def centre_and_scale(self, rows: Arrays, stated: Mapping[str, Prior | float]) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(rows["weight"])), np.ones(len(rows["weight"]))

    def working_response(self, arms: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """The empirical logit of all the rows at a dose, with its precision shared out among them."""
        doses = by_dose(arms)
        events = doses.total(arms["outcome"]) + 0.5
        failures = doses.weight - events + 1
        of_each_trial = 1 / (1 / events + 1 / failures) / doses.weight.clip(1)
        return doses.of_rows(np.log(events / failures)), arms["weight"] * doses.of_rows(of_each_trial)

    def is_nearly_linear(self, arms: Arrays) -> bool:
        return by_dose(arms).weight.max() >= FEWEST_TRIALS


class Binomial(Events):
    forms = ({"events"}, {"events", "trials"})

    def reduce(self, rows: Arrays) -> Arrays:
        gathered = Arms(rows)
        events = gathered.total(rows["outcome"])
        of_rows, of_arms = log_ways(rows["outcome"], rows["weight"]).sum(1), log_ways(events, gathered.weight).sum(1)
        return gathered.design() | {"outcome": events, "normaliser": of_arms, "constant": of_rows - of_arms}

    def remainder(self, maths: Maths, arms: Mapping[str, Array], parameter: Parameter) -> Array:
        return arms["constant"]

    def residuals(self, arms: Arrays, linear: np.ndarray, slopes: list[float]) -> np.ndarray:
        """Their squares add up to the deviance."""
        events, trials, p = arms["outcome"], arms["weight"], NUMPY.sigmoid(linear).clip(1e-12, 1 - 1e-12)
        failures, xlogy = trials - events, scipy.special.xlogy
        deviance = xlogy(events, events / (trials * p)) + xlogy(failures, failures / (trials * (1 - p)))
        return np.sign(events - trials * p) * np.sqrt(2 * deviance.clip(0))

    def observations(self, linear: np.ndarray, rows: Arrays, parameter: Parameter) -> Observations:
        return BinomialRows(linear, rows, counted=self.outcome.trials is not None)


@dataclass(frozen=True)
class BinomialRows(Observations):
    counted: bool  # or else a row's subjects all had one outcome

    def totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        p, trials = NUMPY.sigmoid(self.linear), self.rows["weight"]
        return self.rows["outcome"], trials * p, trials * p * (1 - p)

    def log_likelihood(self) -> np.ndarray:
        events, trials = self.rows["outcome"], self.rows["weight"]
        failures = trials - events
        return log_ways(events, trials) + trials * scipy.special.log_expit(self.linear) - failures * self.linear

    def tails(self) -> tuple[np.ndarray, np.ndarray]:
        events, trials = self.rows["outcome"], self.rows["weight"]
        if not self.counted:  # one subject's outcome is its own tail
            half = np.exp(self.log_likelihood() / trials) / 2
            return half, half
        distribution = scipy.stats.binom(trials, NUMPY.sigmoid(self.linear))
        return distribution.cdf(events), distribution.sf(events - 1)

    def simulate(self, random: np.random.Generator) -> Arrays:
        events = random.binomial(self.rows["weight"].astype(np.int64), NUMPY.sigmoid(self.linear))
        return {"outcome": events.astype(float)}

    def nearly_normal(self) -> np.ndarray:
        if not self.counted:
            return super().nearly_normal()
        events, trials = self.totals()[1][0].mean(1), self.rows["weight"][0, :, 0]
        return np.minimum(events, trials - events) >= FEWEST_EXPECTED

    def new_totals(self, random: np.random.Generator, mean: Array, variance: Array, weight: Array) -> np.ndarray:
        return random.binomial(weight.astype(int), (mean / weight).clip(0, 1))
