"""A dose-response model's covariates: columns, or a formula. Only the table can tell which `CD4/CD8` is."""

import re
from collections.abc import Collection, Sequence

from ppl_models.core import InputError
from ppl_models.data.columns import fold
from ppl_models.data.formula import SIGNS, Formula, parse_formula


def formula_of(covariates: Sequence[str]) -> Formula | None:
    """If they are plainly one, with a leading ~."""
    return parse_formula(covariates[0]) if len(covariates) == 1 and covariates[0].lstrip().startswith("~") else None


def settled(covariates: tuple[str, ...], header: Collection[object]) -> tuple[str, ...]:
    """As one plain formula, if any is no column of the table and looks like part of one."""
    parts = [each for each in doubtful(covariates) if fold(each) not in map(fold, header)]
    if not parts:
        return covariates
    formula = "~ " + " + ".join(each.lstrip("~ ") if each in parts else f"`{each}`" for each in covariates)
    try:
        parse_formula(formula)
    except InputError as error:
        raise InputError(f"The covariate {parts[0]!r} is no column. {error}") from None
    return (formula,)


def doubtful(covariates: Sequence[str]) -> list[str]:
    """Those that may be a column, or part of a formula."""
    return [] if formula_of(covariates) else [each for each in covariates if re.search(SIGNS, each)]
