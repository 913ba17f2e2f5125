"""What the tested doses cannot say."""

from collections.abc import Collection, Mapping

import numpy as np

from ppl_models.core import INTERVAL, Note, listed, number, percent, summarise
from ppl_models.core.elements import stem
from ppl_models.data.columns import Columns, fold
from ppl_models.data.rows import Arrays, distinct_doses
from ppl_models.data.subjects import MOST_ARMS
from ppl_models.families.family import IDENTITY, LOGIT
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.quantities import COMPARATOR
from ppl_models.models.observed import Observed

FAR = 1.25  # times the top dose
SURE = 0.975
FROM_PLACEBO = ("effect", "emax", "best_effect", "target_dose", "target_missed")


def notes(curve: Curve, observed: Observed, draws: Mapping[str, np.ndarray]) -> list[Note]:
    found = []
    if _are_unreplicated(observed, draws)[0]:
        message = (
            "Each dose has one row, which was read as one subject. If the rows are the means of arms, name their "
            "`se`, or their `sd` and `n`: without those the intervals are wrong."
        )
        found.append(Note("unreplicated", message))
    if _rule_reads_asymptote(curve) and (doubt := _unidentified(curve, draws)):
        found.append(Note("unidentified", f"{doubt} The rule reads one of them."))
    if past := past_the_rate(curve, draws, curve.quantities.at_rates):
        found.append(Note("past-the-rate", past))
    if (lowest := curve.quantities.tested[0]) > 0 and _rule_needs_placebo(curve, draws):
        message = (
            f"The rule reads a difference from placebo, but the lowest dose is {lowest:g}. The data cannot tell a "
            "compound with no effect from one that has had all of it by then. Add the rows at dose 0, or fix e0."
        )
        found.append(Note("extrapolation", message))
    return found + beyond_the_doses(curve, curve.quantities.effects)


def flags(curve: Curve, observed: Observed, draws: Mapping[str, np.ndarray]) -> Arrays:
    """Which of a batch's data sets get each of those notes. Draws are (dataset, chain, draw)."""
    doses, potency = distinct_doses(observed.rows), curve.form.shape.potency
    first, lowest, top = (
        np.where(doses >= 0, doses, np.inf).min(1),
        np.where(doses > 0, doses, np.inf).min(1),
        doses[:, -1],
    )
    found = {"unreplicated": _are_unreplicated(observed, draws), "past-the-rate": np.zeros(len(top), bool)}
    found["extrapolation"] = are_untested(curve, curve.doses(observed.rows).T, first, top).any(0)
    found["extrapolation"] |= (first > 0) & _rule_needs_placebo(curve, draws)
    if potency and potency in draws and _rule_reads_asymptote(curve):
        lower, upper = np.quantile(draws[potency], INTERVAL, axis=(-2, -1))
        found["unidentified"] = (lower < lowest) | (upper > top)
    for rate in curve.quantities.at_rates.values():
        found["past-the-rate"] |= _starts_beyond(curve, draws, rate) > 0
    return found


def _are_unreplicated(observed: Observed, draws: Collection[str]) -> np.ndarray:
    doses = np.isfinite(distinct_doses(observed.rows)).sum(1)
    one_each = (observed.rows["subjects"].sum(1) == doses) & (doses <= MOST_ARMS)
    return one_each & observed.family.has_sigma & ("sigma" in draws)


def are_untested(curve: Curve, doses: np.ndarray, first: np.ndarray, top: np.ndarray) -> np.ndarray:
    reach = FAR if curve.quantities.has_asymptote else 1  # other shapes part as soon as the doses end
    return (doses < first / reach) | (doses > reach * top)


def untested(curve: Curve, doses: Collection[float]) -> list[Note]:
    asked, tested = np.unique(list(doses)), curve.quantities.tested
    far = [f"{dose:g}" for dose in asked[are_untested(curve, asked, tested[0], tested[-1])]]
    message = (
        f"Dose {listed(far)} lies outside the tested doses ({tested[0]:g} to {tested[-1]:g}). The effect "
        "there rests on the shape of the curve, which the data cannot check."
    )
    return [Note("extrapolation", message)] if far else []


def beyond_the_doses(curve: Curve, names: Collection[str]) -> list[Note]:
    """Of those quantities that are effects."""
    return untested(curve, [dose for name, dose in curve.quantities.effects.items() if name in names])


def past_the_rate(curve: Curve, draws: Mapping[str, np.ndarray], names: Collection[str]) -> str | None:
    """The dose for a rate is infinite both if the curve falls short of it and if placebo is past it already."""
    for name, rate in curve.quantities.at_rates.items():
        if name in names and (away := float(_starts_beyond(curve, draws, rate))):
            return (
                f"With probability {percent(away)}, the curve starts beyond the rate {rate:g} and moves away from it. "
                f"{name} is then infinite, though placebo may be said to have reached that rate."
            )
    return None


