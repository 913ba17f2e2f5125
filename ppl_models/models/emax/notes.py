"""What the tested doses cannot say."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ppl_models.core.columns import fold
from ppl_models.core.elements import stem
from ppl_models.core.errors import listed
from ppl_models.core.problem import Note
from ppl_models.core.text import number, percent
from ppl_models.models.emax.rows import MOST_ARMS

if TYPE_CHECKING:
    from ppl_models.models.emax.problem import EmaxProblem

FAR = 1.25  # times the top dose


def notes(problem: EmaxProblem, draws: Mapping[str, np.ndarray]) -> list[Note]:
    found, top = [], problem.doses[-1]
    if (
        problem.model.has_sigma
        and "sigma" in draws
        and problem.rows["subjects"].sum() == len(problem.doses) <= MOST_ARMS
    ):
        message = (
            "Each dose has one row, which was read as one subject. If the rows are the means of arms, name their "
            "`se`, or their `sd` and `n`: without those the intervals are wrong."
        )
        found.append(Note("unreplicated", message))
    if _rule_reads_asymptote(problem) and (doubt := _unidentified(problem, draws)):
        found.append(Note("unidentified", f"{doubt} The rule reads one of them."))
    far = [
        f"{dose:g}"
        for dose in problem.dose_quantities.effects.values()
        if dose > FAR * top or dose < problem.doses[0] / FAR
    ]
    if far:
        message = (
            f"Dose {listed(far)} lies outside the tested doses ({problem.doses[0]:g} to {top:g}). The effect "
            "there rests on the shape of the Emax curve, which the data cannot check."
        )
        found.append(Note("extrapolation", message))
    return found


def _rule_reads_asymptote(problem: EmaxProblem) -> bool:
    of_asymptote = {"ed50", "log_ed50", "emax", *problem.dose_quantities.of_asymptote}
    return any(stem(fold(name)) in of_asymptote for name in problem.wanted)


def _unidentified(problem: EmaxProblem, draws: Mapping[str, np.ndarray]) -> str | None:
    lowest, top = problem.doses[problem.doses > 0][[0, -1]]
    lower, upper = np.quantile(draws["ed50"], [0.025, 0.975]) if "ed50" in draws else (lowest, top)
    if lowest <= lower and upper <= top:
        return None
    return (
        f"The tested doses ({lowest:g} to {top:g}) do not pin down ed50: its 95% interval runs from {number(lower)} to "
        f"{number(upper)}. So ed50, emax and ed90 depend on the priors, unlike the effects within the tested doses."
    )


def remarks(problem: EmaxProblem, draws: Mapping[str, np.ndarray]) -> list[str]:
    quantities, found = problem.dose_quantities, []
    found.append(
        "effect[d] is the response at dose d less that of placebo"
        + (", as a difference in probability" if problem.discrete else "")
        + ". edP is the dose that gives P% of emax, the asymptote; edP_top gives P% of the effect at the top "
        + f"dose, {quantities.top:g}{', both on the logit scale' if problem.discrete else ''}."
    )
    if not _rule_reads_asymptote(problem) and (doubt := _unidentified(problem, draws)):
        found.insert(0, doubt)
    if not (informative := problem.rows.get("informative", np.ones((1, 1), bool))[0]).all():
        where = problem.table.where(np.flatnonzero(~informative))
        found.append(f"The standard error in {where} is too large to tell anything, so that arm sets no default.")
    if quantities.target:
        found.append(
            f"target_dose is the lowest dose with an effect of {quantities.target:g}, and infinite if it is above "
            f"the top dose. The probability that no tested dose reaches it is {percent(draws['target_missed'].mean())}."
        )
        chances = [
            f"{dose:g}: {percent(np.mean(draws[name] / quantities.target >= 1))}"
            for name, dose in quantities.effects.items()
        ]
        found.append(f"The probability of reaching it, by dose, is {'; '.join(chances)}.")
    if problem.doses[0] > 0:
        found.append(
            f"There is no placebo arm, so e0 is the curve extended below the lowest dose, {problem.doses[0]:g}."
        )
    if problem.predictors:
        found.append("e0 is placebo at the reference levels and the means of numeric covariates.")
    if problem.subjects:
        found.append("The effects and the target dose are averaged over the trial's subjects.")
    if problem.groups:
        found.append(f"Quantities without a group's name describe the typical {problem.model.group}.")
    return found
