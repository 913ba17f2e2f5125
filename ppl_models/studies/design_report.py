"""What a design study found in each scenario: as a table, as JSON and as a page."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from ppl_models.core import Z95, in_words, number, percent
from ppl_models.data.rows import Arrays
from ppl_models.families.family import IDENTITY, LOGIT
from ppl_models.files import stored_fits
from ppl_models.files.results import Json
from ppl_models.fits import Fit
from ppl_models.models.regression import Regression
from ppl_models.models.settings import RegressionModel
from ppl_models.report import answers, fit_page
from ppl_models.report.charts import FAR_APART, INK, Figure, legend, panels, short
from ppl_models.report.page import Answer, Block, Chart, Page, Section, Table
from ppl_models.studies.looks import DECISIONS
from ppl_models.studies.scenarios import Scenario
from ppl_models.studies.study import Study

DECISION_MEASURES = (*DECISIONS, "differs", "clearly differs")
RATES = ("false go rate", "power")
EARLY, SIZE = ("stops with go", "stops with no-go"), "expected size"
QUANTITY_MEASURES = ("bias", "width", "coverage")
MOST_SCENARIOS, MOST_CHARTED = 40, 4
AMOUNTS = ("bias", "width")  # every other measure is a share


@dataclass(repr=False)
class DesignStudy(Study[Regression]):
    """`table` has a row for each scenario, engine, subject or quantity (`of`) and measure."""

    kind = "design"
    scenarios: list[Scenario]
    sums: list[Arrays]
    has_table: bool
    source: Fit | None  # whose posterior is the truth

    def write_beside(self, draft: Path) -> None:
        if self.source:
            stored_fits.write({self.source.engine: self.source}, {}, draft / str(dict(self.settings)["truth"]))

    def stated(self, problem: Regression) -> tuple[RegressionModel, Callable[[], pd.DataFrame | None]]:
        """Its default priors are not written out, since each trial has its own."""
        model = problem.model.resolved(problem.priors)

        def design() -> pd.DataFrame | None:
            return problem.table.as_given().drop(columns=model.outcome_keys.yielded) if self.has_table else None

        return model.replace(priors=problem.model.priors), design

    @property
    def reference(self) -> str:
        return self.plan.names[0]

    @property
    def subjects(self) -> list[str]:
        return list(self.plan.rule.subjects(self.plan.problem.outline)) if self.plan.rule else []

    @property
    def assurance(self) -> list[str]:
        """The parameters whose true values were drawn from a prior."""
        return list(dict.fromkeys(name for each in self.scenarios for name in each.truth.drawn))

    def _totals(self, scenario: Scenario, sums: Arrays) -> Iterator[tuple[tuple[str, str], float, float, int]]:
        """For each thing measured of one engine: its sum, that of its squares, and the trials that they are over."""
        counts, errors, squares = (sums[key].ravel() for key in ("decisions", "errors", "squares"))
        trials, sizes = itertools.repeat(self.settings.trials), np.array(scenario.sizes)
        yield ("fit", "untrusted"), float(sums["untrusted"]), float(sums["untrusted"]), self.settings.trials
        yield from zip(itertools.product(self.subjects, DECISION_MEASURES), counts, counts, trials, strict=False)
        for what, (goes, among) in zip(
            itertools.product(self.subjects, RATES), sums["by merit"].reshape(-1, 2), strict=True
        ):
            yield from [(what, goes, goes, among)] if among else []
        if self.plan.looks:
            looks, early = [f"look {at}" for at in range(1, len(sizes))], sums["early"].ravel()
            yield from zip(itertools.product(looks, EARLY), early, early, trials, strict=False)
            yield ("trial", SIZE), sums["ended"] @ sizes, sums["ended"] @ sizes**2, self.settings.trials
        yield from zip(itertools.product(scenario.quantities, QUANTITY_MEASURES), errors, squares, trials, strict=False)

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = []
        for place, (scenario, sums) in enumerate(zip(self.scenarios, self.sums, strict=True), 1):
            for engine, at in self.finished.items():
                labels, own = (
                    {"scenario": place, **scenario.labels, "engine": engine},
                    {key: sums[key][at] for key in sums},
                )
                for (of, measure), total, squares, trials in self._totals(scenario, own):
                    mean = float(total) / trials
                    error = math.sqrt(max(float(squares) / trials - mean * mean, 0) / trials)
                    rows.append(labels | {"of": of, "measure": measure, "value": mean, "error": error})
        return pd.DataFrame(rows)

    def page(self) -> Page:
        return _page(self)

    def as_json(self) -> Json:
        by_engine = self.table.groupby("engine", sort=False)
        engines = {name: {"results": rows.drop(columns="engine").to_dict("records")} for name, rows in by_engine}
        scenarios = [each.labels | {"true_means": each.means} for each in self.scenarios]
        found: Json = {"scenarios": scenarios, "reference": self.reference, "drawn_from_prior": self.assurance}
        return found | {"engines": engines | {name: {"results": []} for name in self.failures}}


def _page(study: DesignStudy) -> Page:
    problem, table = study.plan.problem, study.table
    rule, drawn = answers.rule_in_words(study.plan.rule) if study.plan.rule else None, None
    if study.assurance and study.subjects:
        source = "the posterior" if study.source else "a prior"
        drawn = f"The true {in_words(study.assurance)} came from {source} in each trial, so P(go) is an assurance."
    of_subjects = table["measure"].isin([*DECISION_MEASURES, *RATES])
    charted = study.subjects[:MOST_CHARTED]
    decisions: list[Block | None] = [Chart(partial(_chart, study, name, ["go", "differs"])) for name in charted]
    if study.subjects:
        caption = (
            f"Shares of trials. 'differs' is a decision other than that of {study.reference} on the same data; 'clearly"
            " differs' leaves out trials in which either statistic was within Monte Carlo error of its threshold. The"
            " false go rate is among the trials whose truth, if known, would not be a go, and power is among the rest."
        )
        decisions.append(_wide(study, table[of_subjects], caption))
    of_quantities = table["measure"].isin([*AMOUNTS, "coverage"])
    worst = table[table["measure"] == "coverage"].groupby("of")["value"].min().nsmallest(MOST_CHARTED).index
    estimates: list[Block | None] = [Chart(partial(_chart, study, name, [*AMOUNTS, "coverage"])) for name in worst]
    caption = "The posterior median's bias, and the mean width and the coverage of the 95% interval."
    estimates.append(_wide(study, table[of_quantities], caption) if of_quantities.any() else None)
    notes = fit_page.notes(dict.fromkeys(note for each in study.scenarios for note in each.truth.notes))
    sections = [
        Section("", [_headline(study, engine) for engine in study.plan.names]),
        Section("What was simulated", [rule, _simulated(study), drawn, *notes, *_doubts(study.source)]),
        Section("Decisions", decisions),
        Section("Interim looks", _looks(study) if study.plan.looks else []),
        Section("Estimates", estimates),
        Section("Priors of the analysis", [_priors(study)]),
    ]
    size = f"{study.settings.trials:,} trials in each of {len(study.scenarios)} scenario(s)"
    subtitle = f"{problem.model.equation}; {size}; seed {study.seed}"
    return Page(f"Design: {problem.outline.title}", subtitle, sections)


def _doubts(source: Fit | None) -> list[Block]:
    """Of the fit that is the truth."""
    if not source:
        return []
    found = [f"Its computation cannot be trusted: {'; '.join(source.doubts)}."] if source.doubts else []
    found += [f"Its model fails a check. {check.cause}" for check in source.review.predictive if check.cause][:1]
    return [Answer("The fit that is the truth", "doubtful", "bad", " ".join(found))] if found else []


def _looks(study: DesignStudy) -> list[Block | None]:
    stated = []
    for at, look in enumerate(study.plan.looks, 1):
        go = [look.go, look.success and f"the chance of a final go is at least {look.success:g}"]
        stop = [look.stop, look.futility and f"the chance of a final go is below {look.futility:g}"]
        after = percent(look.n) if look.n < 1 else f"{look.n:,.0f}"
        stated.append([f"look {at}", after, *(", or ".join(str(x) for x in each if x) or "–" for each in (go, stop))])
    rows = study.table[study.table["measure"].isin([*EARLY, SIZE]) & (study.table["scenario"] <= MOST_SCENARIOS)]
    header = [
        f"{of}: {what.removeprefix('stops with ')}" for of, what in rows[["of", "measure"]].drop_duplicates().values
    ]
    body = [
        [
            _label(study, scenario),
            engine,
            *(f"{value:.1%}" for value in own["value"][:-1]),
            f"{own['value'].iloc[-1]:,.1f}",
        ]
        for (scenario, engine), own in rows.groupby(["scenario", "engine"], sort=False)
    ]
    caption = "The share of trials that end at each look, and the mean number of subjects."
    return [
        Table(["look", "after subjects", "go if", "no-go if"], stated, words=4),
        Table(["scenario", "engine", *header[:-1], SIZE], body, caption, words=2),
    ]


def _simulated(study: DesignStudy) -> Table:
    """A truth is easily given on the wrong scale, so it is shown on the outcome's too."""
    family, rows = study.plan.problem.family, []
    link, shown = family.link, percent if family.link is LOGIT else number
    for at, scenario in enumerate(study.scenarios[:MOST_SCENARIOS], 1):
        means = [f"{name}: {shown(mean)}" for name, mean in scenario.means.items()]
        rows.append([_label(study, at), _size(scenario.analysis), str(scenario.truth), "; ".join(means[:12])])
    meaning = f"true {link.mean_is}"
    caption = (
        f"The {meaning} of {family.outcome.mean_name} is averaged over the subjects, and over any truth that is drawn."
    )
    caption += "" if link is IDENTITY else f" The parameters are on the {link.name} scale."
    return Table(["scenario", "size", "truth", meaning], rows, caption, words=4)


