"""The analysis file: everything that a run needs, as TOML."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Callable, Mapping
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
from ppl_models.files.folder import ANALYSIS_FILE, Folder
from ppl_models.files.tables import Reading, read_table
from ppl_models.models.emax.spec import Emax
from ppl_models.models.logistic.spec import Logistic
from ppl_models.models.settings import RegressionModel

FORMAT = 1
HEADING = (
    "# The priors that [defaults] repeats were set from these data. For other data, delete them from [model.priors].\n"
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
    numbers = {name: value for name, value in given.items() if name != "device"}
    return given | TypeAdapter(dict[str, int | float]).validate_python(numbers)


def _format(given: Any) -> int:
    if given != FORMAT:
        raise InputError(
            f"The analysis file has format {given!r}, and this version reads {FORMAT}. Upgrade ppl-models."
        )
    return FORMAT


class Analysis(Settings):
    """The contents of an analysis file. `arguments()` gives them in the form that `fit` and `compare` take."""

    format: Annotated[int, PlainValidator(_format)] = FORMAT
    data: Path | None = None
    seed: Any = None
    engines: Annotated[
        list[str] | None, PlainValidator(lambda given: None if given is None else engines_named(given))
    ] = None
    engine: str | None = None
    options: Annotated[dict[str, Any], AfterValidator(_options)] = {}  # noqa: RUF012
    reading: Reading = Reading()
    model: Annotated[Any, PlainValidator(_model)]
    defaults: dict[str, str] = {}  # noqa: RUF012 - those of the model's priors that were written out, not chosen
    candidates: Any = None  # a table for each, or the path of a file
    decision: Decision | None = None
    tolerances: Tolerances = Tolerances()
    calibration: dict[str, Any] = {}  # noqa: RUF012
    design: dict[str, Any] = {}  # noqa: RUF012

    def table(self, outcomes: bool = True) -> pd.DataFrame | None:
        """A design's table needs no `outcomes`."""
        if self.data is None:
            return None
        every_column = getattr(self.model, "predictors", ()) is None
        columns = [name for name in self.model.column_names if outcomes or name not in self.model.outcome_columns]
        return read_table(self.data, list(dict.fromkeys(columns)), only=not every_column, **dict(self.reading))

    def candidate_values(self) -> Any:
        if not isinstance(self.candidates, str | Path):
            return self.candidates
        reading: dict[str, Any] = dict(self.reading) | {"sheet": self.reading.candidates_sheet}
        try:
            return read_table(self.candidates, getattr(self.model, "predictors", None) or (), **reading)
        except InputError as error:
            cause = str(error).replace("`sheet` (--sheet)", "`candidates_sheet` (--candidates-sheet)")
            raise InputError(f"The candidates in {cause}") from None

    def arguments(self, outcomes: bool | None = None) -> dict[str, Any]:
        """The model, data, candidates, decision and seed, with the files read."""
        try:
            data = self.table(outcomes is not False)
        except InputError:
            if outcomes is not None or not self.design:
                raise
            data = self.table(outcomes=False)
        candidates, model = self.candidate_values(), self.model
        if outcomes is False or (outcomes is None and self.design):  # each simulated trial has defaults of its own
            model = model.replace(priors={k: v for k, v in model.priors.items() if str(v) != self.defaults.get(k)})
        return {
            "model": model,
            "data": data,
            "candidates": candidates,
            "decision": self.decision,
            "seed": self.seed,
        }

    @property
    def files(self) -> list[Path]:
        return [Path(each) for each in (self.data, self.candidates) if isinstance(each, str | Path)]

    @staticmethod
    def write(
        model: RegressionModel,
        table: Callable[[], pd.DataFrame | None],
        candidates: Mapping[str, Any],
        source: Analysis | None,
        settings: dict[str, Any],
        draft: Path,
        folder: Folder,
    ) -> None:
        """Write the analysis with every setting spelled out. Data that came from no file are saved beside it."""
        data = None
        if source:
            written = {name: prior for name, prior in source.defaults.items() if str(model.priors.get(name)) == prior}
            settings["defaults"] = written | settings.get("defaults", {})
            data = source.data and _path_from(folder.path, source.data)
            settings = {
                "reading": source.reading,
                "calibration": source.calibration,
                "design": source.design,
            } | settings
        elif (frame := table()) is not None:
            frame.to_parquet(file := draft / "data.parquet")
            data, model = file.rename(draft / folder.name_for_data(file)).name, model.replace(where={})
        stated = model.model_dump(exclude_none=True, exclude=set() if model.where else {"where"})
        settings = {"data": data, "model": {"kind": model.kind} | stated, **settings, "candidates": dict(candidates)}
        content: dict[str, Any] = {"format": FORMAT}
        for key, value in settings.items():
            if value or value == 0:
                content[key] = value.model_dump(exclude_none=True) if isinstance(value, BaseModel) else value
        (draft / ANALYSIS_FILE).write_text(HEADING + tomli_w.dumps(content), encoding="utf-8")


def _path_from(folder: Path, file: Path) -> str:
    """Resolved, since `..` out of a linked folder leads somewhere else."""
    try:
        return Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    except ValueError:  # on Windows, no relative path leads to another drive
        return file.resolve().as_posix()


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
    except RecursionError:
        raise InputError(f"{path} nests its tables or lists too deeply to be an analysis file.") from None
    _format(settings.get("format", FORMAT))
    return settings | {
        key: path.parent / settings[key] for key in ("data", "candidates") if isinstance(settings.get(key), str)
    }


def load(path: str | PathLike[str]) -> Analysis:
    """Read an analysis file. `ppl.compare(**ppl.load(path).arguments())` runs it."""
    return Analysis(**read_settings(Path(path)))
