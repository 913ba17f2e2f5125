"""The report of a design study."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from ppl_models.core.charts import panels, short
from ppl_models.core.errors import listed
from ppl_models.core.priors import Z95
from ppl_models.core.text import in_words, number, percent
from ppl_models.report import answers
from ppl_models.report.figures import COLOURS, legend
from ppl_models.report.page import Answer, Block, Chart, Page, Section, Table

if TYPE_CHECKING:
    from ppl_models.models.regression import Regression
    from ppl_models.studies.operating import DesignStudy

MOST_SCENARIOS, MOST_CHARTED = 40, 4
AMOUNTS = ("bias", "width")  # every other measure is a share


def page(study: DesignStudy) -> Page:
    problem, table = study.plan.problem, study.table
    drawn = (
        f"The true {in_words(study.assurance)} came from a prior in each trial, so P(go) is an assurance."
        if study.assurance and study.subjects
        else None
    )
    of_subjects = table["measure"].isin(["go", "consider", "no-go", "undecided", "differs", "clearly differs"])
    decisions: list[Block | None] = [
        Chart(partial(_chart, study, name, ["go", "differs"])) for name in study.subjects[:MOST_CHARTED]
    ]
    if study.subjects:
        caption = (
            f"Shares of trials. 'differs' is a decision other than that of {study.reference} on the same data; "
            "'clearly differs' leaves out trials in which either statistic was within Monte Carlo "
            "error of its threshold."
        )
        decisions.append(_wide(study, table[of_subjects], caption))
    of_quantities = table["measure"].isin([*AMOUNTS, "coverage"])
    worst = table[table["measure"] == "coverage"].groupby("of")["value"].min().nsmallest(MOST_CHARTED).index
    estimates: list[Block | None] = [Chart(partial(_chart, study, name, [*AMOUNTS, "coverage"])) for name in worst]
    estimates.append(
        _wide(
            study,
            table[of_quantities],
            "The posterior median's bias, and the mean width and the coverage of the 95% interval.",
        )
    )
    sections = [
        Section("", [_headline(study, engine) for engine in study.plan.engines]),
        Section("What was simulated", [_rule(study), _simulated(study), drawn]),
        Section("Decisions", decisions),
        Section("Estimates", estimates),
        Section("Priors of the analysis", [_priors(study)]),
    ]
    subtitle = (
        f"{problem.model.formula}; {study.settings.trials:,} trials in each of {len(study.scenarios)} "
        f"scenario(s); seed {study.seed}"
    )
    return Page(f"Design: {problem.title}", subtitle, sections)


def _rule(study: DesignStudy) -> str | None:
    return answers.rule_in_words(study.plan.rule) if study.plan.rule else None


def _simulated(study: DesignStudy) -> Table:
    """A truth is easily given on the wrong scale, so it is shown on the outcome's too."""
    problem, rows = study.plan.problem, []
    for at, scenario in enumerate(study.scenarios[:MOST_SCENARIOS], 1):
        truths = [
            f"{name} {'=' if isinstance(each, float) else '~'} {each:.4g}"
            for name, each in scenario.world.explicit_priors().items()
        ]
        means = [
            f"{name}: {percent(mean) if problem.discrete else number(mean)}" for name, mean in scenario.means.items()
        ]
        rows.append([_label(study, at), _size(scenario.analysis), listed(truths, 12), "; ".join(means[:12])])
    meaning = "true probability" if problem.discrete else "true mean"
    caption = f"The {meaning} of {problem.outcome} is averaged over the subjects, and over any truth that is drawn."
    caption += " The parameters are on the logit scale." if problem.discrete else ""
    return Table(["scenario", "size", "truth", meaning], rows, caption, words=4)


def _size(problem: Regression) -> str:
    return f"{problem.rows['subjects'].sum():,.0f} {'arms' if getattr(problem.model, 'se', None) else 'subjects'}"


def _priors(study: DesignStudy) -> Table:
    problem, defaults = study.plan.problem, study.model.default_descriptions()
    rows = [[name, "stated", f"{prior:.6g}"] for name, prior in problem.stated.items()]
    rows += [[name, "default", words] for name, words in defaults.items() if name not in problem.stated]
    caption = "Each simulated trial gets its own default priors, as its real analysis would."
    caption = caption if problem.default_texts() else ""
    return Table(["parameter", "source", "prior"], rows, caption, words=3)


