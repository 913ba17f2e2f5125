"""What the ranks of a calibration study say of each engine."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ppl_models.checks import uniformity
from ppl_models.data.rows import Arrays
from ppl_models.files.results import Json
from ppl_models.studies.study import Study

FALSE_ALARMS = 0.05  # for each engine, shared among its quantities
FEWEST_TRIALS, MOST_UNTRUSTED = 100, 0.2
LEVELS = (0.5, 0.8, 0.95)
LIKELIHOOD = "log-likelihood"


@dataclass(repr=False)
class Ranks(Study):
    kind = "calibration"
    sums: Arrays

    @property
    def quantities(self) -> list[str]:
        return [*self.plan.quantities(self.plan.problem), LIKELIHOOD]

    @property
    def level(self) -> float:
        """Of each quantity's test."""
        return FALSE_ALARMS / len(self.quantities)

    @property
    def untrusted(self) -> dict[str, int]:
        """How many fits of each engine failed their diagnostics. They count in every figure."""
        return dict(zip(self.plan.names, self.sums["untrusted"].tolist(), strict=True))

    @cached_property
    def table(self) -> pd.DataFrame:
        rows, trials, names = [], self.settings.trials, self.plan.names
        for engine, histograms, covered in zip(names, self.sums["ranks"], self.sums["covered"], strict=True):
            shares = np.vstack([covered / trials, np.full(len(LEVELS), np.nan)])  # the likelihood has no interval
            for quantity, histogram, coverage in zip(self.quantities, histograms, shares, strict=True):
                p = uniformity.p_value(histogram)
                rows.append({"engine": engine, "quantity": quantity, "p_value": p, "passed": p >= self.level})
                for level, share in zip(LEVELS, coverage, strict=True):
                    error = (share * (1 - share) / trials) ** 0.5
                    rows[-1] |= {f"coverage_{level * 100:.0f}": share, f"error_{level * 100:.0f}": error}
        return pd.DataFrame(rows)

    @property
    def verdicts(self) -> dict[str, str]:
        """calibrated, not calibrated or inconclusive, for each engine."""

        def verdict_on(engine: str) -> str:
            if not self.table.loc[self.table["engine"] == engine, "passed"].all():
                return "not calibrated"
            return "inconclusive" if self.weakness(engine) else "calibrated"

        return {engine: verdict_on(engine) for engine in self.plan.names}

    def weakness(self, engine: str) -> str | None:
        """Why uniform ranks would not be enough. Errors of either sign can cancel in them."""
        if self.settings.trials < FEWEST_TRIALS:
            return f"fewer than {FEWEST_TRIALS} trials would let even a gross fault pass"
        if self.untrusted[engine] > MOST_UNTRUSTED * self.settings.trials:
            return f"over {MOST_UNTRUSTED:.0%} of its fits failed their own diagnostics"
        return None

    @property
    def calibrated(self) -> dict[str, bool]:
        return {engine: verdict == "calibrated" for engine, verdict in self.verdicts.items()}

    def as_json(self) -> Json:
        table = self.table.set_index(["engine", "quantity"])
        engines = {
            name: {
                "calibrated": calibrated,
                "verdict": self.verdicts[name],
                "untrusted": self.untrusted[name],
                "quantities": table.loc[name].to_dict("index"),
            }
            for name, calibrated in self.calibrated.items()
        }
        return {"engines": engines}
