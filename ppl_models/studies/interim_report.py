"""What an interim look found: as probabilities, as a table, as JSON and as a page."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ppl_models.core import in_words, percent
from ppl_models.data.rows import Arrays
from ppl_models.files.results import Json
from ppl_models.fits import Fit
from ppl_models.models.regression import Regression
from ppl_models.report import answers, fit_page
from ppl_models.report.page import Answer, Answers, Block, Page, Section, Table
from ppl_models.studies.looks import DECISIONS
from ppl_models.studies.settings import Interim
from ppl_models.studies.stages import subjects_in
from ppl_models.studies.study import Study

MOST_CARDS = 3


@dataclass(repr=False)
class InterimStudy(Study[Regression]):
    """`fit` is of the data so far. `obstacle` says why every completion would be undecided, if it would."""

    kind = "interim"
    settings: Interim
    fit: Fit
    sums: Arrays
    obstacle: str | None

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each engine, subject (`of`) and decision, with its probability and Monte Carlo error."""
        rows, trials = [], self.settings.trials
        for engine, at in self.finished.items():
            for subject, shares in zip(self.fit.calls, self.sums["decisions"][at] / trials, strict=True):
                errors = np.sqrt(shares * (1 - shares) / trials)
                rows += [(engine, subject, *each) for each in zip(DECISIONS, shares, errors, strict=True)]
        return pd.DataFrame(rows, columns=["engine", "of", "decision", "probability", "error"])

    def _chances(self, at: int = 0) -> dict[str, dict[str, float]]:
        shares = (self.sums["decisions"][at] / self.settings.trials).tolist()
        return {name: dict(zip(DECISIONS, own, strict=True)) for name, own in zip(self.fit.calls, shares, strict=True)}

    @property
    def probabilities(self) -> dict[str, float] | dict[str, dict[str, float]]:
        """Of each final decision, by the first engine. With several candidates, each has its own."""
        chances = self._chances()
        return next(iter(chances.values())) if len(chances) == 1 else chances

    def as_json(self) -> Json:
        engines = {
            name: {"probabilities": self._chances(at), "untrusted": int(self.sums["untrusted"][at])}
            for name, at in self.finished.items()
        }
        found: Json = {"subjects": subjects_in(self.plan.problem), "n": self.settings.n, "obstacle": self.obstacle}
        return found | {"probabilities": self.probabilities, "engines": engines}

    def page(self) -> Page:
        problem, trials = self.plan.problem, self.settings.trials
        cards = [self._card(subject, chances) for subject, chances in list(self._chances().items())[:MOST_CARDS]]
        rows = [
            [subject, engine, *(f"{share:.1%}" for share in (*chances.values(), self.sums["untrusted"][at] / trials))]
            for engine, at in self.finished.items()
            for subject, chances in self._chances(at).items()
        ]
        caption = f"Shares of the completions. Their Monte Carlo error is at most {0.5 / trials**0.5:.1%}."
        blocks: list[Block | None] = [Answers(cards, large=True), *fit_page.notes(self.fit.notes)]
        blocks += [Answer(name, "failed", "bad", cause) for name, cause in self.failures.items()]
        blocks += [Table(["of", "engine", *DECISIONS, "untrusted"], rows, caption, words=2), self._method()]
        now = Section("If the trial ended now", [answers.decisions(self.fit, self.fit.decisions)])
        size = f"{subjects_in(problem):,} of {self.settings.n:,} subjects; {trials:,} completions"
        subtitle = f"{problem.model.equation}; {size}; seed {self.seed}"
        return Page(f"Interim look: {problem.outline.title}", subtitle, [Section("", blocks), now])

    def _card(self, subject: str, chances: dict[str, float]) -> Answer:
        question = "How likely is a go at the end?" if subject == "compound" else f"How likely is a go for {subject}?"
        if self.obstacle:
            return Answer(question, "Cannot tell", "doubt", self.obstacle)
        others = [f"{name} {percent(share)}" for name, share in chances.items() if share and name != "go"]
        detail = f"The other outcomes are {in_words(others)}." if others else "Every completion ended so."
        return Answer(question, percent(chances["go"]), "plain", detail)

    def _method(self) -> str | None:
        if self.obstacle:
            return None
        doses = in_words(f"{dose:g}" for dose in self.settings.doses) if self.settings.doses else None
        allotted = f"go in equal shares to the doses {doses}" if doses else "are allotted as those so far were"
        words = f"The remaining subjects {allotted}, and each completion's truth is a draw from the posterior so far."
        if followed := self.fit.review.followed:
            words += f" The model fails a check, so that is the posterior with {followed.keys}."
            words += " A call must hold in both models, or it is undecided."
        return words