def _size(problem: Regression) -> str:
    return f"{problem.rows['subjects'].sum():,.0f} {'arms' if problem.family.outcome.has_errors else 'subjects'}"


def _priors(study: DesignStudy) -> Table:
    priors = study.plan.problem.priors
    defaults = study.stated(study.plan.problem)[0].default_descriptions()
    rows = [[name, "stated", f"{prior:.6g}"] for name, prior in priors.stated.items()]
    rows += [[name, "default", words] for name, words in defaults.items() if name not in priors.stated]
    caption = "Each simulated trial gets its own default priors, as its real analysis would."
    return Table(["parameter", "source", "prior"], rows, caption if priors.default_texts() else "", words=3)


def _label(study: DesignStudy, scenario: int) -> str:
    """What sets a scenario apart from the others."""
    words = []
    for key, value in study.scenarios[scenario - 1].labels.items():
        if any(each.labels[key] != value for each in study.scenarios):
            words.append(f"{key.removeprefix('true ')} {format(value, 'g') if isinstance(value, float) else value}")
    return ", ".join(words) or "as given"


def _headline(study: DesignStudy, engine: str) -> Answer:
    if engine in study.failures:
        return Answer(engine, "failed", "bad", study.failures[engine])
    rows = study.table[study.table["engine"] == engine]
    share = rows.loc[rows["measure"] == "untrusted", "value"].mean()
    untrusted = f"Untrusted fits, which are all counted: {percent(share)}."
    if engine == study.reference or not study.subjects:
        return Answer(engine, "reference" if engine == study.reference else "no decision rule", "plain", untrusted)
    differs = rows[rows["measure"] == "differs"]
    worst = differs.loc[differs["value"].idxmax()]
    where = f"That is its worst scenario: {_label(study, worst['scenario'])}. " if len(study.scenarios) > 1 else ""
    clear = rows.loc[rows["measure"] == "clearly differs"].set_index(["scenario", "of"])["value"]
    clearly = percent(clear[worst["scenario"], worst["of"]])
    beyond = f"Leaving out calls too close for the simulation to settle, it is {clearly}. "
    answer = f"another decision in {percent(worst['value'])} of trials"
    return Answer(engine, answer, "plain", where + beyond + untrusted)


