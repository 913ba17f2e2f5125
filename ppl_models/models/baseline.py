"""The classical fit, to read beside the Bayesian one."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Baseline:
    method: str
    table: pd.DataFrame  # estimate and se, a row a quantity
    deviance: float  # the residual sum of squares, for least squares
    separated: tuple[tuple[str, ...], ...] = ()  # sets of predictors that each separate the outcomes
