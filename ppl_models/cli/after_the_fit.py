"""The commands that put questions to a saved fit."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ppl_models as ppl
from ppl_models.cli.options import Flags

Saved = Annotated[Path, Argument(metavar="DIR", help="The folder that `fit` or `compare` wrote.")]
Engine = Annotated[str | None, Option(metavar="NAME", help="Whose fit to use; by default, the yardstick's.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
Delimiter = Annotated[str | None, Option(metavar="CHAR", help="What separates the cells.")]
Decimal = Annotated[str | None, Option(metavar="CHAR", help="The decimal mark, '.' or ','.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="If it is not UTF-8, UTF-16 or Windows-1252.")]
Drop = Annotated[bool, Option("--drop-incomplete", help="Leave out rows with a blank in a used column.")]


def predict(
    folder: Saved,
    new_rows: Annotated[Path, Argument(metavar="NEW_ROWS", help="A table with the model's predictors.")],
    kind: Annotated[str, Option("--kind", metavar="KIND", help="mean, or a new observation.")] = "mean",
    new_groups: Annotated[bool, Option("--new-groups", help="Allow groups that the fit has not seen.")] = False,
    out: Annotated[Path | None, Option(metavar="PATH", help="A .csv file, or a folder for predictions.csv.")] = None,
    engine: Engine = None,
    drop_incomplete: Drop = False,
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Score new doses, subjects, groups or candidates. They are printed as CSV, unless there is an --out."""
    from ppl_models.cli import later

    later.check_destination(out, new_rows)
    with later.cautions():
        fit = ppl.load_fit(folder, engine)
        table = later.read(fit, new_rows, sheet=sheet, delimiter=delimiter, decimal=decimal, encoding=encoding)
        found = fit.predict(table, kind, new_groups=new_groups, drop_incomplete=drop_incomplete)
        later.write_predictions(table, found, out, new_rows)


def probability(
    folder: Saved,
    events: Annotated[list[str], Argument(metavar="EVENT...", help="Such as 'effect[75] - effect[25] > 0.1'.")],
    engine: Engine = None,
) -> None:
    """The posterior probability of any event."""
    from ppl_models.cli import later

    with later.cautions():
        fit = ppl.load_fit(folder, engine)
        later.show_table({"event": events, "probability": [f"{fit.probability(event):.4f}" for event in events]})


def assurance(
    folder: Saved,
    dose: Annotated[str, Option(metavar="D,D", help="The doses to consider.")],
    n: Annotated[str | None, Option(metavar="N,N", help="Subjects in each of the two arms.")] = None,
    target: Annotated[float | None, Option(metavar="X", help="In place of --n: find it for this assurance.")] = None,
    better: Annotated[str | None, Option(metavar="WAY", help="higher or lower; by default, as the fit's rule.")] = None,
    alpha: Annotated[float, Option(metavar="X", help="The level of the one-sided test.")] = 0.025,
    against: Annotated[str, Option(metavar="D", help="The other arm's dose, or the comparator's label.")] = "0",
    sd: Annotated[float | None, Option(metavar="X", help="The subjects' sd, if it is known.")] = None,
    exposure: Annotated[float | None, Option(metavar="X", help="Each subject's time at risk, for counts.")] = None,
    group: Annotated[str | None, Option(metavar="LABEL", help="A known group; by default, a new one.")] = None,
    engine: Engine = None,
) -> None:
    """The chance that a two-arm confirmatory trial succeeds, by dose and size."""
    from ppl_models.cli import later

    trial: Flags = {
        "better": better,
        "alpha": alpha,
        "against": against,
        "sd": sd,
        "exposure": exposure,
        "group": group,
    }
    with later.cautions():
        later.show_assurance(folder, engine, dose, n, target, trial)


def performance(
    folder: Saved,
    held_out: Annotated[Path | None, Option(metavar="FILE", help="A table that was not fitted.")] = None,
    engine: Engine = None,
    drop_incomplete: Drop = False,
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """A risk model's AUC, Brier score and calibration slope."""
    from ppl_models.cli import later

    with later.cautions():
        fit, reading = ppl.load_fit(folder, engine), {"sheet": sheet, "delimiter": delimiter, "decimal": decimal}
        table = later.read(fit, held_out, encoding=encoding, **reading) if held_out else None
        later.show_performance(fit.performance(table, drop_incomplete=drop_incomplete))


def compare_models(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Saved fits of the same outcomes.")],
) -> None:
    """Rank models by leave-one-out cross-validation."""
    from ppl_models.cli import later

    with later.cautions():
        later.show_ranking(ppl.compare_models({str(folder): ppl.load_fit(folder) for folder in folders}))


COMMANDS = predict, probability, assurance, performance, compare_models
