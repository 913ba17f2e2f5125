"""What the commands do. Each checks its input and its folder before any engine runs."""

import glob
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.text import Text

import ppl_models as ppl
from ppl_models.cli.inputs import analysis_of, pairs
from ppl_models.core.errors import InputError
from ppl_models.core.settings import Keys
from ppl_models.engines import DEFAULT_ENGINES, YARDSTICKS, engine_named
from ppl_models.files.analysis import Analysis
from ppl_models.files.folder import REPORT, RESULTS, Folder, draws_files, files_written
from ppl_models.report.terminal import printable
from ppl_models.studies.settings import Calibration, Design

PRIORS_PAGE = "priors.html"


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal, and a line for each stage in a log."""
    console = Console(stderr=True)
    if console.is_terminal:
        with console.status("starting") as status:
            yield lambda message: status.update(Text(message))
    else:
        yield lambda message: print(message, file=sys.stderr, flush=True)


def _show(result: object, report: Path) -> None:
    text = f"{result}\n\nReport: {printable(report)}"
    print(text.encode(sys.stdout.encoding or "utf-8", "replace").decode(sys.stdout.encoding or "utf-8"))


def _finish(
    comparison: "ppl.Comparison", out: Path, inputs: list[Path], analysis: Analysis | None, strict: bool
) -> int:
    report = comparison.save(out, inputs=inputs, analysis=analysis)
    _show(comparison, report)
    return int(comparison.reference is None or (strict and not comparison.all_agree))


def compare(source: Path, out: Path, flags: Keys, seed: int | None, engines: str | None, strict: bool) -> int:
    analysis = analysis_of(source, flags, seed=seed, engines=engines)
    inputs, arguments = [source, *analysis.files], analysis.arguments(outcomes=True)
    asked = analysis.engines or [each.name for each in DEFAULT_ENGINES]
    Folder(out, inputs).check(files_written({*asked, *(each.name for each in YARDSTICKS)}))
    with _progress() as progress:
        comparison = ppl.compare(
            **arguments, engines=analysis.engines, tolerances=analysis.tolerances, progress=progress, parallel=True
        )
        progress("checking the model and the priors")
        if comparison.review:
            comparison.review.refit(progress)
    return _finish(comparison, out, inputs, analysis, strict)


def fit(
    source: Path, out: Path, flags: Keys, seed: int | None, engine: str | None, options: list[str], strict: bool
) -> int:
    analysis = analysis_of(source, flags, seed=seed, engine=engine, options=pairs("option", options) or None)
    inputs, arguments = [source, *analysis.files], analysis.arguments(outcomes=True)
    possible = [engine_named(analysis.engine)] if analysis.engine else YARDSTICKS
    Folder(out, inputs).check(files_written(each.name for each in possible))
    with _progress() as progress:
        result = ppl.fit(**arguments, engine=analysis.engine, progress=progress, **analysis.options)
        progress("checking the model and the priors")
        result.review.refit(progress)
    _finish(ppl.Comparison({result.engine: result}, result.engine), out, inputs, analysis, strict)
    # With no engine named, an untrusted fit means that both yardsticks failed.
    return int(not result.trusted and (strict or analysis.engine is None))


def priors(source: Path, out: Path, flags: Keys) -> None:
    analysis = analysis_of(source, flags)
    problem = analysis.model.bind(analysis.table()).validate()
    from ppl_models.report import html, model_plots, tables, terminal
    from ppl_models.report.page import Chart, Page, Section

    blocks = tables.priors(problem.priors), Chart(partial(model_plots.prior, problem))
    page = Page(f"Priors of the {problem.outline.title}", problem.model.formula, [Section("", blocks)])
    with Folder(out, [source, *analysis.files]).writing(replace_run=False) as draft:
        (draft / PRIORS_PAGE).write_text(html.document(page), encoding="utf-8")
    _show(terminal.render(page), out / PRIORS_PAGE)


def agree(
    sources: list[str],
    out: Path,
    rename: list[str],
    quantities: str | None,
    scales: list[str],
    tolerances: list[str],
    strict: bool,
) -> int:
    stems = [Path(source).name.split(".")[0] for source in sources]
    names = stems if len(set(stems)) == len(stems) and all(stems) else sources
    if len(set(names)) < len(names):
        raise InputError("The same draws are given twice.")
    files = {}
    for name, source in zip(names, sources, strict=True):
        matches = [] if Path(source).exists() else sorted(glob.glob(source))
        files[name] = [Path(each) for each in matches or [source]]
    inputs = [path for paths in files.values() for path in paths]
    Folder(out, inputs).check([REPORT, RESULTS, *draws_files(names).values()])
    settings: Keys = {
        "rename": pairs("rename", rename),
        "quantities": None if quantities is None else re.split(r"\s*,\s*(?![^\[]*\])", quantities.strip()),
        "scales": pairs("scale", scales),
        "tolerances": pairs("tolerance", tolerances),
    }
    return _finish(ppl.agree(files, **settings), out, inputs, None, strict)


def study(
    kind: str,
    source: Path,
    out: Path,
    flags: Keys,
    trials: int | None,
    seed: int | None,
    engines: str | None,
    scheduler: str | None,
) -> bool:
    """Returns whether no engine failed to be calibrated."""
    analysis = analysis_of(source, flags, seed=seed, engines=engines)
    run, settings = (ppl.calibrate, Calibration) if kind == "calibration" else (ppl.design, Design)
    stated = dict(settings(**getattr(analysis, kind) | ({} if trials is None else {"trials": trials})))
    inputs = [source, *analysis.files]
    Folder(out, inputs).check([*files_written([]), f"{kind}.csv"])
    arguments = analysis.arguments(outcomes=kind != "design")
    result = run(**arguments, **stated, engines=analysis.engines, out=out, client=scheduler, progress=True)
    _show(result, result.save(out, inputs=inputs, analysis=analysis))
    return all(getattr(result, "calibrated", {}).values())
