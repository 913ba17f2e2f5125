"""A finished benchmark: its tables, its page, and the files of a paper's appendix."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path

import pandas as pd

from ppl_models.files.folder import REPORT, RESULTS, Folder
from ppl_models.files.results import Json, write_json
from ppl_models.report import exports, html
from ppl_models.report.page import Block, Chart, Page, Section, Table
from ppl_models.studies.benchmarks import figures, words
from ppl_models.studies.benchmarks.findings import DIAGNOSTICS, Findings
from ppl_models.studies.benchmarks.tables import TABLES

RUNS, APPENDIX = "benchmark.csv", "appendix"
FILES = [
    *(REPORT, RESULTS, RUNS, f"{APPENDIX}.tex", f"{APPENDIX}.md"),
    *(f"table-{name}.{kind}" for name in TABLES for kind in ("csv", "md", "tex")),
    *(f"figure-{name}.{kind}" for name in (*figures.COSTS, "diagnostics") for kind in ("pdf", "svg")),
]


@dataclass(eq=False, repr=False)
class Benchmark(html.Shown):
    """Every engine on every problem with several seeds, judged against each problem's reference."""

    kind = "benchmark"
    findings: Findings
    seed: int
    seeds: int
    time_limit: float | None
    on_dask: bool

    @property
    def table(self) -> pd.DataFrame:
        """A row a run."""
        return self.findings.table.copy()

    @property
    def verdicts(self) -> pd.DataFrame:
        """A row an engine and a column a problem, with the worst verdict over the seeds."""
        found = self.findings
        matrix = {problem: {each: found.verdict(problem, each) for each in found.engines} for problem in found.problems}
        return pd.DataFrame(matrix).rename_axis(index="engine", columns="problem")

    @property
    def cheapest(self) -> dict[str, str | None]:
        """For each problem, of the engines that agree with every seed, the one with the least median time."""
        return {problem: next(iter(self.findings.agreeing([problem])), None) for problem in self.findings.problems}

    @property
    def diagnostics(self) -> pd.DataFrame:
        """A row an engine: how well its own diagnostics predicted its verdicts and its gaps."""
        return self.findings.diagnostics.copy()

    @property
    def references(self) -> pd.DataFrame:
        """A row a problem: where its reference came from and what it passed, or the `objection` to it."""
        return pd.DataFrame.from_dict(self._references(), orient="index").rename_axis("problem")

    @property
    def methods(self) -> str:
        """A paragraph with the settings, the versions and the hardware."""
        return words.methods(self.findings, self.seed, self.seeds, self.time_limit, self.on_dask)

    def _references(self) -> dict[str, Json]:
        facts = {name: asdict(problem.reference) for name, problem in self.findings.problems.items()}
        return {
            name: {k: v for k, v in each.items() if k not in ("scales", "parameters")} for name, each in facts.items()
        }

    @cached_property
    def _tables(self) -> dict[str, list[Table]]:
        return {f"table-{name}": parts for name, make in TABLES.items() if (parts := make(self.findings))[0].rows}

    @cached_property
    def _charts(self) -> dict[str, Chart]:
        found, has = self.findings, lambda measure: len(figures.shown(self.findings, measure))
        charts = {cost: partial(figures.against_cost, found, cost) for cost in figures.COSTS if has(cost)}
        charts |= {"diagnostics": partial(figures.diagnostics, found)} if any(map(has, DIAGNOSTICS)) else {}
        return {f"figure-{name}": Chart(draw) for name, draw in charts.items()}

    def _page(self, sections: list[Section]) -> Page:
        sizes = {"method": len(self.findings.entries), "problem": len(self.findings.problems), "seed": self.seeds}
        subtitle = " × ".join(words.counted(count, thing) for thing, count in sizes.items())
        return Page("Method comparison", f"{subtitle}; seed {self.seed}", sections)

    def _section(self, heading: str, *names: str) -> Section:
        blocks: dict[str, list[Block]] = {name: [chart] for name, chart in self._charts.items()}
        blocks |= {name: list(parts) for name, parts in self._tables.items()}
        return Section(heading, [block for name in names for block in blocks.get(name, ())])

    def page(self) -> Page:
        return self._page(
            [
                Section("", words.first_screen(self.findings)),
                Section("Which fail where", [words.by_engine(self.findings)]),
                self._section("Verdicts", "table-verdicts", "table-failures"),
            ]
        )

    def report(self) -> Page:
        """The whole of it, of which printing shows the start."""
        return self._page(
            [
                *self.page().sections,
                self._section("Accuracy against cost", "figure-seconds", "figure-evaluations"),
                self._section("Their own diagnostics", "table-diagnostics", "figure-diagnostics"),
                Section("Methods", [self.methods, *self._tables["table-references"]]),
                self._section("All measures", "table-accuracy", "table-cost"),
            ]
        )

    def save(self, folder: str | PathLike[str], *, inputs: Iterable[Path] = ()) -> Path:
        """Write the report, the results, each table and figure, and the appendix. Returns the report's path."""
        output, report = Folder(Path(folder), inputs), self.report()
        settings = {"study": self.kind, "seed": self.seed, "seeds": self.seeds, "time_limit": self.time_limit}
        runs = self.findings.table.astype(object).where(self.findings.table.notna(), None).to_dict("records")
        found = {"cheapest": self.cheapest, "references": self._references(), "methods": self.methods, "runs": runs}
        with output.writing() as draft:
            (draft / REPORT).write_text(html.document(report), encoding="utf-8")
            write_json({**settings, **found}, draft / RESULTS)
            exports.write_csv(self.findings.table, draft / RUNS)
            exports.write_tables(self._tables, draft)
            files = {chart: (name, exports.write_figure(chart, draft / name)) for name, chart in self._charts.items()}
            exports.write_documents(report, files, draft / APPENDIX)
        return output.path / REPORT