def _wide(study: DesignStudy, rows: pd.DataFrame, caption: str) -> Table:
    seen = rows.groupby("measure", sort=False)["value"].any()
    measures = [name for name, happens in seen.items() if happens or name not in ("consider", "undecided")]
    shown, body = rows[rows["measure"].isin(measures) & (rows["scenario"] <= MOST_SCENARIOS)], []
    for scenario, of_scenario in shown.groupby("scenario"):
        for of in rows["of"].unique():
            for engine, found in of_scenario[of_scenario["of"] == of].groupby("engine", sort=False):
                values = dict(zip(found["measure"], found["value"], strict=True))
                cells = [_cell(measure, values.get(measure)) for measure in measures]
                body.append([_label(study, scenario), of, engine, *cells])
    caption += f" A share's Monte Carlo error is at most {0.5 / study.settings.trials**0.5:.1%}."
    if len(study.scenarios) > MOST_SCENARIOS:
        caption += f" Scenarios past the first {MOST_SCENARIOS} are in the tidy table."
    return Table(["scenario", "of", "engine", *measures], body, caption, words=3)


def _cell(measure: str, value: float | None) -> str:
    return number(value) if value is None or measure in AMOUNTS else f"{value:.1%}"


def _chart(study: DesignStudy, of: str, measures: list[str], figure: Figure) -> str:
    engines, count = list(study.finished), min(len(study.scenarios), MOST_SCENARIOS)
    table = study.table[(study.table["of"] == of) & (study.table["scenario"] <= count)]
    grid = panels(figure, len(measures), height=0.9 + count * (0.12 + 0.05 * len(engines)), sharey=True)
    titles = {"go": "P(go)", "differs": "another decision than the reference's", "width": "width of the 95% interval"}
    for axes, measure in zip(grid, measures, strict=True):
        for at, (engine, colour) in enumerate(zip(engines, itertools.cycle(FAR_APART))):
            rows = table[(table["engine"] == engine) & (table["measure"] == measure)]
            y = rows["scenario"] + 0.6 * ((at + 0.5) / len(engines) - 0.5)
            axes.errorbar(
                rows["value"],
                y,
                None,
                Z95 * rows["error"],
                "o",
                markersize=3.5,
                color=colour,
                label=f" {short(engine)}",
            )
        if measure in ("bias", "coverage"):
            axes.axvline(0 if measure == "bias" else 0.95, color=INK, linestyle=":", linewidth=0.8)
        axes.set_title(f"{short(of, 20)}: {titles.get(measure, measure)}")
    grid[0].set_yticks(range(1, count + 1), [short(_label(study, at), 44) for at in range(1, count + 1)])
    grid[0].invert_yaxis()
    legend(figure, grid[0])
    return f"{of}, in each scenario, with 95% Monte Carlo intervals."
