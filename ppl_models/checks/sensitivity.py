"""Does the answer rest on the prior?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from ppl_models.checks.diagnostics import on_scale, quietly
from ppl_models.core.problem import Note, Scale
from ppl_models.core.text import in_words, number
from ppl_models.decision import Call
from ppl_models.models.observations import spread_out
from ppl_models.models.regression import Regression

LARGE_MOVE = 1.5
POWER_DRAWS = 2_000


@dataclass(frozen=True)
class Sensitivity:
    """The analysis beside a refit with the default priors."""

    moves: pd.DataFrame  # the median with each set of priors, and the move in the larger sd
    changed: dict[str, tuple[Call, Call]]

    def notes(self) -> list[Note]:
        findings = [
            f"the decision for {subject} changes from {before.decision} to {after.decision}"
            for subject, (before, after) in list(self.changed.items())[:5]
        ]
        findings += [f"{len(self.changed) - 5} more decisions change"] if len(self.changed) > 5 else []
        for name, row in self.moves[self.moves["move"] > LARGE_MOVE].iterrows():
            gap = abs(row["stated"] - row["default"])
            findings.append(f"{name} moves from {number(row['stated'], gap)} to {number(row['default'], gap)}")
        message = "The answer rests on your priors as much as on the data. With the default priors, "
        return [Note("prior-sensitive", f"{message}{in_words(findings)}.")] if findings else []


def sensitivity(stated: Any, default: Any) -> Sensitivity:
    """From two fits."""
    rows = {}
    for name in dict.fromkeys([*stated.problem.explicit_priors(), *default.problem.explicit_priors()]):
        if name in stated.draws and name in default.draws:
            scale: Scale = stated.scales[name] if stated.scales[name] == default.scales[name] else "linear"
            before, after = (on_scale(fit.draws[name], scale) for fit in (stated, default))
            move = abs(before.mean() - after.mean()) / max(before.std(), after.std())
            rows[name] = np.median(stated.draws[name]), np.median(default.draws[name]), move
    pairs = {subject: (call, default.calls[subject]) for subject, call in stated.calls.items()}
    changed = {
        subject: (before, after)
        for subject, (before, after) in pairs.items()
        if before.decision != after.decision and not (before.too_close or after.too_close)
    }
    moves = pd.DataFrame.from_dict(rows, orient="index", columns=["stated", "default", "move"])
    return Sensitivity(moves.rename_axis("parameter"), changed)


def power_scaling(problem: Regression, values: Tensor) -> pd.DataFrame:
    """ArviZ's sensitivity of each parameter to raising the prior, or the likelihood, to a power near 1."""
    from arviz_base import from_dict
    from arviz_stats import psense

    values = spread_out(values, POWER_DRAWS)
    priors: Mapping[str, Any] = problem.explicit_priors()
    drawn = {name: row for name, row in zip(problem.parameters, values[0].numpy(), strict=True) if name in priors}
    log_prior = np.sum([priors[name].distribution().logpdf(row) for name, row in drawn.items()], axis=0)
    matrix = np.array(list(drawn.values())).T
    tree = from_dict(
        {
            "posterior": {"theta": ((matrix - matrix.mean(0)) / matrix.std(0))[None]},
            "log_prior": {"all": log_prior[None]},
            "log_likelihood": {"all": problem.log_likelihood(values).numpy()},
        }
    )
    table = {group: quietly(psense, tree, group=group)["theta"].values for group in ("prior", "likelihood")}
    return pd.DataFrame(table, index=pd.Index(list(drawn), name="parameter"))
