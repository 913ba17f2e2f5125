"""The questions on a report's first screen, each with its answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ppl_models.core.errors import listed
from ppl_models.core.text import in_words, number
from ppl_models.decision import Call, Decision
from ppl_models.engines import YARDSTICKS, yardsticks_for
from ppl_models.report.page import TONES, Answer, Answers, Block, Table, Tone
from ppl_models.report.words import describe_difference

if TYPE_CHECKING:
    from ppl_models.results.comparison import Comparison
    from ppl_models.results.fit import Fit

MOST_CARDS = 3
SAME_ELBO = 0.1  # nats
FAMILIES = {"full-rank": ("torch-vi", "pyro-svi"), "mean-field": ("torch-vi:mean-field", "pyro-svi:mean-field")}
SHORT: dict[str, tuple[str, Tone]] = {
    "agrees": ("Yes", "good"),
    "differs": ("No", "bad"),
    "inconclusive": ("Cannot tell", "doubt"),
}


def rule_in_words(rule: Decision) -> str:
    return f"The rule is go if {rule.go}" + (f", and stop if {rule.stop}." if rule.stop else ".")


def decisions(fit: Fit, calls: Mapping[str, Call]) -> Block | None:
    if not (calls and fit.origin and fit.origin.rule):
        return None
    rule = fit.origin.rule
    rules = rule_in_words(rule)
    threshold = rule.conditions()[0].test.bound

    def value(call: Call) -> str:
        return number(call.value, None if call.value is None else 10 * abs(call.value - threshold))

    def interval(subject: str) -> str:
        figures = fit.figures.get(f"p[{subject}]")
        return f"{number(figures['lower'])} to {number(figures['upper'])}" if figures else "–"

    if len(calls) > MOST_CARDS:
        ranked = sorted(calls, key=lambda subject: -fit.figures[f"p[{subject}]"]["mean"])
        rows = [
            [
                f"{rank}. {subject}",
                calls[subject].decision,
                calls[subject].reason or "",
                value(calls[subject]),
                interval(subject),
            ]
            for rank, subject in enumerate(ranked, 1)
        ]
        header = ["candidate", "decision", "", calls[ranked[0]].statistic, "95% interval of p"]
        return Table(header, rows, f"Ranked by the mean probability of success. {rules}", words=3, badge=1)
    cards = []
    for subject, call in calls.items():
        spread = f", and the 95% interval of p is {interval(subject)}" if f"p[{subject}]" in fit.figures else ""
        found = "" if call.value is None else f"{call.statistic} is {value(call)}{spread}."
        detail = " ".join(filter(None, [call.reason, found, rules]))
        cards.append(
            Answer("Decision" if subject == "compound" else subject, call.decision, TONES[call.decision], detail)
        )
    return Answers(cards, large=True)


def computation(comparison: Comparison) -> Answer:
    question, fit = "Was the computation right?", comparison.leading
    if comparison.reference is None or fit is None:
        return Answer(question, "No", "bad", f"{comparison.no_yardstick} Do not use the figures below.")
    if not (fit.sampler or fit.origin):
        detail = f"{fit.engine} is an approximation. The verdicts say what is like it, and not what is right."
        return Answer(question, "Cannot tell", "doubt", detail)
    if not fit.trusted:
        return Answer(question, "No", "bad", f"{fit.engine} cannot be trusted: {'; '.join(fit.doubts)}.")
    passed = f"{fit.engine} passed its diagnostics"
    if doubt := _unconfirmed(comparison, fit):
        return Answer(question, "Cannot tell", "doubt", f"{passed}, but {doubt}.")
    confirmed = _confirming(comparison)
    detail = passed + (f", and {listed(confirmed)} confirms it." if confirmed else ".")
    first = comparison.fits.get(yardsticks_for(fit.problem)[0]) if fit.problem and not comparison.handed_in else None
    if first and not first.trusted:
        detail += f" It is the yardstick because {first.engine} cannot be trusted: {'; '.join(first.doubts)}."
    return Answer(question, "Yes", "good", detail)


def _confirming(comparison: Comparison) -> list[str]:
    """The trusted samplers that agree with the yardstick on all of their parameters, from draws of their own."""

    def confirms(fit: Fit, yardstick: Fit) -> bool:
        if not (fit.sampler and fit.trusted and set(fit.declared or ()) <= set(yardstick.draws)):
            return False
        return any(
            not np.array_equal(fit.draws[name], yardstick.draws[name])
            for name in yardstick.parameters
            if name in fit.draws
        )

    if comparison.quantities or not (yardstick := comparison.leading):
        return []
    agreeing = [name for name, verdict in comparison.verdicts.items() if verdict == "agrees"]
    return [name for name in agreeing if confirms(comparison.fits[name], yardstick)]


def _unconfirmed(comparison: Comparison, fit: Fit) -> str | None:
    """Why passing its diagnostics does not show that the yardstick is right."""
    gaps = [gap for agreement in comparison.agreements.values() for gap in agreement.gaps]
    if still := list(dict.fromkeys(gap.quantity for gap in gaps if gap.statistic == "constant")):
        return f"they leave out {listed(still)}, which is stuck or fixed: it never moves"
    if not fit.sampler:
        return "it is an approximation, and only a comparison with a sampler can show that one is right"
    if comparison.dissenters:
        return f"so did {in_words(comparison.dissenters)}, which differs from it. At least one of them is wrong"
    if comparison.engines is not None and len(comparison.fits) == 1:
        return "nothing was compared with it"
    if comparison.handed_in and fit.seconds is None and not _confirming(comparison):
        return "it was made elsewhere, and no second sampler confirms it"
    return None


def support(fit: Fit, trusted: bool) -> Answer:
    question, kinds = "Do the data support the model?", {note.kind for note in fit.notes}
    if not (trusted and fit.review.predictive):
        return Answer(question, "Not checked", "plain", "The check needs a trusted fit.")
    if "misfit" in kinds:
        return Answer(question, "No", "bad", "A predictive check fails. See the note below.")
    if limits := sorted(kinds - {"prior-sensitive", "rows-dropped", "not-checked"}):
        return Answer(question, "In part", "doubt", f"No predictive check fails, but see the note: {in_words(limits)}.")
    return Answer(question, "Yes", "good", "No check of the mean, of the scatter or of single rows fails.")


def prior(fit: Fit, trusted: bool) -> Answer:
    question, review = f"Does the {'decision' if fit.calls else 'answer'} rest on the prior?", fit.review
    found = [each for each in review.sensitivities.values() if each] if trusted else []
    if any(each.changed for each in found) or (not fit.calls and any(each.moved for each in found)):
        return Answer(question, "Yes", "bad", "It changes with other priors. See the note below.")
    if not trusted or len(found) < len(review.sensitivities):
        return Answer(question, "Not checked", "plain", "The check needs a trusted fit with each set of priors.")
    if not found:
        return Answer(question, "Cannot tell", "doubt", "No parameter has a default prior to try instead.")
    tried, holds = f"With {in_words(review.sensitivities)},", "the decision holds"
    if any(each.moved for each in found):
        return Answer(question, "The estimates do", "doubt", f"{tried} {holds}, but a parameter moves.")
    if loose := review.following_priors:
        follow = f"the data leave {listed(loose, 5)} to follow the width of the prior"
        if fit.calls:
            return Answer(question, "No", "good", f"{tried} {holds}, although {follow}.")
        return Answer(question, "In part", "doubt", f"{tried} no estimate moves far, but {follow}.")
    return Answer(question, "No", "good", f"{tried} {holds if fit.calls else 'the estimates are much the same'}.")


def honesty(comparison: Comparison) -> Answers:
    fit, items = comparison.leading, [computation(comparison)]
    if fit and fit.review.problem:
        trusted = bool(comparison.reference) and fit.trusted and not comparison.dissenters
        items += [support(fit, trusted), prior(fit, trusted)]
    return Answers(items)


def engine_questions(comparison: Comparison) -> Answers | None:
    """Three things that are easily confused: a fault in a sampler, in an optimiser, and the family's limits."""
    if comparison.engines is None:  # sets of draws may have any names
        return None
    items = [each for each in (_samplers(comparison), _optimisers(comparison), _distance(comparison)) if each]
    return Answers(items) if items else None