def _label(study: DesignStudy, scenario: int) -> str:
    """What sets a scenario apart from the others."""
    labels = study.scenarios[scenario - 1].labels
    varying = {
        key: value for key, value in labels.items() if any(each.labels[key] != value for each in study.scenarios)
    }
    words = (
        f"{key.removeprefix('true ')} {value:g}" if isinstance(value, float) else f"{key.removeprefix('true ')} {value}"
        for key, value in varying.items()
    )
    return ", ".join(words) or "as given"


def _headline(study: DesignStudy, engine: str) -> Answer:
    rows = study.table[study.table["engine"] == engine]
    untrusted = (
        f"Untrusted fits, which are all counted: {percent(rows.loc[rows['measure'] == 'untrusted', 'value'].mean())}."
    )
    if engine == study.reference or not study.subjects:
        return Answer(engine, "reference" if engine == study.reference else "no decision rule", "plain", untrusted)
    differs = rows[rows["measure"] == "differs"]
    worst = differs.loc[differs["value"].idxmax()]
    where = f"That is its worst scenario: {_label(study, worst['scenario'])}. " if len(study.scenarios) > 1 else ""
    clear = rows.loc[rows["measure"] == "clearly differs"].set_index(["scenario", "of"])["value"]
    beyond = (
        "Leaving out calls too close for the simulation to settle, it is "
        f"{percent(clear[worst['scenario'], worst['of']])}. "
    )
    return Answer(
        engine, f"another decision in {percent(worst['value'])} of trials", "plain", where + beyond + untrusted
    )


def _wide(study: DesignStudy, rows: pd.DataFrame, caption: str) -> Table:
    measures = [
        name
        for name in rows["measure"].unique()
        if name not in ("consider", "undecided") or rows.loc[rows["measure"] == name, "value"].any()
    ]
    cells: dict[tuple[str, ...], list[str]] = {}
    for scenario, engine, of, measure, value in rows[["scenario", "engine", "of", "measure", "value"]].itertuples(
        index=False
    ):
        if measure in measures and scenario <= MOST_SCENARIOS:
            cells.setdefault((str(scenario), of, engine), []).append(
                number(value) if measure in AMOUNTS else f"{value:.1%}"
            )
    order = {name: at for at, name in enumerate(rows["of"].unique())}
    body = [
        [_label(study, int(key[0])), *key[1:], *cells[key]]
        for key in sorted(cells, key=lambda key: (int(key[0]), order[key[1]]))
    ]
    caption += f" A share's Monte Carlo error is at most {0.5 / study.settings.trials**0.5:.1%}."
    rest = (
        f" Scenarios past the first {MOST_SCENARIOS} are in the tidy table."
        if len(study.scenarios) > MOST_SCENARIOS
        else ""
    )
    return Table(["scenario", "of", "engine", *measures], body, caption + rest, words=3)


def _chart(study: DesignStudy, of: str, measures: list[str], figure: Any) -> str:
    engines, count = study.plan.engines, min(len(study.scenarios), MOST_SCENARIOS)
    table = study.table[(study.table["of"] == of) & (study.table["scenario"] <= count)]
    grid = panels(figure, len(measures), height=0.9 + count * (0.12 + 0.05 * len(engines)), sharey=True)
    titles = {"go": "P(go)", "differs": "another decision than the reference's", "width": "width of the 95% interval"}
    for axes, measure in zip(grid, measures, strict=True):
        for at, (engine, colour) in enumerate(zip(engines, COLOURS[::2] + COLOURS[1::2], strict=False)):
            rows = table[(table["engine"] == engine) & (table["measure"] == measure)]
            y = rows["scenario"] + 0.6 * ((at + 0.5) / len(engines) - 0.5)
            axes.errorbar(
                rows["value"], y, xerr=Z95 * rows["error"], fmt="o", markersize=3.5, color=colour, label=engine
            )
        if measure in ("bias", "coverage"):
            axes.axvline(0 if measure == "bias" else 0.95, color=COLOURS[0], linestyle=":", linewidth=0.8)
        axes.set_title(f"{short(of, 20)}: {titles.get(measure, measure)}")
    grid[0].set_yticks(range(1, count + 1), [short(_label(study, at), 44) for at in range(1, count + 1)])
    grid[0].invert_yaxis()
    legend(figure, grid[0])
    return f"{of}, in each scenario, with 95% Monte Carlo intervals."