def _starts_beyond(curve: Curve, draws: Mapping[str, np.ndarray], rate: float) -> np.ndarray:
    """The probability that it does and moves away, or 0 if that is slight or the curve's direction is unsure."""
    rising = np.mean(draws[curve.form.shape.height] > 0, (-2, -1), keepdims=True)
    away = np.mean((draws["placebo_rate"] > rate) == (rising > 0.5), (-2, -1), keepdims=True)
    return np.where((np.maximum(rising, 1 - rising) > SURE) & (away > 1 - SURE), away, 0)[..., 0, 0]


def _rule_reads(curve: Curve, stems: Collection[str | None]) -> bool:
    return any(stem(fold(name)) in stems for name in curve.quantities.wanted)


def _rule_needs_placebo(curve: Curve, draws: Collection[str]) -> bool:
    return "e0" in draws and _rule_reads(curve, FROM_PLACEBO)


def _rule_reads_asymptote(curve: Curve) -> bool:
    of_asymptote = {curve.form.shape.potency, f"log_{curve.form.shape.potency}", "emax", *curve.quantities.of_asymptote}
    return _rule_reads(curve, of_asymptote)


def _unidentified(curve: Curve, draws: Mapping[str, np.ndarray]) -> str | None:
    name, doses = curve.form.shape.potency, curve.quantities.tested
    if not name or name not in draws:
        return None
    figures, lowest, top = summarise(draws[name]), doses[doses > 0][0], doses[-1]
    if lowest <= figures["lower"] and figures["upper"] <= top:
        return None
    return (
        f"The tested doses ({lowest:g} to {top:g}) do not pin down {name}: its 95% interval runs from "
        f"{number(figures['lower'])} to {number(figures['upper'])}. So {name}, emax and ed90 depend on the priors, "
        "unlike the effects within the tested doses."
    )


def remarks(curve: Curve, observed: Observed, table: Columns, draws: Mapping[str, np.ndarray]) -> list[str]:
    quantities, link = curve.quantities, observed.family.link
    doubt = None if _rule_reads_asymptote(curve) else _unidentified(curve, draws)
    difference = "" if link is IDENTITY else f", as a difference in {link.mean_is}"
    found = [doubt] if doubt else []
    found.append(f"effect[d] is the response at dose d less that of placebo{difference}.")
    scale = "" if link is IDENTITY else f", {'both ' if quantities.has_asymptote else ''}on the {link.name} scale"
    if quantities.has_asymptote:
        found.append(
            "edP is the dose that gives P% of emax, the asymptote; "
            f"edP_top gives P% of the effect at the top dose, {quantities.top:g}{scale}."
        )
    else:
        found.append(
            f"best_dose has the {quantities.aim} up to {quantities.top:g}, which is best_effect; "
            f"edP_best is the lowest dose with P% of that{scale}."
        )
    if quantities.at_rates:
        found.append("dose_at_rate[r] is the lowest dose at which the rate is r, and infinite if no tested one is.")
    elif link is LOGIT and quantities.has_asymptote:
        found.append("So ed50 is not the dose with a rate of 50%, such as an LC50: for that, give `target_rate`.")
    if quantities.comparator:
        found.append(f"{COMPARATOR} is that of {quantities.comparator}, which stays off the curve.")
    if not (informative := observed.rows["informative"][0]).all():
        where = table.where(np.flatnonzero(~informative))
        found.append(f"The standard error in {where} is too large to tell anything, so that arm sets no default.")
    if quantities.target:
        found.append(
            f"target_dose is the lowest dose with an effect of {quantities.target:g}, and infinite if it is above "
            f"the top dose. The probability that no tested dose reaches it is {percent(draws['target_missed'].mean())}."
        )
        reached = {dose: np.mean(draws[name] / quantities.target >= 1) for name, dose in quantities.effects.items()}
        chances = [f"{dose:g}: {percent(share)}" for dose, share in reached.items()]
        found.append(f"The probability of reaching it, by dose, is {'; '.join(chances)}.")
    if (lowest := quantities.tested[0]) > 0 and "e0" in draws:
        found.append(f"There is no placebo arm, so e0 is the curve extended below the lowest dose, {lowest:g}.")
        if observed.family.outcome.has_errors:
            found.append("If the estimates are differences from placebo, fix e0 at 0.")
    if curve.encoder.terms:
        found.append("e0 is placebo at the reference levels and the means of numeric covariates.")
    if curve.encoder.terms and link is not IDENTITY:
        found.append("The effects and the target dose are averaged over the trial's subjects.")
    if curve.groups.labels:
        found.append(f"Quantities without a group's name describe the typical {curve.groups.column}.")
    return found
