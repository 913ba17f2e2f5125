"""What a report says of a model that averages shapes."""

from ppl_models.checks.words import describe_gap
from ppl_models.core import in_words, number
from ppl_models.models.averaged import shapes_of
from ppl_models.report import tables
from ppl_models.report.page import Answer, Block, Table, Tone
from ppl_models.results.sample import Sample
from ppl_models.results.verdicts import Verdicts
from ppl_models.running.review import Review

# The least Bayes factor for each word, after Kass and Raftery (1995).
STRENGTHS: dict[float, tuple[str, Tone]] = {
    20: ("Strong evidence", "good"),
    3: ("Some evidence", "doubt"),
    1 / 3: ("The data cannot tell", "doubt"),
    0: ("The data favour none", "bad"),
}
WORSE = ("No", "Cannot tell", "Yes")
TONES: dict[str, Tone] = {"No": "good", "Cannot tell": "doubt", "Yes": "bad"}


def any_response(fit: Sample) -> Answer | None:
    question, factor = "Is there any dose-response?", fit.bayes_factor
    if not fit.weights:
        return None
    if factor is None or not fit.trusted:
        return Answer(question, "Not checked", "plain", "That needs trusted fits of the shapes and of a flat line.")
    words, tone = next(said for least, said in STRENGTHS.items() if factor >= least)
    amount = "over a million" if factor > 1e6 else number(factor, digits=2)
    detail = f"The Bayes factor against a flat line is {amount}. The estimates take it that the dose has some effect."
    return Answer(question, words, tone, detail)


def weights(fit: Sample) -> list[Block]:
    if len(fit.weights) < 2 or not (shapes := shapes_of(fit.problem)):
        return []
    rows = []
    for name, weight in sorted(fit.weights.items(), key=lambda pair: -pair[1]):
        draws = fit.shapes[name].draws
        own = [f"{each} {tables.interval_of(draws[each])}" for each in shapes.shapes[name].parameters if each in draws]
        rows.append([name, "; ".join(own), f"{weight:.3f}"])
    source = "evidence" if fit.sampler or fit.diagnostics["elbo"] is None else "ELBO"
    caption = f"Each shape's weight, from its {source}, with the median and 95% interval of its own parameters."
    return [Table(["shape", "given that shape", "weight"], rows, caption, words=2)]


def engines_weights(comparison: Verdicts) -> Table | None:
    fits = {name: fit.weights for name, fit in comparison.fits.items() if len(fit.weights) > 1}
    if len(fits) < 2:
        return None
    rows = [[name, *(f"{weight:.3f}" for weight in each.values())] for name, each in fits.items()]
    caption = "Each engine's weights: a sampler's from the evidence, and an approximation's from its ELBO."
    return Table(["engine", *next(iter(fits.values()))], rows, caption)


def effect_of_weights(comparison: Verdicts, review: Review | None) -> dict[str, tuple[str, str]]:
    """For each approximation, whether its weights alone would have changed the yardstick's answer, and how."""
    if not (review and comparison.reference and len(review.fit.weights) > 1 and review.fit.sampler):
        return {}
    found, ours = {}, review.fit.calls
    for name, fit in comparison.fits.items():
        if fit.sampler or not fit.weights:
            continue
        theirs, agreement = review.with_weights(fit.weights, comparison.judge.tolerances)
        changed = [
            (call, theirs[subject]) for subject, call in ours.items() if theirs[subject].decision != call.decision
        ]
        if changed:
            unclear = any(call.too_close for call in changed[0])
            found[name] = "Cannot tell" if unclear else "Yes", f"it would be {changed[0][1].decision}"
        elif agreement.verdict == "agrees":
            found[name] = "No", f"no weight moves by more than {_largest_move(review.fit, fit):.3f}"
        else:
            said = "Yes" if agreement.verdict == "differs" else "Cannot tell"
            found[name] = said, describe_gap(agreement.culprits[0]) if agreement.culprits else str(agreement.message)
    return found


def _largest_move(ours: Sample, theirs: Sample) -> float:
    return max(abs(weight - theirs.weights[name]) for name, weight in ours.weights.items())


def weights_question(comparison: Verdicts, review: Review | None) -> Answer | None:
    if not (found := effect_of_weights(comparison, review)):
        return None
    worst = max((said for said, _ in found.values()), key=WORSE.index)
    each = in_words(f"{said.lower()} for {name} ({why})" for name, (said, why) in found.items())
    detail = f"With the draws of {comparison.reference} for each shape: {each}."
    return Answer("Would an approximation's weights have changed the answer?", worst, TONES[worst], detail)
