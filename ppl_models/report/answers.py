"""The questions on a report's first screen, each with its answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ppl_models.core.errors import listed
from ppl_models.core.text import in_words, number
from ppl_models.decision import Call
from ppl_models.engines import YARDSTICKS
from ppl_models.report.page import TONES, Answer, Answers, Block, Table, Tone
from ppl_models.report.words import describe_difference

if TYPE_CHECKING:
    from ppl_models.results.comparison import Comparison
    from ppl_models.results.fit import Fit

MOST_CARDS = 3
FAMILIES = {"full-rank": ("torch-vi", "pyro-svi"), "mean-field": ("torch-vi:mean-field", "pyro-svi:mean-field")}
SHORT: dict[str, tuple[str, Tone]] = {
    "agrees": ("Yes", "good"),
    "differs": ("No", "bad"),
    "inconclusive": ("Cannot tell", "doubt"),
}


def decisions(fit: Fit, calls: Mapping[str, Call]) -> Block | None:
    if not (calls and fit.origin and fit.origin.rule):
        return None
    rule = fit.origin.rule
    rules = f"The rule is go if {rule.go}" + (f", and stop if {rule.stop}." if rule.stop else ".")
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
    if not fit.trusted:
        return Answer(question, "No", "bad", f"{fit.engine} cannot be trusted: {'; '.join(fit.doubts)}.")
    confirmed = [
        name
        for name, verdict in comparison.verdicts.items()
        if verdict == "agrees" and comparison.fits[name].sampler and comparison.fits[name].trusted
    ]
    detail = f"{fit.engine} passed its diagnostics" + (f", and {listed(confirmed)} confirms it." if confirmed else ".")
    first = comparison.fits.get(YARDSTICKS[0])
    if first and first.origin and not first.trusted:
        detail += f" It is the yardstick because {first.engine} cannot be trusted: {'; '.join(first.doubts)}."
    return Answer(question, "Yes", "good", detail)


def support(fit: Fit, trusted: bool) -> Answer:
    question, kinds = "Do the data support the model?", {note.kind for note in fit.notes}
    if not (trusted and fit.review.predictive):
        return Answer(question, "Not checked", "plain", "The check needs a trusted fit.")
    if "misfit" in kinds:
        return Answer(question, "No", "bad", "A predictive check fails. See the note below.")
    if limits := sorted(kinds - {"prior-sensitive", "rows-dropped", "not-checked"}):
        return Answer(question, "In part", "doubt", f"No predictive check fails, but see the note: {in_words(limits)}.")
    return Answer(question, "Yes", "good", "Data simulated from the fit look like the real data.")


def prior(fit: Fit, trusted: bool) -> Answer:
    question, review = f"Does the {'decision' if fit.calls else 'answer'} rest on the prior?", fit.review
    if trusted and not review.with_default_priors:
        if weak := sorted({note.kind for note in fit.notes} & {"separation", "unidentified", "collinear"}):
            return Answer(
                question,
                "It may",
                "doubt",
                f"The priors are the defaults, and the data leave them room: {in_words(weak)}.",
            )
        return Answer(question, "Default priors", "plain", "You stated none, so there is no other set to try.")
    if not (trusted and review.sensitivity):
        return Answer(question, "Not checked", "plain", "The check needs a trusted fit with each set of priors.")
    if review.sensitivity.changed or (review.sensitivity.notes() and not fit.calls):
        return Answer(question, "Yes", "bad", "It changes in a refit with the default priors. See the note below.")
    if review.sensitivity.notes():
        return Answer(
            question, "The estimates do", "doubt", "With the default priors the decision holds, but a parameter moves."
        )
    return Answer(question, "No", "good", "A refit with the default priors says much the same.")


def honesty(comparison: Comparison) -> Answers:
    fit, items = comparison.leading, [computation(comparison)]
    if fit and fit.review.problem:
        trusted = bool(comparison.reference) and fit.trusted
        items += [support(fit, trusted), prior(fit, trusted)]
    return Answers(items)


def engine_questions(comparison: Comparison) -> Answers | None:
    """Three things that are easily confused: a fault in a sampler, in an optimiser, and the family's limits."""
    fits, items = comparison.fits, []
    if all(name in fits for name in YARDSTICKS):
        failing = [name for name in YARDSTICKS if not fits[name].trusted]
        between = comparison.between(*reversed(YARDSTICKS))
        if failing:
            items.append(
                Answer("Do the two samplers agree?", "Cannot tell", "doubt", f"{in_words(failing)} cannot be trusted.")
            )
        else:
            detail = (
                describe_difference(between)
                if between.verdict == "differs"
                else "Each ran on its own declaration of the model."
            )
            items.append(Answer("Do the two samplers agree?", *SHORT[between.verdict], detail))
    pairs = {family: names for family, names in FAMILIES.items() if all(name in fits for name in names)}
    if pairs:
        verdicts = {family: comparison.between(theirs, ours).verdict for family, (ours, theirs) in pairs.items()}
        elbos = {
            family: abs(fits[a].diagnostics["elbo"] - fits[b].diagnostics["elbo"]) for family, (a, b) in pairs.items()
        }
        worst = max(verdicts.values(), key=["agrees", "inconclusive", "differs"].index)
        detail = " ".join(
            f"{family.capitalize()}: Pyro {verdicts[family]}, ELBOs {elbos[family]:.3f} apart." for family in pairs
        )
        items.append(
            Answer(
                "Do the two VI implementations reach the same optimum?",
                *SHORT[worst],
                detail.replace("Pyro inconclusive", "inconclusive"),
            )
        )
    ran = {
        family: name
        for family, names in FAMILIES.items()
        for name in reversed(names)
        if name in fits and fits[name].origin
    }
    if ran and comparison.evidence:
        close = [family for family, name in ran.items() if comparison.verdicts[name] == "agrees"]
        far = all(comparison.verdicts[name] == "differs" for name in ran.values())
        answer = (
            f"{in_words(close).capitalize()} is close enough"
            if len(close) == 1
            else "Both are close enough"
            if close
            else "Too far"
            if far
            else "Borderline"
        )
        detail = in_words(f"{comparison.diagnostics(name)['kl']:.3f} nats for {family}" for family, name in ran.items())
        tone: Tone = "good" if len(close) == len(ran) else "bad" if far else "doubt"
        items.append(
            Answer(
                f"How far is {'that' if pairs else 'the VI'} optimum from the posterior?",
                answer,
                tone,
                f"The KL divergence is {detail}.",
            )
        )
    return Answers(items) if items else None
