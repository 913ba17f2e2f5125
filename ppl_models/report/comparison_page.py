"""A comparison: in brief for a terminal or a notebook, and in full for the report."""

from functools import partial

import pandas as pd

from ppl_models.checks.loo import Loo
from ppl_models.core import number
from ppl_models.core.provenance import versions
from ppl_models.report import answers, figures, fit_page, model_plots, shapes, tables
from ppl_models.report.charts import MOST_PANELS
from ppl_models.report.page import TONES, Answer, Answers, Block, Chart, Page, Section, Table
from ppl_models.report.words import not_compared
from ppl_models.results.sample import Sample
from ppl_models.results.verdicts import Verdicts
from ppl_models.running.review import Review


def _opening(comparison: Verdicts, review: Review | None, verdicts: Block) -> list[Section]:
    notes, calls = (review.notes, answers.decisions(review.fit, comparison.decisions)) if review else ([], None)
    response = shapes.any_response(review.fit) if review and comparison.reference else None
    first = [calls, response, answers.honesty(comparison, review), *fit_page.notes(notes)]
    agreement: list[Block | None] = []
    if len(comparison.verdicts) > 1 or comparison.engines is not None:
        agreement = [
            answers.cheapest(comparison),
            verdicts,
            answers.engine_questions(comparison),
            shapes.weights_question(comparison, review),
            *not_compared(comparison),
        ]
    heading = "Would a fast approximation have said the same?" if comparison.engines else "Do the draws agree?"
    return [Section("", first), Section(heading, agreement)]


def brief(comparison: Verdicts, review: Review | None) -> Page:
    """`review` is the yardstick's, unless every engine failed."""
    rows = tables.verdicts(comparison).rows
    verdicts = [Answer(name, verdict, TONES.get(verdict, "plain"), why) for name, verdict, why in rows]
    estimates = Section("Estimates", fit_page.estimates(review) if review else [])
    return Page(*fit_page.heading(review), [*_opening(comparison, review, Answers(verdicts)), estimates])


def full(comparison: Verdicts, review: Review | None) -> Page:
    sections = _opening(comparison, review, tables.verdicts(comparison))
    if review:
        side_by_side = "The engines side by side" if len(comparison.fits) > 1 else "The posterior"
        sections += [
            Section("What the analysis says", _findings(review)),
            Section(side_by_side, _engines(comparison, review.fit)),
            Section("Was the computation right?", _computation(comparison)),
            Section("Do the data support the model?", _support(review)),
            Section("Does the answer rest on the prior?", _priors(review)),
            Section("How this was made", [_provenance(comparison, review)]),
        ]
    return Page(*fit_page.heading(review), sections)


def _findings(review: Review) -> list[Block]:
    problem, blocks = review.problem, fit_page.estimates(review, None)
    if problem and problem.outline.candidates:
        blocks.append(Chart(partial(figures.candidates, review.fit)))
    return [*blocks, *model_plots.findings(problem, review.record)] if problem else blocks


def _engines(comparison: Verdicts, fit: Sample) -> list[Block | None]:
    compared = [
        name for name in comparison.judge.quantities or fit.draws if fit.draws.scales.get(name) not in (None, "weight")
    ]
    varying = [margin.name for margin in map(fit.draws.margin, compared) if margin.sd and margin.finite]
    sizes: dict[str, float] = {}
    for gap in (gap for agreement in comparison.agreements.values() for gap in agreement.gaps):
        sizes[gap.quantity] = max(gap.size, sizes.get(gap.quantity, 0))
    worst = sorted(varying, key=lambda name: -sizes.get(name, 0))
    # A small model keeps its own order; of a large one, what differs most comes first.
    names = varying if len(varying) <= MOST_PANELS else worst[:MOST_PANELS]
    paired = [name for name in worst if name in fit.draws.parameters]
    several = len(comparison.fits) > 1
    return [
        Chart(partial(figures.posteriors, comparison, names)) if names else None,
        Chart(partial(figures.gaps, comparison, names)) if sizes and names else None,
        Chart(partial(figures.pairs, comparison, paired)) if len(paired) > 1 else None,
        tables.side_by_side(comparison, names) if several else None,
        shapes.engines_weights(comparison),
        tables.tails_and_dependence(comparison),
        tables.worst_gaps(comparison) if len(varying) > MOST_PANELS else None,
        tables.reweighting(comparison),
    ]


