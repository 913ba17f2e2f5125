"""The questions on a report's first screen, each with its answer."""

from collections.abc import Mapping

import numpy as np

from ppl_models.checks.words import describe_difference
from ppl_models.core import in_words, listed, number
from ppl_models.decision import Call, Decision
from ppl_models.engines import NUTS, yardsticks_for
from ppl_models.engines.engine import Engine
from ppl_models.report.page import TONES, Answer, Answers, Block, Table, Tone
from ppl_models.results.sample import Sample
from ppl_models.results.verdicts import Verdicts
from ppl_models.running.review import Review

MOST_CARDS = 3
SAME_ELBO = 0.1  # nats
TELLING = ("differs", "agrees", "inconclusive")  # a third sampler with few draws takes nothing from two that agree
WORSE = ("agrees", "inconclusive", "differs")
SHORT = {"agrees": "Yes", "differs": "No", "inconclusive": "Cannot tell"}


def rule_in_words(rule: Decision) -> str:
    return f"The rule is go if {rule.go}" + (f", and stop if {rule.stop}." if rule.stop else ".")


def decisions(fit: Sample, calls: Mapping[str, Call]) -> Block | None:
    if not (calls and fit.origin and fit.origin.rule):
        return None
    rule = fit.origin.rule
    rules = rule_in_words(rule)
    threshold = rule.conditions()[0].bound

    def value(call: Call) -> str:
        return number(call.value, None if call.value is None else 10 * abs(call.value - threshold))

    def interval(subject: str) -> str:
        figures = fit.figures.get(f"p[{subject}]")
        return f"{number(figures['lower'])} to {number(figures['upper'])}" if figures else "–"

    if len(calls) > MOST_CARDS:
        ranked = sorted(calls, key=lambda subject: -fit.figures[f"p[{subject}]"]["mean"])
        rows = []
        for rank, subject in enumerate(ranked, 1):
            call = calls[subject]
            rows.append([f"{rank}. {subject}", call.decision, call.reason or "", value(call), interval(subject)])
        header = ["candidate", "decision", "", calls[ranked[0]].statistic, "95% interval of p"]
        return Table(header, rows, f"Ranked by the mean probability of success. {rules}", words=3, badges=[1])
    cards = []
    for subject, call in calls.items():
        spread = f", and the 95% interval of p is {interval(subject)}" if f"p[{subject}]" in fit.figures else ""
        found = "" if call.value is None else f"{call.statistic} is {value(call)}{spread}."
        detail = " ".join(filter(None, [call.reason, "" if call.statistic in (call.reason or "") else found, rules]))
        title = "Decision" if subject == "compound" else subject
        cards.append(Answer(title, call.decision, TONES[call.decision], detail))
    return Answers(cards, large=True)


def computation(comparison: Verdicts) -> Answer:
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
    first = fit.origin and comparison.fits.get(yardsticks_for(fit.origin.outline.backends)[0].name)
    if first and not (first.trusted or comparison.handed_in):
        detail += f" It is the yardstick because {first.engine} cannot be trusted: {'; '.join(first.doubts)}."
    return Answer(question, "Yes", "good", detail)


def _confirming(comparison: Verdicts) -> list[str]:
    """The trusted samplers that agree with the yardstick on all of their parameters, from draws of their own."""

    def confirms(fit: Sample, yardstick: Sample) -> bool:
        if not (fit.is_witness and set(fit.draws.declared or ()) <= set(yardstick.draws)):
            return False
        shared = [name for name in yardstick.draws.parameters if name in fit.draws]
        return not all(np.array_equal(fit.draws[name], yardstick.draws[name]) for name in shared)

    if comparison.judge.quantities or not (yardstick := comparison.leading):
        return []
    agreeing = [name for name, verdict in comparison.verdicts.items() if verdict == "agrees"]
    return [name for name in agreeing if confirms(comparison.fits[name], yardstick)]


def _unconfirmed(comparison: Verdicts, fit: Sample) -> str | None:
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


def support(review: Review, trusted: bool) -> Answer:
    question, kinds = "Do the data support the model?", {note.kind for note in review.notes}
    if not (trusted and review.predictive):
        need = "outcomes with a variance" if review.problem else "five or more observations, and no factor or potential"
        return Answer(question, "Not checked", "plain", f"The check needs a trusted fit with {need}.")
    if "misfit" in kinds:
        return Answer(question, "No", "bad", "A predictive check fails. See the note below.")
    if not review.problem:
        return Answer(question, "No misfit found", "plain", "The checks are general ones, and know no predictor.")
    if limits := sorted(kinds - {"prior-sensitive", "rows-dropped", "not-checked"}):
        return Answer(question, "In part", "doubt", f"No predictive check fails, but see the note: {in_words(limits)}.")
    return Answer(question, "Yes", "good", "No check of the mean, of the scatter or of single rows fails.")


def prior(review: Review, trusted: bool) -> Answer:
    question, fit = f"Does the {'decision' if review.fit.calls else 'answer'} rest on the prior?", review.fit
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


def honesty(comparison: Verdicts, review: Review | None) -> Answers:
    items = [computation(comparison)]
    if review and review.fit.origin:
        trusted = bool(comparison.reference) and review.fit.trusted and not comparison.dissenters
        items += [support(review, trusted), prior(review, trusted)] if review.problem else [support(review, trusted)]
    return Answers(items)


