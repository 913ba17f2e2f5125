"""A response whose scale, `sigma`, may differ by dose."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ppl_models.core import Array, HalfNormal, InputError, LogNormal, Maths, Parameter, Prior
from ppl_models.data.rows import Arms, Arrays
from ppl_models.families.family import Observations
from ppl_models.families.named import Distribution, NamedFamily
from ppl_models.families.normal import NormalRows, Response

SHARE, LOG_SD = 0.5, 1.5  # of each dose's sigma: its median over the response's sd, and the sd of its log


@dataclass(frozen=True)
class Scattered(NamedFamily, Response):
    """With `levels`, which name the doses, each has a sigma of its own. A row's `level` is its place among them."""

    levels: tuple[str, ...] = ()

    @property
    def sigmas(self) -> list[str]:
        return [f"sigma[{level}]" for level in self.levels] or ["sigma"]

    def blocks(self) -> dict[str, list[str]]:
        return {"sigma": self.sigmas}

    def default_priors(self, scale: float | np.ndarray) -> dict[str, Prior]:
        """By dose it is lognormal, since a few subjects cannot pull a half-normal down to a small scatter."""
        return dict.fromkeys(
            self.sigmas, LogNormal(np.log(SHARE * scale), LOG_SD) if self.levels else HalfNormal(scale)
        )

    def descriptions(self) -> dict[str, str]:
        by_dose = f"at each dose, lognormal(log({SHARE} × sd of the response), {LOG_SD})"
        return {"sigma": by_dose if self.levels else "halfnormal(1 × sd of the response)"}

    def sigma(self, parameter: Parameter) -> Array:
        return parameter("levels") @ parameter("sigma") if self.levels else parameter("sigma")

    def weighted(self, values: Array, arms: Mapping[str, Array], parameter: Parameter) -> Array:
        return arms["precision"] / self.sigma(parameter) ** 2 * values

    def one_hot(self, level: np.ndarray) -> Arrays:
        return {"levels": np.eye(len(self.levels))[level]} if self.levels else {}

    def sigma_of(self, rows: Arrays, parameter: Parameter) -> np.ndarray:
        return np.take_along_axis(parameter("sigma"), rows["level"], 1) if self.levels else parameter("sigma")

    def check(self, rows: Arrays) -> None:
        for level, name in enumerate(self.levels):
            own = rows["level"] == level
            if rows["subjects"][own].sum() > 2 and not (np.ptp(rows["outcome"][own]) or rows["within"][own].any()):
                raise InputError(f"The responses at dose {name} are all alike, so it cannot have a scatter of its own.")


class NormalByDose(Scattered):
    forms = ({"response"}, {"response", "sd", "n"})
    is_gaussian = True

    def distribution(self, mean: Array, parameter: Parameter) -> Distribution:
        se = self.sigma(parameter) / parameter("weight") ** 0.5
        arguments = {"loc": mean, "scale": se}
        return Distribution(("Normal", arguments), ("Normal", {"mu": mean, "sigma": se}), ("norm", arguments))

    def reduce(self, rows: Arrays) -> Arrays:
        """Each arm's mean, and its subjects' `squares` around that, which have `spare` degrees of freedom."""
        gathered = Arms(rows)
        arms, size = gathered.design() | {"outcome": gathered.mean(rows["outcome"])}, gathered.weight.clip(1)
        deviations = rows["outcome"] - gathered.of_rows(arms["outcome"])
        arms |= {"squares": gathered.total(rows["within"] + rows["weight"] * deviations**2), "spare": size - 1}
        constant = -((size - 1) * np.log(2 * np.pi) + np.log(size)).sum(1) / 2
        return arms | {"constant": constant} | self.one_hot(arms["level"])

    def remainder(self, maths: Maths, arms: Mapping[str, Array], parameter: Parameter) -> Array:
        sigma = self.sigma(parameter)
        return arms["constant"] - maths.total(arms["spare"] * maths.log(sigma) + arms["squares"] / (2 * sigma * sigma))

    def observations(self, linear: np.ndarray, rows: Arrays, parameter: Parameter) -> Observations:
        return NormalRows(linear, rows, self.sigma_of(rows, parameter))
