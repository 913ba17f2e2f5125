"""What the commands on a saved fit read and print."""

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import typer

import ppl_models as ppl
from ppl_models.cli.support import show, split
from ppl_models.core import ExtrapolationWarning, InputError, Keys, MisfitWarning, UntrustedFitWarning, printable
from ppl_models.data.columns import as_numbers, fold
from ppl_models.files.folder import Folder
from ppl_models.models.regression import Regression
from ppl_models.report import exports, terminal
from ppl_models.report.page import Table
from ppl_models.specs.further_tables import needed_columns

PREDICTIONS = "predictions.csv"
CAUTIONS = UntrustedFitWarning, MisfitWarning, ExtrapolationWarning


@contextmanager
def cautions() -> Iterator[None]:
    """There is no report to hold them, so they are printed. An untrusted fit exits with 1."""
    with warnings.catch_warnings(record=True) as caught:
        for kind in CAUTIONS:
            warnings.simplefilter("always", kind)
        yield
    for message in dict.fromkeys(str(each.message) for each in caught):
        print(f"Warning: {printable(message)}", file=sys.stderr)
    if any(each.category is UntrustedFitWarning for each in caught):
        raise typer.Exit(1)


def read(fit: ppl.Fit, path: Path, **reading: Any) -> pd.DataFrame:
    if not isinstance(problem := fit.problem, Regression):
        raise InputError("New rows need the fit of a built-in model.")
    needed = needed_columns(problem)
    reading["delimiter"] = "\t" if reading["delimiter"] == r"\t" else reading["delimiter"]
    return ppl.read_table(path, needed, **reading)


def check_destination(out: Path | None, source: Path) -> None:
    if out and out.suffix.lower() != ".csv":
        Folder(out, [source]).check([PREDICTIONS])
    elif out and (out.exists() or not out.parent.is_dir()):
        raise InputError(f"{out} {'exists already' if out.exists() else 'is in no folder'}. Choose another (--out).")


def write_predictions(table: pd.DataFrame, found: pd.DataFrame, out: Path | None, source: Path) -> None:
    """Beside the table's own columns, of which any with a result's name gives way."""
    taken = [*map(fold, found.columns)]
    own = table.loc[found.index].rename(columns=lambda name: f"{name} (given)" if fold(name) in taken else name)
    whole = pd.concat([own, found], axis=1)
    if out is None:
        exports.write_csv(exports.with_text(whole, printable), sys.stdout)
    elif out.suffix.lower() == ".csv":
        exports.write_csv(whole, out)
    else:
        with Folder(out, [source]).writing(replace_run=False) as draft:
            exports.write_csv(whole, draft / PREDICTIONS)
        out = out / PREDICTIONS
    if out:
        show(f"Wrote {len(found):,} predictions to {printable(out)}")
    if left_out := len(table) - len(found):
        print(f"{left_out:,} incomplete rows were left out.", file=sys.stderr)
    if far := found["extrapolation"].sum():
        warnings.warn(f"{far:,} of the rows lie outside the data. See `extrapolation`.", ExtrapolationWarning, 1)


def show_table(columns: Mapping[str, Sequence[str]], caption: str = "") -> None:
    show(terminal.table(Table(list(columns), list(zip(*columns.values(), strict=True)), caption)))


def show_size(found: ppl.SampleSize) -> None:
    shares = {name: [f"{share:.1%}" for share in found.table[name]] for name in (found.measure, "error")}
    show(f"{found}\n")
    show_table({"n": [f"{n:,}" for n in found.table["n"]], **shares}, "The sizes that were tried.")


def show_assurance(
    folder: Path, engine: str | None, dose: str, n: str | None, target: float | None, trial: Keys
) -> None:
    if (n is None) == (target is None):
        raise InputError("Give the size of an arm (--n), or else the assurance to find it for (--target).")
    sizes, words = as_numbers(pd.Series(split(n or ""), dtype=object))
    if words.any() or not (split(dose) and (len(sizes) or target is not None)):
        raise InputError("--dose and --n each take numbers joined by commas.")
    fit = ppl.load_fit(folder, engine)
    if target is not None:
        show("\n".join(f"Dose {printable(each)}: {fit.sample_size(each, target, **trial)}" for each in split(dose)))
        return
    table = pd.DataFrame(fit.assurance(split(dose), sizes.tolist(), **trial))
    shares = {name: [f"{share:.1%}" for share in table[name]] for name in ("assurance", "error")}
    caption = f"The chance of passing a one-sided test at {trial['alpha']:g}, and its Monte Carlo error."
    show_table({"dose": list(table["dose"]), "n an arm": [f"{each:,.0f}" for each in table["n"]], **shares}, caption)


def show_performance(scores: pd.DataFrame) -> None:
    from ppl_models.report import tables

    show(terminal.table(tables.performance(scores.to_dict("index"))))


def show_ranking(ranking: pd.DataFrame) -> None:
    columns = {"model": list(ranking.index)}
    columns |= {name.replace("_", " "): [f"{x:,.1f}" for x in ranking[name]] for name in ranking.columns[:-1]}
    columns["unreliable rows"] = [f"{count:,}" for count in ranking["unreliable_rows"]]
    show_table(columns, "By PSIS-LOO, the best first. A difference within two of its standard errors decides nothing.")
