"""The analysis file: everything that a run needs, as TOML."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import tomli_w
from pydantic import AfterValidator, BaseModel, PlainValidator, TypeAdapter

from ppl_models.core.errors import InputError, unknown
from ppl_models.core.settings import Settings
from ppl_models.core.tolerances import Tolerances
from ppl_models.decision import Decision
from ppl_models.engines import engines_named
from ppl_models.files.tables import Reading, read_table
from ppl_models.models.emax.spec import Emax
from ppl_models.models.logistic.spec import Logistic
from ppl_models.models.regression import Regression
from ppl_models.models.settings import RegressionModel

FORMAT = 1
ANALYSIS_FILE, DATA_FILE = "analysis.toml", "analysis-data.parquet"
HEADING = (
    "# Default priors are written out for these data. To use other data, delete the priors that you did not choose.\n"
)
MAX_BYTES = 2**24
MODELS: dict[str, type[RegressionModel]] = {"logistic": Logistic, "emax": Emax}


def _model(given: Any) -> RegressionModel:
    if isinstance(given, RegressionModel):
        return given
    if not isinstance(given, Mapping) or "kind" not in given:
        raise InputError("Name the model's `kind` (--model): logistic or emax.")
    if (kind := str(given["kind"]).lower()) not in MODELS:
        raise unknown("kind of model", given["kind"], MODELS)
    return MODELS[kind](**{key: value for key, value in given.items() if key != "kind"})


def _options(given: Any) -> dict[str, Any]:
    for name in {"model", "data", "engine", "seed", "candidates", "decision", "progress"}.intersection(given):
        raise InputError(f"{name!r} is a key of its own, not an engine's option.")
    return TypeAdapter(dict[str, int | float]).validate_python(given)


def _format(given: Any) -> int:
    if given != FORMAT:
        raise InputError(
            f"The analysis file has format {given!r}, and this version reads {FORMAT}. Upgrade ppl-models."
        )
    return FORMAT


class Analysis(Settings):
    """The contents of an analysis file. `arguments()` gives them in the form that `fit` and `compare` take."""

    format: Annotated[int, PlainValidator(_format)] = FORMAT
    data: Path
    seed: Any = None
    engines: Annotated[
        list[str] | None, PlainValidator(lambda given: None if given is None else engines_named(given))
    ] = None
    engine: str | None = None
    options: Annotated[dict[str, Any], AfterValidator(_options)] = {}  # noqa: RUF012
    reading: Reading = Reading()
    model: Annotated[Any, PlainValidator(_model)]
    candidates: Any = None  # a table for each, or the path of a file
    decision: Decision | None = None
    tolerances: Tolerances = Tolerances()
    calibration: dict[str, Any] = {}  # noqa: RUF012
    design: dict[str, Any] = {}  # noqa: RUF012

    def table(self) -> pd.DataFrame:
        every_column = getattr(self.model, "predictors", ()) is None
        return read_table(self.data, self.model.column_names, only=not every_column, **dict(self.reading))

    def candidate_values(self) -> Any:
        if not isinstance(self.candidates, str | Path):
            return self.candidates
        reading: dict[str, Any] = dict(self.reading) | {"sheet": self.reading.candidates_sheet}
        try:
            return read_table(self.candidates, getattr(self.model, "predictors", None) or (), **reading)
        except InputError as error:
            cause = str(error).replace("`sheet` (--sheet)", "`candidates_sheet` (--candidates-sheet)")
            raise InputError(f"The candidates in {cause}") from None

    def arguments(self) -> dict[str, Any]:
        """The model, data, candidates, decision and seed, with the files read."""
        return {
            "model": self.model,
            "data": self.table(),
            "candidates": self.candidate_values(),
            "decision": self.decision,
            "seed": self.seed,
        }

    @property
    def files(self) -> list[Path]:
        return [self.data, *([Path(self.candidates)] if isinstance(self.candidates, str | Path) else [])]

    @staticmethod
    def write(
        problem: Regression, source: Analysis | None, settings: dict[str, Any], draft: Path, folder: Path
    ) -> None:
        """Write the analysis with every default spelled out. Data that came from no file are saved beside it."""
        if source:
            # Resolved, since `..` out of a linked folder leads somewhere else.
            data = Path(os.path.relpath(source.data.resolve(), folder.resolve())).as_posix()
            settings = {
                "reading": source.reading,
                "calibration": source.calibration,
                "design": source.design,
            } | settings
        else:
            data = DATA_FILE
            problem.table.as_given().to_parquet(draft / data)
        model = problem.resolved_model()
        content = {"format": FORMAT, "data": data, "model": {"kind": model.kind} | model.model_dump(exclude_none=True)}
        for key, value in (settings | {"candidates": dict(problem.candidates)}).items():
            if value or value == 0:
                content[key] = value.model_dump(exclude_none=True) if isinstance(value, BaseModel) else value
        (draft / ANALYSIS_FILE).write_text(HEADING + tomli_w.dumps(content), encoding="utf-8")


def read_settings(path: Path) -> dict[str, Any]:
    """An analysis file's keys, with its paths made independent of it."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for an analysis file.")
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    _format(settings.get("format", FORMAT))
    return settings | {
        key: path.parent / settings[key] for key in ("data", "candidates") if isinstance(settings.get(key), str)
    }


def load(path: str | PathLike[str]) -> Analysis:
    """Read an analysis file. `ppl.compare(**ppl.load(path).arguments())` runs it."""
    return Analysis(**read_settings(Path(path)))
