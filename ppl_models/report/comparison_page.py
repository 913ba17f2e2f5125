"""A comparison: in brief for a terminal or a notebook, and in full for the report."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from ppl_models.core.provenance import versions
from ppl_models.core.text import number
from ppl_models.report import answers, figures, fit_page, tables
from ppl_models.report.page import TONES, Answer, Answers, Block, Chart, Page, Section, Table
from ppl_models.report.words import explain, not_compared

if TYPE_CHECKING:
    from ppl_models.results.comparison import Comparison
    from ppl_models.results.fit import Fit


def _opening(comparison: Comparison, verdicts: Block) -> list[Section]:
    fit = comparison.leading
    first = [
        answers.decisions(fit, comparison.decisions) if fit else None,
        answers.honesty(comparison),
        *(fit_page.notes(fit) if fit else []),
    ]
    agreement: list[Block | None] = []
    if len(comparison.verdicts) > 1 or comparison.engines is not None:
        agreement = [verdicts, answers.engine_questions(comparison), *not_compared(comparison)]
    heading = "Would a fast approximation have said the same?" if comparison.engines else "Do the draws agree?"
    return [Section("", first), Section(heading, agreement)]


def brief(comparison: Comparison) -> Page:
    fit = comparison.leading
    verdicts = [
        Answer(name, verdict, TONES.get(verdict, "plain"), explain(comparison, name))
        for name, verdict in comparison.verdicts.items()
    ]
    sections = _opening(comparison, Answers(verdicts))
    return Page(*fit_page.heading(fit), [*sections, Section("Estimates", fit_page.estimates(fit) if fit else [])])


def full(comparison: Comparison) -> Page:
    fit, sections = comparison.leading, _opening(comparison, tables.verdicts(comparison))
    if fit:
        sections += [
            Section("What the analysis says", _findings(fit)),
            Section(
                "The engines side by side" if len(comparison.fits) > 1 else "The posterior", _engines(comparison, fit)
            ),
            Section("Was the computation right?", _computation(comparison)),
            Section("Do the data support the model?", _support(fit)),
            Section("Does the answer rest on the prior?", _priors(fit)),
            Section("How this was made", [_provenance(comparison, fit)]),
        ]
    return Page(*fit_page.heading(fit), sections)


def _findings(fit: Fit) -> list[Block | None]:
    problem, blocks = fit.review.problem, fit_page.estimates(fit, None)
    if not problem:
        return [*blocks]
    charts = [partial(figures.candidates, fit)] if problem.candidates else []
    return [*blocks, *map(Chart, charts + problem.charts(fit.values))]


def _engines(comparison: Comparison, fit: Fit) -> list[Block | None]:
    margins = ((name, fit.margin(name)) for name in comparison.quantities or fit.draws if fit.scales.get(name))
    varying = [name for name, margin in margins if margin.sd and margin.finite]
    sizes = {
        gap.quantity: gap.size
        for gap in sorted(
            (gap for each in comparison.agreements.values() for gap in each.gaps), key=lambda gap: gap.size
        )
    }
    worst = sorted(varying, key=lambda name: -sizes.get(name, 0))
    # A small model keeps its own order; of a large one, what differs most comes first.
    names = varying if len(varying) <= figures.MOST_PANELS else worst[: figures.MOST_PANELS]
    paired = [name for name in worst if name in fit.parameters]
    several = len(comparison.fits) > 1
    return [
        Chart(partial(figures.posteriors, comparison, names)) if names else None,
        Chart(partial(figures.gaps, comparison, names)) if sizes and names else None,
        Chart(partial(figures.pairs, comparison, paired)) if len(paired) > 1 else None,
        tables.side_by_side(comparison, names) if several else None,
        tables.tails_and_dependence(comparison),
        tables.worst_gaps(comparison) if len(varying) > figures.MOST_PANELS else None,
        tables.reweighting(comparison),
    ]


def _computation(comparison: Comparison) -> list[Block | None]:
    fits, evidence = comparison.fits, comparison.evidence
    samplers = [fit for fit in fits.values() if fit.sampler][:6]
    return [
        tables.diagnostics(comparison),
        " ".join(f"{name} is not trusted: {'; '.join(fit.doubts)}." for name, fit in fits.items() if fit.doubts),
        f"The log evidence is {evidence.log_evidence:,.3f} ± {evidence.error:.3f}, by bridge sampling."
        if evidence
        else None,
        Chart(partial(figures.chains, samplers)) if samplers else None,
        Chart(partial(figures.elbo, comparison))
        if any(fit.diagnostics["elbo"] is not None for fit in fits.values())
        else None,
    ]


def _support(fit: Fit) -> list[Block | None]:
    checks, loo = fit.review.predictive, fit.review.loo
    if not (checks and loo and fit.review.problem):
        return []
    rows = [[check.what, "failed" if check.failed else "passed", number(check.p_value, digits=2)] for check in checks]
    caption = "A p-value is how often data from the fitted model would stray as far from it as the real data do."
    shaky = (
        f" It is unreliable here: {loo.unreliable_rows:,} rows each sway the fit (Pareto k above 0.7)."
        if loo.unreliable_rows
        else ""
    )
    return [
        *map(Chart, fit.review.problem.check_charts(fit.values)),
        Table(["predictive check", "result", "p-value"], rows, caption, words=2, badge=1),
        f"Leave-one-out cross-validation (PSIS-LOO) gives an expected log predictive density of {loo.elpd:,.1f} ± "
        f"{loo.se:,.1f}, with {loo.effective_parameters:.1f} effective parameters.{shaky}",
    ]


def _priors(fit: Fit) -> list[Block | None]:
    problem, scaling = fit.review.problem, fit.review.power_scaling
    if not problem:
        return []
    blocks: list[Block | None] = [tables.priors(problem), Chart(problem.plot_prior)]
    if found := {words: each for words, each in fit.review.sensitivities.items() if each}:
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


def _provenance(comparison: Comparison, fit: Fit) -> Table:
    allowed = "mean {mean:g} sd; sd a factor of {sd:g}; interval ends {interval:g} sd"
    facts = {"tolerances": allowed.format(**dict(comparison.tolerances))}
    if fit.origin:
        facts["seed"] = str(fit.origin.seed)
    if fit.review.problem:
        facts["SHA-256 of the data used"] = fit.review.problem.data_hash()
    for name, each in comparison.fits.items():
        if each.origin and each.origin.raw.settings:
            facts[name] = ", ".join(f"{key} {value}" for key, value in each.origin.raw.settings.items())
    facts["versions"] = ", ".join(f"{name} {version}" for name, version in versions().items())
    return tables.of_frame(pd.DataFrame(facts.items(), columns=["setting", "value"]), words=2)
