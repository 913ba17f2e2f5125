"""Does the answer rest on the prior?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from ppl_models.checks.diagnostics import EVEN_WEIGHTS, MAX_PARETO_K, on_scale, quietly, smoothed_weights
from ppl_models.core.problem import Scale
from ppl_models.core.text import number
from ppl_models.decision import Call
from ppl_models.models.observations import spread_out
from ppl_models.models.regression import Regression

LARGE_MOVE = 1.5
USABLE_WEIGHTS = 0.1  # their ESS, as a share of the draws
POWER_DRAWS = 2_000


@dataclass(frozen=True)
class Sensitivity:
    """The analysis beside one with other priors."""

    moves: pd.DataFrame  # the median with each set of priors, and the move in the larger sd
    changed: dict[str, tuple[Call, Call]]
    widths: dict[str, float]  # each parameter's sd with the other priors, on its scale of comparison

    @property
    def moved(self) -> list[str]:
        return list(self.moves.index[self.moves["move"] > LARGE_MOVE])

    def findings(self) -> list[str]:
        found = [
            f"the decision for {subject} changes from {before.decision} to {after.decision}".replace(
                " for compound ", " "
            )
            for subject, (before, after) in list(self.changed.items())[:5]
        ]
        found += [f"{len(self.changed) - 5} more decisions change"] if len(self.changed) > 5 else []
        for name, (before, after, _) in self.moves.loc[self.moved].iterrows():
            found.append(
                f"{name} moves from {number(before, abs(after - before))} to {number(after, abs(after - before))}"
            )
        return found


def log_prior(problem: Regression, values: Tensor) -> np.ndarray:
    """Of draws (1, parameter, draw), without the groups' terms, which no stated prior changes."""
    priors: Mapping[str, Any] = problem.explicit_priors()
    drawn = zip(problem.parameters, values[0].numpy(), strict=True)
    return np.sum([priors[name].distribution().logpdf(row) for name, row in drawn if name in priors], axis=0)


def resampled(problem: Regression, other: Regression, values: Tensor) -> Tensor | None:
    """A sampler's draws (1, parameter, chain, draw) as if with the other priors, if even weights can make them so."""
    flat = values.flatten(2)
    if other.parameters != problem.parameters:
        return None
    weights, k = smoothed_weights(log_prior(other, flat) - log_prior(problem, flat))
    share = 1 / (len(weights) * (weights**2).sum())
    if not (share > EVEN_WEIGHTS or (share > USABLE_WEIGHTS and k < MAX_PARETO_K)):
        return None
    # Evenly spaced and in order, so that a repeated draw counts as autocorrelation.
    chosen = weights.cumsum().searchsorted((np.arange(len(weights)) + 0.5) / len(weights))
    return flat[..., chosen.clip(max=len(weights) - 1)].view(values.shape)


def sensitivity(stated: Any, default: Any) -> Sensitivity:
    """From two fits."""
    rows, widths = {}, {}
    for name in dict.fromkeys([*stated.problem.explicit_priors(), *default.problem.explicit_priors()]):
        if name in stated.draws and name in default.draws:
            scale: Scale = stated.scales[name] if stated.scales[name] == default.scales[name] else "linear"
            before, after = (on_scale(fit.draws[name], scale) for fit in (stated, default))
            move = abs(before.mean() - after.mean()) / max(before.std(), after.std())
            rows[name] = np.median(stated.draws[name]), np.median(default.draws[name]), move
            widths[name] = float(after.std())
    pairs = {subject: (call, default.calls[subject]) for subject, call in stated.calls.items()}
    changed = {
        subject: (before, after)
        for subject, (before, after) in pairs.items()
        if before.decision != after.decision and not (before.too_close or after.too_close)
    }
    moves = pd.DataFrame.from_dict(rows, orient="index", columns=["stated", "default", "move"])
    return Sensitivity(moves.rename_axis("parameter"), changed, widths)


def power_scaling(problem: Regression, values: Tensor) -> pd.DataFrame:
    """ArviZ's sensitivity of each parameter to raising the prior, or the likelihood, to a power near 1."""
    from arviz_base import from_dict
    from arviz_stats import psense

    values = spread_out(values, POWER_DRAWS)
    priors: Mapping[str, Any] = problem.explicit_priors()
    drawn = {name: row for name, row in zip(problem.parameters, values[0].numpy(), strict=True) if name in priors}
    matrix = np.array(list(drawn.values())).T
    tree = from_dict(
        {
            "posterior": {"theta": ((matrix - matrix.mean(0)) / matrix.std(0))[None]},
            "log_prior": {"all": log_prior(problem, values)[None]},
            "log_likelihood": {"all": problem.log_likelihood(values).numpy()},
        }
    )
    table = {group: quietly(psense, tree, group=group)["theta"].values for group in ("prior", "likelihood")}
    return pd.DataFrame(table, index=pd.Index(list(drawn), name="parameter"))
