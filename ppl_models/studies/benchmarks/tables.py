"""A benchmark's tables. Each is a list of parts, since a matrix of many problems would not fit a page."""

import math

import pandas as pd

from ppl_models.core import number
from ppl_models.report.page import Table
from ppl_models.studies.benchmarks.findings import DIAGNOSTICS, Findings
from ppl_models.studies.benchmarks.runs import FAILED, TIMED_OUT

MOST_COLUMNS = 6
HUGE = 1e4  # from which a measure, of a method that ran wild, is written with an exponent


def verdicts(findings: Findings) -> list[Table]:
    def cell(problem: str, engine: str) -> str:
        each, worst = findings.runs[problem, engine]["verdict"], findings.verdict(problem, engine)
        return worst if (each == worst).all() else f"{worst} {(each == worst).sum()}/{len(each)}"

    problems, caption = (
        list(findings.problems),
        "The worst verdict over the seeds, with its count if they are not alike.",
    )
    width = math.ceil(len(problems) / math.ceil(len(problems) / MOST_COLUMNS))
    parts = []
    for some in (problems[first : first + width] for first in range(0, len(problems), width)):
        rows = [[engine, *(cell(problem, engine) for problem in some)] for engine in findings.engines]
        parts.append(Table(["engine", *some], rows, caption, words=1 + len(some), badges=range(1, 1 + len(some))))
    return parts


def _median(values: pd.Series, digits: int = 2) -> str:
    return number(values.dropna().median() if values.notna().any() else None, digits=digits)


def _with_range(values: pd.Series) -> str:
    if values.count() < 2:
        return _median(values)
    return f"{_median(values)} ({number(values.min(), digits=2)}\u00a0to\u00a0{number(values.max(), digits=2)})"


def _fixed(values: pd.Series, form: str) -> str:
    if not values.notna().any():
        return "–"
    return format(values.median(), form if form.startswith(",") or abs(values.median()) < HUGE else ".1e")


def _finished(findings: Findings) -> list[tuple[list[str], pd.DataFrame]]:
    return [(list(names), runs) for names, runs in findings.runs.items() if runs["seconds"].notna().any()]


def accuracy(findings: Findings) -> list[Table]:
    def beside_exact(runs: pd.DataFrame, name: str) -> str:
        return (
            f"{_fixed(runs[name], '.3f')}\u00a0({_fixed(runs[f'{name}_exact'], '.3f')})" if runs[name].count() else "–"
        )

    rows = []
    for names, runs in _finished(findings):
        flips = f"{runs['flips'].sum()}/{runs['flips'].count()}" if runs["flips"].count() else "–"
        gaps = [_median(runs[name]) for name in ("marginal_gap", "joint_gap")]
        density = [_fixed(runs["kl"], ".3f"), _fixed(runs["elbo"], ".2f"), _fixed(runs["pareto_k"], ".2f")]
        rows.append(
            [*names, *gaps, *density, beside_exact(runs, "wasserstein"), beside_exact(runs, "classifier"), flips]
        )
    header = ["problem", "engine", "marginal", "joint", "KL", "ELBO", "k", "Wasserstein", "classifier", "flips"]
    caption = (
        "Accuracy, as medians over the seeds: the worst marginal and joint gaps in tolerances, of which 1 is the most "
        "that can agree; the KL divergence in nats; Pareto k; and the sliced Wasserstein distance and the classifier's "
        "score, with those of exact draws in brackets. Flips are out of the runs that made a clear decision."
    )
    return [Table(header, rows, caption, words=2)]


def cost(findings: Findings) -> list[Table]:
    rows = []
    for names, runs in _finished(findings):
        counts = [_fixed(runs[name], ",.0f") for name in ("evaluations", "gradients", "draws")]
        rows.append([*names, _with_range(runs["seconds"]), _fixed(runs["compile_seconds"], ".1f"), *counts])
    header = ["problem", "engine", "seconds", "compiling", "evaluations", "with gradient", "draws"]
    caption = "Cost, as medians over the seeds, with the range of the seconds. Evaluations are of the log density."
    return [Table(header, rows, caption, words=2)]


def diagnostics(findings: Findings) -> list[Table]:
    rows = []
    for engine, row in findings.diagnostics.iterrows():
        counts = [row[name] for name in ("passed_agrees", "passed_differs", "failed_differs", "failed_agrees")]
        counts.append(row["passed_inconclusive"] + row["failed_inconclusive"])
        correlations = ["–" if pd.isna(row[name]) else f"{row[name]:.2f}" for name in DIAGNOSTICS]
        rows.append([str(engine), *(f"{count:.0f}" for count in counts), *correlations])
    header = ["engine", "sound", "missed", "caught", "false alarm", "open", "R-hat", "Pareto k", "weights' KL"]
    caption = (
        "Each method's own diagnostics against the verdicts, in runs. Sound: passed, and agrees. Missed: passed, yet "
        "differs. Caught: failed, and differs. False alarm: failed, yet agrees. The last three columns are each "
        "figure's rank correlation with the largest gap, where there are five runs or more."
    )
    return [Table(header, rows, caption)]


def references(findings: Findings) -> list[Table]:
    rows = []
    for name, problem in findings.problems.items():
        facts = problem.reference
        words = facts.objection or f"{facts.source}; checked by {facts.check}"
        ess = "–" if math.isnan(facts.ess) else f"{facts.ess:,.0f}"
        evidence = (
            "–"
            if math.isnan(facts.log_evidence)
            else f"{facts.log_evidence:.3f}\u00a0±\u00a0{facts.evidence_error:.3f}"
        )
        rows.append([name, problem.difficulty or "–", words, f"{problem.parameters:,}", ess, evidence])
    header = ["problem", "difficulty", "reference", "parameters", "ESS", "log evidence"]
    return [Table(header, rows, "The problems, and the reference of each.", words=3)]


def failures(findings: Findings) -> list[Table]:
    lost = findings.table[findings.table["verdict"].isin([FAILED, TIMED_OUT])]
    alike = lost.groupby(["problem", "engine", "verdict", "message"], sort=False)["seed"]
    rows = [[*map(str, names), ", ".join(map(str, seeds))] for names, seeds in alike]
    return [
        Table(["problem", "engine", "verdict", "why", "seeds"], rows, "Runs that gave no draws.", words=5, badges=[2])
    ]


TABLES = {each.__name__: each for each in (verdicts, diagnostics, accuracy, cost, references, failures)}
