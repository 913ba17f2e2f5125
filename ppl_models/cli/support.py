"""From a file and flags to an analysis, and from a result to the terminal and a folder. A flag overrides the file."""

import csv
import glob
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.text import Text

import ppl_models as ppl
from ppl_models.cli.options import FLAGS, LISTS
from ppl_models.core import InputError, Keys, printable
from ppl_models.engines import DEFAULT_ENGINES, YARDSTICKS, engine_named
from ppl_models.files.analysis import Analysis, read_settings
from ppl_models.files.folder import FITS, RESULTS, Folder, files_written
from ppl_models.files.folder import REPORT as REPORT

KEYS = {"model": "kind", "trials_column": "trials", "n_column": "n", "prior": "priors"}


def split(text: str) -> list[str]:
    """Items joined by commas. One that holds a comma goes in double quotes."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True), []) if item.strip()]


def pairs(flag: str, items: list[str] | None) -> dict[str, str]:
    found = {}
    for item in items or ():
        name, equals, value = item.partition("=")
        if not (equals and name.strip()) or name.strip() in found:
            raise InputError(f"--{flag} takes NAME=VALUE, once for each name, not {item!r}.")
        found[name.strip()] = value.strip()
    return found


def analysis_of(source: Path, flags: Keys, **overrides: object) -> Analysis:
    settings: Keys = read_settings(source) if source.suffix.lower() == ".toml" else {"data": source, "model": {}}
    if "candidate" in flags and "candidates" in flags:
        raise InputError("Give --candidate or --candidates, not both.")
    for flag, value in flags.items():
        if flag == "candidate":
            items = [item if ":" in item else f"Candidate {at}:{item}" for at, item in enumerate(value, 1)]
            named = [item.rpartition(":") for item in items]
            settings["candidates"] = {name.strip(): pairs(flag, split(values)) for name, _, values in named}
            if len(settings["candidates"]) < len(named):
                raise InputError("Two candidates have the same name.")
        elif flag == "candidates":
            settings["candidates"] = value
        else:
            table, key = settings.setdefault(FLAGS[flag][0], {}), KEYS.get(flag, flag)
            if not isinstance(table, dict):
                raise InputError(f"In {source}, {FLAGS[flag][0]!r} must be a table.")
            if flag == "tolerance":
                table |= pairs(flag, value)
            elif flag == "where":  # a column may be named again, for a further value
                values: dict[str, list[str]] = {}
                for name, each in (pair for item in value for pair in pairs(flag, [item]).items()):
                    values.setdefault(name, []).append(each)
                table[key] = table.get(key, {}) | values
            elif flag == "covariates" and re.match(r"\s*~|[^\",]*\([^)]*,", value):
                table[key] = [value]  # a formula, whose commas belong to its functions
            elif isinstance(value, list):
                table[key] = table.get(key, {}) | pairs(flag, value)
            else:
                table[key] = split(value) if flag in LISTS else "\t" if value == r"\t" else value
    settings |= {key: value for key, value in overrides.items() if value is not None}
    return Analysis(**settings)


def checked_inputs(source: Path, out: Path, analysis: Analysis, several: bool) -> list[Path]:
    """The files that are read. The folder must be able to take the draws of every engine that may run."""
    if several:
        engines = (
            {*YARDSTICKS, *map(engine_named, analysis.engines)} if analysis.engines else {*YARDSTICKS, *DEFAULT_ENGINES}
        )
    else:
        engines = {engine_named(analysis.engine)} if analysis.engine else set(YARDSTICKS)
    Folder(out, inputs := [source, *analysis.files]).check(files_written(each.name for each in engines))
    return inputs


def files_by_name(sources: list[str]) -> dict[str, list[Path]]:
    """Each set of draws under its file's stem, if those all differ. A pattern stands for the files that match it."""
    names = _names_of(sources, "draws are")
    found = [[source] if Path(source).exists() else sorted(glob.glob(source)) or [source] for source in sources]
    return {name: [*map(Path, files)] for name, files in zip(names, found, strict=True)}


def _names_of(sources: list[str], what: str) -> list[str]:
    stems = [Path(source).name.split(".")[0] for source in sources]
    names = stems if len(set(stems)) == len(stems) and all(stems) else sources
    if len(set(names)) < len(names):
        raise InputError(f"The same {what} given twice.")
    return names


def problems_of(sources: list[Path], bundled: str | None, out: Path) -> dict[str, object]:
    """A benchmark's, each under its file's stem."""
    if not (sources or bundled):
        raise InputError("Give an analysis file for each problem, or --bundled all.")
    for source in sources:
        if source.suffix.lower() != ".toml":
            raise InputError(f"A problem is an analysis file (.toml), not {source}. `compare` writes one for a table.")
    analyses = dict(zip(_names_of([*map(str, sources)], "analysis is"), map(_named_analysis, sources), strict=True))
    from ppl_models.studies.benchmarks.result import FILES

    Folder(out, [*sources, *(file for each in analyses.values() for file in each.files)]).check(FILES)
    ours = ppl.hard_problems(None if bundled == "all" else split(bundled)) if bundled else {}
    for name in analyses.keys() & ours.keys():
        raise InputError(f"A file and a bundled problem are both named {name!r}. Rename the file.")
    return {**analyses, **ours}


def _named_analysis(source: Path) -> Analysis:
    settings = read_settings(source)
    try:
        return Analysis(**settings)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal, and a line for each stage in a log."""
    console = Console(stderr=True)
    if console.is_terminal:
        with console.status("starting") as status:
            yield lambda message: status.update(Text(message))
    else:
        yield lambda message: print(message, file=sys.stderr, flush=True)


def review(comparison: ppl.Comparison, say: Callable[[str], None]) -> None:
    say("checking the model and the priors")
    if comparison.review:
        comparison.review.refit(say)


def show(result: object, report: Path | None = None) -> None:
    text = f"{result}\n\nReport: {printable(report)}" if report else str(result)
    print(text.encode(sys.stdout.encoding or "utf-8", "replace").decode(sys.stdout.encoding or "utf-8"))


def finish(comparison: ppl.Comparison, out: Path, inputs: list[Path], analysis: Analysis | None, strict: bool) -> int:
    report = comparison.save(out, inputs=inputs, analysis=analysis)
    show(comparison, report)
    return int(comparison.reference is None or (strict and not comparison.all_agree))


def study(
    kind: str, source: Path, out: Path | None, analysis: Analysis, scheduler: str | None, **given: object
) -> bool:
    """`given` are flags of the study's own. Returns whether no engine failed to be calibrated."""
    run = {"calibration": ppl.calibrate, "design": ppl.design, "interim": ppl.interim}[kind]
    stated, inputs = study_settings(kind, analysis, given), [source, *analysis.files]
    if isinstance(truth := stated.get("truth"), str):
        inputs += [Path(truth), Path(truth) / FITS, Path(truth) / RESULTS]
    if out:
        Folder(out, inputs).check([*files_written([]), f"{kind}.csv"])
    arguments = analysis.arguments(outcomes=kind != "design")
    result = run(**arguments, **stated, engines=analysis.engines, out=out, client=scheduler, progress=True)  # type: ignore[operator]
    show(result, out and result.save(out, inputs=inputs, analysis=analysis))
    return all(getattr(result, "calibrated", {}).values())


def study_settings(kind: str, analysis: Analysis, given: Keys) -> Keys:
    from ppl_models.studies.settings import Calibration, Design, Interim

    settings = {"calibration": Calibration, "design": Design, "interim": Interim}[kind]
    return dict(settings(**getattr(analysis, kind) | {key: each for key, each in given.items() if each is not None}))
