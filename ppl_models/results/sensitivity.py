"""Does the answer rest on the prior?"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from arviz_base import from_dict
from arviz_stats import psense

from ppl_models.checks.diagnostics import EVEN_WEIGHTS, MAX_PARETO_K, on_scale, smoothed_weights, spread_out
from ppl_models.core import Record, number, quietly
from ppl_models.decision import Call
from ppl_models.models.parameters import Priors
from ppl_models.models.regression import Regression
from ppl_models.results.sample import Sample

LARGE_MOVE = 1.5
MOST_NAMED = 5
USABLE_WEIGHTS = 0.1  # their ESS, as a share of the draws
POWER_DRAWS = 2_000


@dataclass(frozen=True)
class Sensitivity:
    moves: pd.DataFrame  # the median with each set of priors, and the move in the larger sd
    changed: dict[str, tuple[Call, Call]]
    widths: dict[str, float]  # each parameter's sd with the other priors, on its scale of comparison

    @property
    def moved(self) -> list[str]:
        return list(self.moves.index[self.moves["move"] > LARGE_MOVE])

    def findings(self) -> list[str]:
        found = []
        for subject, (before, after) in list(self.changed.items())[:MOST_NAMED]:
            which = "the decision" if subject == "compound" else f"the decision for {subject}"
            found.append(f"{which} changes from {before.decision} to {after.decision}")
        if len(self.changed) > MOST_NAMED:
            found.append(f"{len(self.changed) - MOST_NAMED} more decisions change")
        for name, (old, new, _) in self.moves.loc[self.moved].iterrows():
            found.append(f"{name} moves from {number(old, abs(new - old))} to {number(new, abs(new - old))}")
        return found


def sensitivity(stated: Sample, other: Sample, parameters: Iterable[str]) -> Sensitivity:
    rows, widths, ours, theirs = {}, {}, stated.draws, other.draws
    for name in [name for name in parameters if name in ours and name in theirs]:
        scale = ours.scales[name] if ours.scales[name] == theirs.scales[name] else "linear"
        old, new = on_scale(ours[name], scale), on_scale(theirs[name], scale)
        move = abs(old.mean() - new.mean()) / max(old.std(), new.std())
        rows[name], widths[name] = (np.median(ours[name]), np.median(theirs[name]), move), float(new.std())
    pairs = {subject: (call, other.calls[subject]) for subject, call in stated.calls.items()}
    clear = {subject: pair for subject, pair in pairs.items() if not any(call.too_close for call in pair)}
    changed = {subject: (old, new) for subject, (old, new) in clear.items() if old.decision != new.decision}
    moves = pd.DataFrame.from_dict(rows, orient="index", columns=["stated", "default", "move"])
    return Sensitivity(moves.rename_axis("parameter"), changed, widths)


def resampled(record: Record, priors: Priors, other: Priors) -> Record | None:
    """The draws as if with the other priors, if even weights can make them so."""
    if list(other.free) != list(priors.free) or any(
        each.bounds != other.free[at].bounds for at, each in priors.free.items()
    ):
        return None
    values = record.points[0]
    weights, k = smoothed_weights(other.log_density(values) - priors.log_density(values))
    share = 1 / (len(weights) * (weights**2).sum())
    if not (share > EVEN_WEIGHTS or (share > USABLE_WEIGHTS and k < MAX_PARETO_K)):
        return None
    # Evenly spaced and in order, so that a repeated draw counts as autocorrelation.
    chosen = weights.cumsum().searchsorted((np.arange(len(weights)) + 0.5) / len(weights))
    return Record(values[:, chosen.clip(max=len(weights) - 1)].reshape(record.values.shape))


def power_scaling(problem: Regression, record: Record) -> pd.DataFrame:
    """ArviZ's sensitivity of each parameter to raising the prior, or the likelihood, to a power near 1."""
    values, priors = spread_out(record.points, POWER_DRAWS), problem.priors
    shown = priors.explicit.keys() & problem.outline.scales.keys()
    drawn = {name: row for name, row in zip(priors.free, values[0].numpy(), strict=True) if name in shown}
    matrix = np.array(list(drawn.values())).T
    theta, log_prior = (matrix - matrix.mean(0)) / matrix.std(0), priors.log_density(values[0].numpy())
    groups = {"posterior": {"theta": theta[None]}, "log_prior": {"all": log_prior[None]}}
    tree = from_dict(groups | {"log_likelihood": {"all": problem.in_torch().log_likelihood_at(values).numpy()}})
    table = {group: quietly(psense, tree, group=group)["theta"].values for group in ("prior", "likelihood")}
    return pd.DataFrame(table, index=pd.Index(list(drawn), name="parameter"))