def cheapest(comparison: Verdicts) -> Answer | None:
    question, fits, name = "Which is the cheapest engine that agrees?", comparison.fits, comparison.cheapest
    if comparison.engines is None or len(comparison.verdicts) < 2:
        return None
    if not comparison.reference:
        return Answer(question, "Cannot tell", "doubt", "There is no yardstick.")
    undecided = [each for each, verdict in comparison.verdicts.items() if verdict == "inconclusive"]
    still_open = f" The verdict on {in_words(undecided)} is open." if undecided else ""
    if name is None:
        detail = f"No engine was shown to agree with {comparison.reference}.{still_open}"
        return Answer(question, "None", "doubt" if undecided else "bad", detail)
    yardstick = fits[comparison.reference].seconds
    against = "" if yardstick is None else f", against {number(yardstick, digits=2)} s for {comparison.reference}"
    detail = f"It took {number(fits[name].seconds, digits=2)} s{against}."
    approximations = [comparison.verdicts[each] for each, fit in fits.items() if not fit.sampler]
    if approximations and "agrees" not in approximations:
        return Answer(question, name, "doubt", f"No approximation agrees. {detail}{still_open}")
    return Answer(question, name, "good", detail + still_open)


def engine_questions(comparison: Verdicts) -> Answers | None:
    """Three things that are easily confused: a fault in a sampler, in an optimiser, and the family's limits."""
    if comparison.engines is None:  # sets of draws may have any names
        return None
    items = [each for each in (_samplers(comparison), _optimisers(comparison), _distance(comparison)) if each]
    return Answers(items) if items else None


def _samplers(comparison: Verdicts) -> Answer | None:
    question, fits = "Do the two samplers agree?", comparison.fits
    origin = next((fit.origin for fit in fits.values() if fit.origin), None)
    ran = [engine for engine in yardsticks_for(origin.outline.backends) if engine.name in fits] if origin else []
    if not origin or len(ran) < 2:
        return None
    trusted = [engine for engine in ran if fits[engine.name].trusted]
    if len(trusted) < 2:
        failing = [engine.name for engine in ran if engine not in trusted]
        return Answer(question, "Cannot tell", "doubt", f"{in_words(failing)} cannot be trusted.")
    trusted.sort(key=lambda engine: engine.name != comparison.yardstick)
    pairs = {engine: comparison.between(engine.name, trusted[0].name) for engine in trusted[1:]}
    second, between = min(pairs.items(), key=lambda pair: TELLING.index(pair[1].verdict))
    both = f"{trusted[0].name} and {second.name} ran on"
    if between.verdict == "differs":
        detail = describe_difference(between)
    elif "pyro" in origin.outline.backends and NUTS in (trusted[0], second):
        shapes = ", the shapes' formulas" if fits[second.name].weights else ""
        detail = f"{both} separate declarations of the model, which share its data{shapes} and its priors' values."
    else:
        detail = f"{both} one declaration of the model."
    if (made := fits[second.name].origin) and "shaped_on_draws" in made.record.settings:
        detail += f" The jumps of {second.name} were shaped on the other's draws, so it is a weaker check."
    return Answer(question, SHORT[between.verdict], TONES[between.verdict], detail)


def _by_family(comparison: Verdicts) -> dict[str, list[Engine]]:
    """The engines that fitted each family of approximations."""
    found: dict[str, list[Engine]] = {}
    for fit in comparison.fits.values():
        if fit.origin and (engine := fit.origin.engine) and engine.family and fit.diagnostics["elbo"] is not None:
            found.setdefault(f"the guide {engine.name}" if engine.own else engine.family, []).append(engine)
    return found


def _optimisers(comparison: Verdicts) -> Answer | None:
    question, verdicts, details = "Do the two VI implementations reach the same optimum?", [], []
    for family, (ours, *others) in _by_family(comparison).items():
        for theirs in others:
            verdict = comparison.between(theirs.name, ours.name).verdict
            figures = {each.name: comparison.fits[each.name].diagnostics for each in (ours, theirs)}
            apart = abs(figures[ours.name]["elbo"] - figures[theirs.name]["elbo"])
            found = "inconclusive" if verdict == "inconclusive" else f"{str(theirs.backend).capitalize()} {verdict}"
            detail = f"{family.capitalize()}: {found}, ELBOs {apart:.3f} apart"
            if unfinished := [name for name, each in figures.items() if not each["converged"]]:
                detail += f", and {in_words(unfinished)} did not converge"
            if verdict == "agrees" and (unfinished or not apart <= SAME_ELBO):
                verdict = "inconclusive"
            verdicts.append(verdict)
            details.append(f"{detail}.")
    if not verdicts:
        return None
    worst = max(verdicts, key=WORSE.index)
    return Answer(question, SHORT[worst], TONES[worst], " ".join(details))


def _distance(comparison: Verdicts) -> Answer | None:
    families = _by_family(comparison)
    ran = {family: engines[0].name for family, engines in families.items()}
    if not (ran and comparison.evidence):
        return None
    close = [family for family, name in ran.items() if comparison.verdicts[name] == "agrees"]
    far = all(comparison.verdicts[name] == "differs" for name in ran.values())
    if close:
        which = "Both" if len(close) == len(ran) == 2 else in_words(close)
        which = which[0].upper() + which[1:]
        answer = f"{which} {'is' if len(close) == 1 else 'are'} close enough"
        answer += " for the chosen quantities" if comparison.judge.quantities else ""
    else:
        answer = "Too far" if far else "Borderline"
    detail = in_words(f"{comparison.diagnostics(name)['kl']:.3f} nats for {family}" for family, name in ran.items())
    tone: Tone = "good" if len(close) == len(ran) else "bad" if far else "doubt"
    paired = any(len(engines) > 1 for engines in families.values())
    question = f"How far is {'that' if paired else 'the VI'} optimum from the posterior?"
    return Answer(question, answer, tone, f"The KL divergence is {detail}.")
