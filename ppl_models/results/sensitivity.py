"""A fit beside one with other priors."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppl_models.checks.diagnostics import on_scale
from ppl_models.core.text import number
from ppl_models.decision import Call
from ppl_models.results.sample import Sample

LARGE_MOVE = 1.5
MOST_NAMED = 5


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
    changed = {
        subject: (before, after)
        for subject, (before, after) in pairs.items()
        if before.decision != after.decision and not (before.too_close or after.too_close)
    }
    moves = pd.DataFrame.from_dict(rows, orient="index", columns=["stated", "default", "move"])
    return Sensitivity(moves.rename_axis("parameter"), changed, widths)