def _samplers(comparison: Comparison) -> Answer | None:
    question, fits = "Do the two samplers agree?", comparison.fits
    if not all(name in fits for name in YARDSTICKS):
        return None
    if failing := [name for name in YARDSTICKS if not fits[name].trusted]:
        return Answer(question, "Cannot tell", "doubt", f"{in_words(failing)} cannot be trusted.")
    problem = fits[YARDSTICKS[0]].problem
    assert problem
    between = comparison.between(*reversed(yardsticks_for(problem)))
    if between.verdict == "differs":
        detail = describe_difference(between)
    elif "pyro" in problem.backends:
        detail = "Each ran on its own declaration of the model."
    else:
        detail = "Both ran on the one declaration of the model."
    return Answer(question, *SHORT[between.verdict], detail)


def _optimisers(comparison: Comparison) -> Answer | None:
    fits, verdicts, details = comparison.fits, [], []
    for family, (ours, theirs) in FAMILIES.items():
        if ours in fits and theirs in fits:
            verdict = comparison.between(theirs, ours).verdict
            apart = abs(fits[ours].diagnostics["elbo"] - fits[theirs].diagnostics["elbo"])
            found = "inconclusive" if verdict == "inconclusive" else f"Pyro {verdict}"
            detail = f"{family.capitalize()}: {found}, ELBOs {apart:.3f} apart"
            if unfinished := [name for name in (ours, theirs) if not fits[name].diagnostics["converged"]]:
                detail += f", and {in_words(unfinished)} did not converge"
            if verdict == "agrees" and (unfinished or not apart <= SAME_ELBO):
                verdict = "inconclusive"
            verdicts.append(verdict)
            details.append(f"{detail}.")
    if not verdicts:
        return None
    worst = max(verdicts, key=["agrees", "inconclusive", "differs"].index)
    return Answer("Do the two VI implementations reach the same optimum?", *SHORT[worst], " ".join(details))


def _distance(comparison: Comparison) -> Answer | None:
    ran = {family: name for family, names in FAMILIES.items() for name in reversed(names) if name in comparison.fits}
    if not (ran and comparison.evidence):
        return None
    close = [family for family, name in ran.items() if comparison.verdicts[name] == "agrees"]
    far = all(comparison.verdicts[name] == "differs" for name in ran.values())
    if close:
        answer = f"{close[0].capitalize()} is close enough" if len(close) == 1 else "Both are close enough"
        answer += " for the chosen quantities" if comparison.quantities else ""
    else:
        answer = "Too far" if far else "Borderline"
    detail = in_words(f"{comparison.diagnostics(name)['kl']:.3f} nats for {family}" for family, name in ran.items())
    tone: Tone = "good" if len(close) == len(ran) else "bad" if far else "doubt"
    paired = any(set(names) <= comparison.fits.keys() for names in FAMILIES.values())
    question = f"How far is {'that' if paired else 'the VI'} optimum from the posterior?"
    return Answer(question, answer, tone, f"The KL divergence is {detail}.")