def _computation(comparison: Verdicts) -> list[Block | None]:
    fits, evidence = comparison.fits, comparison.evidence
    samplers = [fit for fit in fits.values() if fit.sampler][:6]
    optimised = any(fit.diagnostics["elbo"] is not None for fit in fits.values())
    return [
        tables.diagnostics(comparison),
        " ".join(f"{name} is not trusted: {'; '.join(fit.doubts)}." for name, fit in fits.items() if fit.doubts),
        f"The log evidence is {evidence}, by bridge sampling." if evidence else None,
        Chart(partial(figures.chains, samplers)) if samplers else None,
        Chart(partial(figures.elbo, comparison)) if optimised else None,
    ]


def _support(review: Review) -> list[Block | None]:
    rows = [
        [each.what, "failed" if each.failed else "passed", number(each.p_value, digits=2)] for each in review.predictive
    ]
    caption = "A p-value is how often data from the fitted model would stray as far from it as the real data do."
    charts = model_plots.checks(review.problem, review.record.points) if review.problem and rows else []
    table = Table(["predictive check", "result", "p-value"], rows, caption, words=2, badges=[1])
    followed = review.follow_up()
    mended = tables.mended(review.fit, followed.fit, followed.keys) if followed and followed.fit else None
    scores = tables.performance({"leave-one-out": review.performance}) if review.performance else None
    return [*charts, table if rows else None, mended, _loo(review.loo) if review.loo else None, scores]


def _loo(loo: Loo) -> str:
    shaky = f" It is unreliable here: {loo.unreliable_rows:,} rows each sway the fit (Pareto k above 0.7)."
    shaky = shaky if loo.unreliable_rows else ""
    return (
        f"Leave-one-out cross-validation (PSIS-LOO) gives an expected log predictive density of {loo.elpd:,.1f} ± "
        f"{loo.se:,.1f}, with {loo.effective_parameters:.1f} effective parameters.{shaky}"
    )


def _priors(review: Review) -> list[Block | None]:
    problem, scaling = review.problem, review.power_scaling
    if not problem:
        return []
    blocks: list[Block | None] = [tables.priors(problem.priors), Chart(partial(model_plots.prior, problem))]
    if found := {words: each for words, each in review.sensitivities.items() if each}:
        medians = {"as analysed": next(iter(found.values())).moves["stated"]}
        medians |= {words: each.moves["default"] for words, each in found.items()}
        moves = {"largest move, in sds": pd.DataFrame([each.moves["move"] for each in found.values()]).max()}
        caption = "Each parameter's median with other priors. A move above 1.5 raises a note."
        blocks.append(tables.of_frame(pd.DataFrame(medians | moves).rename_axis("parameter").reset_index(), caption))
    if scaling is not None:
        caption = (
            "Power-scaling sensitivity to the prior and to the likelihood. Any informative prior scores above the "
            "usual threshold of 0.05, so this table raises no note."
        )
        blocks.append(tables.of_frame(scaling.reset_index(), caption))
    return blocks


def _provenance(comparison: Verdicts, review: Review) -> Table:
    allowed = "mean {mean:g} sd; sd a factor of {sd:g}; interval ends {interval:g} sd"
    facts = {"tolerances": allowed.format(**dict(comparison.judge.tolerances))}
    if review.fit.origin:
        facts["seed"] = str(review.fit.origin.seed)
    if review.problem:
        facts["SHA-256 of the data used"] = review.problem.table.digest()
    for name, each in comparison.fits.items():
        if each.origin and each.origin.record.settings:
            facts[name] = ", ".join(f"{key} {value}" for key, value in each.origin.record.settings.items())
    facts["versions"] = ", ".join(f"{name} {version}" for name, version in versions().items())
    return tables.of_frame(pd.DataFrame(facts.items(), columns=["setting", "value"]), words=2)
