"""One fit, as it prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ppl_models.models.regression import Regression
from ppl_models.report import answers, tables
from ppl_models.report.page import Answer, Block, Page, Section

if TYPE_CHECKING:
    from ppl_models.results.fit import Fit

MOST_ROWS = 60


def heading(fit: Fit | None) -> tuple[str, str]:
    if not (fit and fit.origin):
        return "Agreement of draws", ""
    problem, seed = fit.origin.problem, f"seed {fit.origin.seed}"
    if isinstance(problem, Regression):
        return problem.title, f"{problem.model.formula}; {len(problem.table.index):,} rows; {seed}"
    count = len(problem.parameters)
    return problem.title, f"{count:,} parameter{'s' * (count > 1)}; {seed}"


def notes(fit: Fit) -> list[Block]:
    return [Answer("Note", note.kind, "doubt", note.message) for note in fit.notes]


def estimates(fit: Fit, most: int | None = MOST_ROWS) -> list[Block]:
    return [tables.summary(fit, most), " ".join(fit.review.problem.remarks(fit.draws)) if fit.review.problem else ""]


def page(fit: Fit) -> Page:
    if not fit.trusted:
        trust = Answer(fit.engine, "not trusted", "bad", "; ".join(fit.doubts))
    elif fit.sampler:
        trust = Answer(fit.engine, "trusted", "good")
    else:
        trust = Answer(fit.engine, "trusted", "plain", "It is an approximation: only `compare` can say that it agrees.")
    return Page(
        *heading(fit), [Section("", [answers.decisions(fit, fit.decisions), trust, *notes(fit), *estimates(fit)])]
    )
