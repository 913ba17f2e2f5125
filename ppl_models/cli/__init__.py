"""The command line. Each command checks its input and its folder before any engine runs, and loads only what it needs.

Results go to standard output, and progress to standard error.
"""

import atexit
import gc
import re
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import ppl_models as ppl
from ppl_models.cli import after_the_fit
from ppl_models.cli.options import Engines, Flags, Out, Seed, Source, Strict, with_analysis_flags

app = typer.Typer(
    help="What does the Bayesian analysis say, and would a fast approximation have said the same?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

DRAWS = "Files of draws; the first is the reference. A folder or a quoted pattern holds the chains of one run."
Pairs = list[str] | None
Trials = Annotated[int | None, Option(metavar="N", help="The number of simulated trials; 1,000 by default.")]
Truth = Annotated[Path | None, Option(metavar="DIR", help="A saved fit, whose posterior is the truth.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]


def _version(asked: bool) -> None:
    if asked:
        print(ppl.__version__)
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
@with_analysis_flags()
def compare(
    source: Source, out: Out, flags: Flags, seed: Seed = None, engines: Engines = None, strict: Strict = False
) -> None:
    """Fit a model with six engines and report which agree."""
    from ppl_models.cli import support

    analysis = support.analysis_of(source, flags, seed=seed, engines=engines)
    arguments = analysis.arguments(outcomes=True)
    inputs = support.checked_inputs(source, out, analysis, several=True)
    with support.progress() as progress:
        arguments |= {"engines": analysis.engines, "tolerances": analysis.tolerances}
        comparison = ppl.compare(**arguments, progress=progress, parallel=True)
        support.review(comparison, progress)
    raise typer.Exit(support.finish(comparison, out, inputs, analysis, strict))


@app.command()
@with_analysis_flags()
def fit(
    source: Source,
    out: Out,
    flags: Flags,
    seed: Seed = None,
    engine: Annotated[str | None, Option(metavar="NAME", help="By default, the first sampler to be trusted.")] = None,
    option: Annotated[Pairs, Option(metavar="NAME=X", help="An engine's option, such as draws=5000.")] = None,
    by: Annotated[str | None, Option(metavar="COL", help="Fit each data set that this column tells apart.")] = None,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 unless the fit is trusted.")] = False,
) -> None:
    """Fit a model with one engine."""
    from ppl_models.cli import support

    options = support.pairs("option", option) or None
    analysis = support.analysis_of(source, flags, seed=seed, engine=engine, options=options, by=by)
    if analysis.by:
        from ppl_models.cli.screens import screen

        raise typer.Exit(screen(source, out, analysis, strict))
    arguments = analysis.arguments(outcomes=True)
    inputs = support.checked_inputs(source, out, analysis, several=False)
    with support.progress() as progress:
        result = ppl.fit(**arguments, engine=analysis.engine, progress=progress, **analysis.options)
        support.review(alone := ppl.Comparison({result.engine: result}, result.engine), progress)
    support.finish(alone, out, inputs, analysis, strict)
    # With no engine named, an untrusted fit means that both yardsticks failed.
    raise typer.Exit(int(not result.trusted and (strict or analysis.engine is None)))


@app.command()
@with_analysis_flags()
def priors(source: Source, out: Out, flags: Flags) -> None:
    """Show the priors and what they predict, before any fit."""
    from ppl_models.cli import support

    analysis = support.analysis_of(source, flags)
    problem = analysis.model.bind(analysis.table()).validate()
    from ppl_models.files.folder import Folder
    from ppl_models.report import fit_page, html, terminal

    page = fit_page.of_priors(problem)
    with Folder(out, [source, *analysis.files]).writing(replace_run=False) as draft:
        (draft / "priors.html").write_text(html.document(page), encoding="utf-8")
    support.show(terminal.render(page), out / "priors.html")


@app.command()
def historical_prior(
    table: Annotated[Path, Argument(help="A row for each earlier trial's placebo arm.")],
    response: Annotated[str | None, Option(metavar="COL", help="Its mean.")] = None,
    se: Annotated[str | None, Option(metavar="COL", help="The standard error of that.")] = None,
    sd: Annotated[str | None, Option(metavar="COL", help="Its standard deviation.")] = None,
    n: Annotated[str | None, Option(metavar="COL", help="Its size.")] = None,
    events: Annotated[str | None, Option(metavar="COL", help="Or its count of events.")] = None,
    trials: Annotated[str | None, Option(metavar="COL", help="The subjects behind that count.")] = None,
    robust: Annotated[float, Option(metavar="X", help="The weight of the prior's vague part.")] = 0.2,
    heterogeneity: Annotated[float | None, Option(metavar="X", help="The scale of the sd between trials.")] = None,
    drop_incomplete: Annotated[bool, Option("--drop-incomplete", help="Leave out rows with a blank.")] = False,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    decimal: Annotated[str | None, Option(metavar="CHAR", help="The decimal mark, '.' or ','.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="If it is not UTF-8, UTF-16 or Windows-1252.")] = None,
) -> None:
    """Make a prior for placebo from earlier trials, to go into an analysis file."""
    named = {"response": response, "se": se, "sd": sd, "n": n, "events": events, "trials": trials}
    columns: Flags = {key: column for key, column in named.items() if column is not None}
    frame = ppl.read_table(table, list(columns.values()), sheet=sheet, decimal=decimal, encoding=encoding)
    settings: Flags = {"robust": robust, "heterogeneity": heterogeneity, "drop_incomplete": drop_incomplete}
    print(ppl.historical_prior(frame, **columns, **settings).as_setting())


@app.command()
def agree(
    draws: Annotated[list[str], Argument(help=DRAWS)],
    out: Out,
    rename: Annotated[Pairs, Option(metavar="OLD=NEW", help="Rename a quantity or a vector.")] = None,
    quantities: Annotated[str | None, Option(metavar="A,B", help="Compare only these quantities or vectors.")] = None,
    scale: Annotated[Pairs, Option(metavar="NAME=SCALE", help="Compare on the linear, log or logit scale.")] = None,
    tolerance: Annotated[Pairs, Option(metavar="GAP=X", help="mean=0.1, sd=1.1 or interval=0.25.")] = None,
    strict: Strict = False,
) -> None:
    """Judge anyone's draws: netCDF, zarr, CmdStan's CSV or a plain table."""
    from ppl_models.cli import support
    from ppl_models.files.folder import REPORT, RESULTS, Folder, draws_files

    files = support.files_by_name(draws)
    inputs = [path for paths in files.values() for path in paths]
    Folder(out, inputs).check([REPORT, RESULTS, *draws_files(files).values()])
    chosen = None if quantities is None else re.split(r"\s*,\s*(?![^\[]*\])", quantities.strip())
    settings: Flags = {"rename": support.pairs("rename", rename), "scales": support.pairs("scale", scale)}
    settings["tolerances"] = support.pairs("tolerance", tolerance)
    raise typer.Exit(support.finish(ppl.agree(files, quantities=chosen, **settings), out, inputs, None, strict))


@app.command()
@with_analysis_flags("trials")
def calibrate(
    source: Source,
    out: Out,
    flags: Flags,
    trials: Trials = None,
    seed: Seed = None,
    engines: Engines = None,
    scheduler: Scheduler = None,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 unless every engine is calibrated.")] = False,
) -> None:
    """Check engines by simulation-based calibration on the data's design."""
    from ppl_models.cli import support

    analysis = support.analysis_of(source, flags, seed=seed, engines=engines)
    calibrated = support.study("calibration", source, out, analysis, scheduler, trials=trials)
    raise typer.Exit(int(strict and not calibrated))


@app.command()
@with_analysis_flags("trials")
def design(
    source: Source,
    out: Out,
    flags: Flags,
    trials: Trials = None,
    seed: Seed = None,
    engines: Engines = None,
    truth: Truth = None,
    scheduler: Scheduler = None,
) -> None:
    """Simulate a design's operating characteristics with each engine."""
    from ppl_models.cli import support

    analysis = support.analysis_of(source, flags, seed=seed, engines=engines)
    support.study("design", source, out, analysis, scheduler, trials=trials, truth=truth)


@app.command()
@with_analysis_flags("trials")
def sample_size(
    source: Source,
    flags: Flags,
    power: Annotated[float | None, Option(metavar="X", help="The chance of a go to reach.")] = None,
    assurance: Annotated[float | None, Option(metavar="X", help="The same, where the truth is uncertain.")] = None,
    most: Annotated[int, Option(metavar="N", help="The largest size to try.")] = 10_000,
    truth: Truth = None,
    trials: Trials = None,
    seed: Seed = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the fewest subjects with which a design reaches a power or an assurance."""
    from ppl_models.cli import later, support

    analysis = support.analysis_of(source, flags, seed=seed)
    stated = support.study_settings("design", analysis, {"trials": trials, "truth": truth, "n": []})
    stated |= {"power": power, "assurance": assurance, "most": most, "client": scheduler, "progress": True}
    with later.cautions():
        later.show_size(ppl.sample_size(**analysis.arguments(outcomes=False), **stated))


@app.command()
@with_analysis_flags("trials", "n")
def interim(
    source: Source,
    flags: Flags,
    n: Annotated[int | None, Option(metavar="N", help="The final number of subjects in all.")] = None,
    doses: Annotated[str | None, Option(metavar="D,D", help="Those that go on, in equal shares.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder for the report and the results.")] = None,
    trials: Annotated[int | None, Option(metavar="N", help="The number of completions; 1,000 by default.")] = None,
    seed: Seed = None,
    engines: Engines = None,
    scheduler: Scheduler = None,
) -> None:
    """How likely each final decision is, given the data so far."""
    from ppl_models.cli import support

    analysis = support.analysis_of(source, flags, seed=seed, engines=engines)
    analysis = analysis if engines or analysis.interim else analysis.replace(engines=None)  # they are for `compare`
    support.study("interim", source, out, analysis, scheduler, trials=trials, n=n, doses=doses and support.split(doses))


for command in after_the_fit.COMMANDS:
    app.command()(command)


@app.command()
def benchmark(
    out: Out,
    sources: Annotated[list[Path] | None, Argument(metavar="ANALYSIS.toml...", help="A file for each problem.")] = None,
    bundled: Annotated[str | None, Option(metavar="A,B", help="Bundled hard problems, by name, or `all`.")] = None,
    engines: Annotated[str | None, Option(metavar="A,B", help="With any budget, as in pyro-svi@steps=100.")] = None,
    seeds: Annotated[int, Option(metavar="N", help="How many runs of each engine on each problem.")] = 5,
    seed: Seed = None,
    time_limit: Annotated[float | None, Option(metavar="SECONDS", help="Stop a run that takes longer.")] = None,
    tolerance: Annotated[Pairs, Option(metavar="GAP=X", help="mean=0.1, sd=1.1 or interval=0.25.")] = None,
    scheduler: Scheduler = None,
    strict: Strict = False,
) -> None:
    """Compare engines over several problems and seeds, and write a paper's appendix."""
    from ppl_models.cli import support

    problems = support.problems_of(sources or [], bundled, out)
    settings: Flags = {"seeds": seeds, "seed": seed, "time_limit": time_limit, "out": out, "client": scheduler}
    settings["tolerances"] = support.pairs("tolerance", tolerance) or None
    result = ppl.benchmark(problems, engines, **settings, progress=True)
    support.show(result, out / support.REPORT)
    all_agree = (result.verdicts == "agrees").all(axis=None)
    raise typer.Exit(int(result.references["objection"].notna().any() or (strict and not all_agree)))


@app.command()
def example(
    name: Annotated[str | None, Argument(help="The one to copy.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where to copy it.")] = Path(),
) -> None:
    """List the bundled analyses, or copy one here to edit."""
    from ppl_models import examples

    if name is None:
        print("\n".join(f"{each:<16}{description}" for each, description in examples.descriptions().items()))
    else:
        path = examples.copy_example(name, out)
        print(f"Wrote {path} and its data. To run it:\n  ppl-models compare {path} --out {out / 'out'}")


@app.command()
def playground(
    port: Annotated[int | None, Option(metavar="N", help="On 127.0.0.1; by default a free one.")] = None,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
) -> None:
    """Open a local page that refits as the sliders move."""
    from ppl_models.teach import serve

    serve(port, browser)


@app.command()
def lessons(
    out: Annotated[Path, Option(metavar="DIR", help="Where to copy them.")] = Path("lessons"),
    jupyter: Annotated[bool, Option("--jupyter", help="As Jupyter notebooks rather than marimo's.")] = False,
) -> None:
    """Copy the four lessons here, as notebooks."""
    from ppl_models.teach import copy_lessons

    print("\n".join(map(str, copy_lessons(out, jupyter))))


def program() -> None:
    """As a process of its own. Torch and PyMC make many objects that last, which collecting would only rescan."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    main()


def main(arguments: list[str] | None = None) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # what a user needs to know is in the results
            app(arguments, prog_name="ppl-models")
    except (ValueError, OSError) as error:
        from ppl_models.core import InputError, printable

        if not isinstance(error, InputError | OSError):
            raise
        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(2)
