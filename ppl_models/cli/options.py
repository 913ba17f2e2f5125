"""The flags that describe an analysis. Those of `[model]` are named after its keys."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

MODEL, RULES, READING = "Model", "Decision and tolerances", "Reading the data"
LISTS = ("predictors", "covariates", "categorical", "varying", "effects_at", "ed", "shapes", "target_rate")

# Each flag: the table of the analysis file that it goes to, its type, its metavar and its help.
FLAGS: dict[str, tuple[str, type, str | None, str]] = {
    "model": ("model", str, "KIND", "logistic, emax or dose-response."),
    "outcome": ("model", str, "COL", "Logistic: the outcome."),
    "predictors": ("model", str, "A,B", "Logistic: the predictors; by default, every other column."),
    "formula": ("model", str, "TEXT", "Logistic: in place of those two, such as 'y ~ a * b + log(c)'."),
    "dose": ("model", str, "COL", "Doses: the dose."),
    "response": ("model", str, "COL", "Doses: a subject's response, or an arm's mean."),
    "se": ("model", str, "COL", "Doses: the standard error of an arm's mean."),
    "sd": ("model", str, "COL", "Doses: an arm's standard deviation."),
    "n_column": ("model", str, "COL", "Doses: an arm's size."),
    "events": ("model", str, "COL", "Doses: a binary outcome, or an arm's count of events."),
    "family": ("model", str, "NAME", "Doses: student-t, poisson, negative-binomial or beta-binomial."),
    "exposure": ("model", str, "COL", "Doses: the time at risk behind each count."),
    "scatter": ("model", str, "FORM", "Doses: constant, or by-dose."),
    "covariance": ("model", Path, "FILE", "Doses: the matrix of the arms' estimates, in place of --se."),
    "comparator": ("model", str, "LABEL", "Doses: an active control's label in the dose column."),
    "shapes": ("model", str, "A,B", "Of dose-response: the shapes to average; all six by default."),
    "trials_column": ("model", str, "COL", "The number of subjects behind each count."),
    "weights": ("model", str, "COL", "How many subjects had each row's binary outcome."),
    "success": ("model", str, "LABEL", "The outcome's label that counts as success."),
    "covariates": ("model", str, "A,B", "Doses: columns that add to the response, or a formula after ~."),
    "categorical": ("model", str, "A,B", "Columns of numbers that are codes of a category."),
    "reference": ("model", list[str], "COL=LEVEL", "A category's reference level."),
    "effects_at": ("model", str, "D,D", "Doses: further doses at which to report the effect."),
    "ed": ("model", str, "P,P", "Doses: the percentages of the effective doses; 90 by default."),
    "target_effect": ("model", float, "X", "Doses: find the lowest dose with this effect."),
    "target_rate": ("model", str, "R,R", "Doses: find the lowest dose with this rate, such as an LC50."),
    "group": ("model", str, "COL", "Doses: the study or population by which parameters vary."),
    "varying": ("model", str, "A,B", "Doses: which of e0, emax or size, and ed50 vary; all by default."),
    "parameterisation": ("model", str, "FORM", "Of the groups: auto, centred or non-centred."),
    "where": ("model", list[str], "COL=VALUE", "Use only the rows with this value."),
    "drop_incomplete": ("model", bool, None, "Leave out rows with a blank in a used column."),
    "prior": ("model", list[str], "NAME=PRIOR", "Such as 'toxicity=normal(-2, 0.5)' or 'hill=1'."),
    "candidate": ("", list[str], "NAME:A=X,B=Y", "A candidate and its predictors' values."),
    "candidates": ("", Path, "FILE", "A table with a row for each candidate."),
    "go": ("decision", str, "RULE", "Such as 'P(ed50 < 10) >= 0.8'."),
    "stop": ("decision", str, "RULE", "When to stop."),
    "better": ("decision", str, "WAY", "Whether a higher or a lower response is better."),
    "tolerance": ("tolerances", list[str], "GAP=X", "mean=0.1, sd=1.1 or interval=0.25."),
    "sheet": ("reading", str, "NAME", "The sheet of a workbook."),
    "candidates_sheet": ("reading", str, "NAME", "The sheet of the candidates."),
    "delimiter": ("reading", str, "CHAR", "What separates the cells."),
    "decimal": ("reading", str, "CHAR", "The decimal mark, '.' or ','."),
    "encoding": ("reading", str, "NAME", "If it is not UTF-8, UTF-16 or Windows-1252."),
    "keep_na": ("reading", bool, None, "In a text file, take NA in a category as a label."),
}
PANELS = {"model": MODEL, "reading": READING}

Flags = dict[str, Any]  # those that were used, each of its own type
Source = Annotated[Path, Argument(metavar="ANALYSIS.toml|DATA", help="An analysis file, or a table with --model.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the report and the results.")]
Seed = Annotated[int | None, Option(metavar="N", help="By default a new one, which is written out.")]
Engines = Annotated[str | None, Option(metavar="A,B", help="The engines to run.")]
Strict = Annotated[bool, Option("--strict", help="Exit with 1 unless every engine agrees.")]


def with_analysis_flags(*own: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command every flag above; it receives those that were used as `flags`.

    The columns `trials` and `n` have short spellings too, unless the command has one as its `own` option.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def flagged(**given: object) -> None:
            flags = {name: value for name in FLAGS if (value := given.pop(name)) is not None}
            command(flags=flags, **given)

        parameters = [each for each in inspect.signature(command).parameters.values() if each.name != "flags"]
        for name, (table, kind, metavar, text) in FLAGS.items():
            stem = name.removesuffix("_column")
            short = [f"--{stem}"] if stem != name and stem not in own else []
            spellings = [*short, "--" + name.replace("_", "-")]
            option = Option(*spellings, metavar=metavar, help=text, rich_help_panel=PANELS.get(table, RULES))
            keyword = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
            parameters.append(keyword.replace(annotation=Annotated[kind | None, option]))
        flagged.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        flagged.__annotations__ = {each.name: each.annotation for each in parameters}
        return flagged

    return decorate
