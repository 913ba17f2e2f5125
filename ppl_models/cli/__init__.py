"""The command line. Results go to standard output and progress to standard error."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ppl_models import __version__
from ppl_models.cli.options import Engines, Flags, Out, Seed, Source, Strict, with_analysis_flags

app = typer.Typer(
    help="What does the Bayesian analysis say, and would a fast approximation have said the same?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

Trials = Annotated[int | None, Option(metavar="N", help="The number of simulated trials; 1,000 by default.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]


def _version(asked: bool) -> None:
    if asked:
        print(__version__)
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
    from ppl_models.cli import commands

    raise typer.Exit(commands.compare(source, out, flags, seed, engines, strict))


@app.command()
@with_analysis_flags()
def fit(
    source: Source,
    out: Out,
    flags: Flags,
    seed: Seed = None,
    engine: Annotated[str | None, Option(metavar="NAME", help="By default, the first sampler to be trusted.")] = None,
    option: Annotated[
        list[str] | None, Option(metavar="NAME=X", help="An engine's option, such as draws=5000.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 unless the fit is trusted.")] = False,
) -> None:
    """Fit a model with one engine."""
    from ppl_models.cli import commands

    raise typer.Exit(commands.fit(source, out, flags, seed, engine, option or [], strict))


@app.command()
@with_analysis_flags()
def priors(source: Source, out: Out, flags: Flags) -> None:
    """Show the priors and what they predict, before any fit."""
    from ppl_models.cli import commands

    commands.priors(source, out, flags)


@app.command()
def agree(
    draws: Annotated[
        list[str],
        Argument(
            help="Files of draws; the first is the reference. A folder or a quoted pattern holds the chains of one run."
        ),
    ],
    out: Out,
    rename: Annotated[list[str] | None, Option(metavar="OLD=NEW", help="Rename a quantity or a vector.")] = None,
    quantities: Annotated[str | None, Option(metavar="A,B", help="Compare only these quantities or vectors.")] = None,
    scale: Annotated[
        list[str] | None, Option(metavar="NAME=SCALE", help="Compare on the linear, log or logit scale.")
    ] = None,
    tolerance: Annotated[list[str] | None, Option(metavar="GAP=X", help="mean=0.1, sd=1.1 or interval=0.25.")] = None,
    strict: Strict = False,
) -> None:
    """Judge anyone's draws: netCDF, zarr, CmdStan's CSV or a plain table."""
    from ppl_models.cli import commands

    raise typer.Exit(commands.agree(draws, out, rename or [], quantities, scale or [], tolerance or [], strict))


@app.command()
@with_analysis_flags(study=True)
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
    from ppl_models.cli import commands

    calibrated = commands.study("calibration", source, out, flags, trials, seed, engines, scheduler)
    raise typer.Exit(int(strict and not calibrated))


@app.command()
@with_analysis_flags(study=True)
def design(
    source: Source,
    out: Out,
    flags: Flags,
    trials: Trials = None,
    seed: Seed = None,
    engines: Engines = None,
    scheduler: Scheduler = None,
) -> None:
    """Simulate a design's operating characteristics with each engine."""
    from ppl_models.cli import commands

    commands.study("design", source, out, flags, trials, seed, engines, scheduler)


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


def main(arguments: list[str] | None = None) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # what a user needs to know is in the results
            app(arguments, prog_name="ppl-models")
    except (ValueError, OSError) as error:
        from ppl_models.core.errors import InputError
        from ppl_models.report.terminal import printable

        if not isinstance(error, InputError | OSError):
            raise
        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(2)
