"""One fit as it prints, and a model's priors before any fit."""

from collections.abc import Iterable
from functools import partial

from ppl_models.core import Note
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.notes import remarks as dose_remarks
from ppl_models.models.regression import Regression
from ppl_models.report import answers, model_plots, shapes, tables
from ppl_models.report.page import Answer, Block, Chart, Page, Section
from ppl_models.running.review import Review

MOST_ROWS = 60


def heading(review: Review | None) -> tuple[str, str]:
    if not (review and (origin := review.fit.origin)):
        return "Agreement of draws", ""
    count = len(origin.outline.parameters)
    size = f"{count:,} parameter{'s' * (count > 1)}"
    if review.problem:
        model = review.problem.model.resolved(review.problem.priors)
        size = f"{model.equation}; {review.problem.observed.length:,} rows"
    return origin.outline.title, f"{size}; seed {origin.seed}"


def notes(found: Iterable[Note]) -> list[Block]:
    return [Answer("Note", note.kind, "doubt", note.message) for note in found]


def estimates(review: Review, most: int | None = MOST_ROWS) -> list[Block]:
    problem, remarks = review.problem, []
    if problem and isinstance(problem.mean, Curve):
        remarks = dose_remarks(problem.mean, problem.observed, problem.table, review.fit.draws)
    return [tables.summary(review.fit, review.baseline, most), " ".join(remarks), *shapes.weights(review.fit)]


def of_priors(problem: Regression) -> Page:
    blocks = tables.priors(problem.priors), Chart(partial(model_plots.prior, problem))
    return Page(f"Priors of the {problem.outline.title}", problem.model.equation, [Section("", blocks)])


def page(review: Review) -> Page:
    fit = review.fit
    if not fit.trusted:
        trust = Answer(fit.engine, "not trusted", "bad", "; ".join(fit.doubts))
    elif fit.sampler:
        trust = Answer(fit.engine, "trusted", "good")
    else:
        trust = Answer(fit.engine, "trusted", "plain", "It is an approximation: only `compare` can say that it agrees.")
    blocks = [answers.decisions(fit, fit.decisions), shapes.any_response(fit), trust]
    blocks += [*notes(review.notes_so_far()), *estimates(review)]
    return Page(*heading(review), [Section("", blocks)])
