"""The benchmark's posteriors as plain arrays, in the form that suits a gradient sampler best."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import ppl_models as ppl

CURVE = ["e0", "emax", "ed50", "hill"]


@dataclass
class Case:
    name: str
    model: ppl.Logistic | ppl.Emax
    frame: pd.DataFrame
    expected: dict | None = None

    @classmethod
    def load(cls, name: str, folder: Path | None) -> Case:
        analysis = ppl.load(folder / f"{name}.toml") if folder else ppl.example(name)
        expected = json.loads((folder / "expected.json").read_text())[name] if folder else None
        return cls(name, analysis.model, pd.read_csv(analysis.data), expected)

    @property
    def logistic(self) -> bool:
        return isinstance(self.model, ppl.Logistic)

    @property
    def free_sigma(self) -> bool:
        return isinstance(self.model.priors.get("sigma"), ppl.HalfNormal)

    @property
    def binomial(self) -> bool:
        return not self.logistic and self.model.events is not None

    @property
    def names(self) -> list[str]:
        return ["intercept", *self.model.predictors] if self.logistic else CURVE + ["sigma"] * self.free_sigma

    def data(self, frame: pd.DataFrame | None = None) -> dict[str, np.ndarray]:
        """Replicates are reduced to each arm's sufficient statistics."""
        model, frame = self.model, self.frame if frame is None else frame
        means, sds = np.array([model.priors[name].centre_and_spread for name in self.names]).T
        priors = {"prior_mean": means[: len(means) - self.free_sigma], "prior_sd": sds[: len(sds) - self.free_sigma]}
        if self.logistic:
            return priors | {
                "x": frame[list(model.predictors)].to_numpy(float),
                "y": frame[model.outcome].to_numpy(int),
            }
        dose, arm = np.unique(frame[model.dose], return_inverse=True)
        data = priors | {"active": 1.0 * (dose > 0), "log_dose": np.log(np.where(dose > 0, dose, 1))}
        if self.binomial:
            events, trials = (np.bincount(arm, frame[name]).astype(int) for name in (model.events, model.trials))
            yes, no = events + 0.5, trials - events + 0.5
            return data | {"events": events, "trials": trials, "y": np.log(yes / no), "weight": yes * no / (yes + no)}
        y = frame[model.response].to_numpy()
        known_sd = frame[model.se].to_numpy() if model.se else 1.0 if self.free_sigma else model.priors["sigma"]
        weight = np.ones(len(y)) / known_sd**2
        mean = np.bincount(arm, weight * y) / np.bincount(arm, weight)
        data |= {"y": mean, "weight": np.bincount(arm, weight)}
        if self.free_sigma:
            data |= {
                "within": np.sum((y - mean[arm]) ** 2),
                "subjects": len(y),
                "sigma_scale": model.priors["sigma"].scale,
            }
        return data

    @cached_property
    def truth(self) -> pd.DataFrame:
        """By numerical integration if that was given, or else a long run of NUTS. Positive parameters in logs."""
        if self.expected:
            rows = pd.DataFrame(self.expected["posterior"]).T.loc[self.names]
        else:
            fit = ppl.fit(self.model, self.frame, engine="pymc-nuts", draws=200_000, seed=0)
            return figures({name: fit.draws[name] for name in self.names})
        for name, logged in self.expected.get("log_scale", {}).items():
            rows.loc[name, ["mean", "sd", "lower", "upper"]] = [
                logged["mean"],
                logged["sd"],
                *np.log(rows.loc[name, ["lower", "upper"]]),
            ]
        return rows[["mean", "sd", "lower", "upper"]]

    def matches(self, draws: dict[str, np.ndarray]) -> bool:
        """Within the default tolerances of the true posterior."""
        found, truth = figures(draws), self.truth
        gaps = (found - truth).abs().div(truth["sd"], axis=0)
        return bool((gaps <= [0.1, 0.1, 0.25, 0.25]).all(axis=None))


def figures(draws: dict[str, np.ndarray]) -> pd.DataFrame:
    scaled = {name: np.log(values) if name in ("ed50", "hill", "sigma") else values for name, values in draws.items()}
    rows = {name: [x.mean(), x.std(), *np.quantile(x, [0.025, 0.975])] for name, x in scaled.items()}
    return pd.DataFrame(rows, ["mean", "sd", "lower", "upper"]).T
