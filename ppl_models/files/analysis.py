"""The analysis file: everything that a run needs, as TOML."""

import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated

import pandas as pd
import tomli_w
from pydantic import AfterValidator, BaseModel, PlainValidator, TypeAdapter

from ppl_models.checks.agreement import Tolerances
from ppl_models.core import Candidates, InputError, Keys, Settings
from ppl_models.data.tables import Reading, read_table
from ppl_models.decision import Decision
from ppl_models.engines import engines_named
from ppl_models.files.folder import ANALYSIS_FILE, Folder
from ppl_models.models.settings import RegressionModel
from ppl_models.specs import BuiltIn, model_of
from ppl_models.specs.covariates import doubtful
from ppl_models.specs.dose_response import DoseModel
from ppl_models.specs.logistic import Logistic

FORMAT = 1
MAX_BYTES = 2**24
HEADING = "The priors that [defaults] repeats were set from these data. For other data, delete them from [model.priors]"


def _model(given: object) -> BuiltIn:
    if isinstance(given, BuiltIn):
        return given
    if not isinstance(given, Mapping) or "kind" not in given:
        raise InputError("Name the model's `kind` (--model): logistic, emax or dose-response.")
    return model_of(dict(given))


def _engines(given: object) -> list[str] | None:
    return None if given is None else [engine.name for engine in engines_named(given)]


def _options(given: Keys) -> Keys:
    for name in {"model", "data", "engine", "seed", "candidates", "decision", "progress"}.intersection(given):
        raise InputError(f"{name!r} is a key of its own, not an engine's option.")
    numbers = {name: value for name, value in given.items() if name != "device"}
    return given | TypeAdapter(dict[str, int | float]).validate_python(numbers)


def _format(given: object) -> int:
    if given != FORMAT:
        versions = f"format {given!r}, and this version reads {FORMAT}"
        raise InputError(f"The analysis file has {versions}. Upgrade ppl-models.")
    return FORMAT


class Analysis(Settings):
    """The contents of an analysis file. `arguments()` gives them in the form that `fit` and `compare` take."""

    format: Annotated[int, PlainValidator(_format)] = FORMAT
    data: Path | None = None
    seed: object = None
    engines: Annotated[list[str] | None, PlainValidator(_engines)] = None
    engine: str | None = None
    by: str | None = None
    options: Annotated[Keys, AfterValidator(_options)] = {}  # noqa: RUF012
    reading: Reading = Reading()
    model: Annotated[BuiltIn, PlainValidator(_model)]
    defaults: dict[str, str] = {}  # noqa: RUF012 - those of the model's priors that were written out, not chosen
    candidates: object = None  # a table for each, or the path of a file
    decision: Decision | None = None
    tolerances: Tolerances = Tolerances()
    calibration: Keys = {}  # noqa: RUF012
    design: Keys = {}  # noqa: RUF012
    interim: Keys = {}  # noqa: RUF012

    def table(self, outcomes: bool = True) -> pd.DataFrame | None:
        """A design's table needs no `outcomes`."""
        if self.data is None:
            return None
        every_column = isinstance(self.model, Logistic) and self.model.predictor_columns is None
        columns = [name for name in self.model.column_names if outcomes or name not in self.model.outcome_keys.yielded]
        columns += [self.by] if self.by else []
        try:
            return read_table(self.data, list(dict.fromkeys(columns)), only=not every_column, **dict(self.reading))
        except InputError:
            if not (parts := doubtful(self.model.covariates) if isinstance(self.model, DoseModel) else []):
                raise
            return read_table(self.data, [name for name in columns if name not in parts], **dict(self.reading))

    def candidate_values(self) -> object:
        if not isinstance(self.candidates, str | Path):
            return self.candidates
        reading: Keys = dict(self.reading) | {"sheet": self.reading.candidates_sheet}
        predictors = self.model.predictor_columns if isinstance(self.model, Logistic) else None
        try:
            return read_table(self.candidates, predictors or (), **reading)
        except InputError as error:
            cause = str(error).replace("`sheet` (--sheet)", "`candidates_sheet` (--candidates-sheet)")
            raise InputError(f"The candidates in {cause}") from None

    def arguments(self, outcomes: bool | None = None) -> Keys:
        """The model, data, candidates, decision and seed, with the files read."""
        if self.by:
            raise InputError(f"The analysis has many data sets, by {self.by!r}. Only `fit` and `fit_many` take those.")
        try:
            data = self.table(outcomes is not False)
        except InputError:
            if outcomes is not None or not self.design:
                raise
            data = self.table(outcomes=False)
        candidates, model = self.candidate_values(), self.model
        if outcomes is False or (outcomes is None and self.design):  # each simulated trial has defaults of its own
            model = self.without_defaults()
        return {"model": model, "data": data, "candidates": candidates, "decision": self.decision, "seed": self.seed}

    def without_defaults(self) -> BuiltIn:
        """The model with only those priors that the user chose."""
        chosen = {name: prior for name, prior in self.model.priors.items() if str(prior) != self.defaults.get(name)}
        return self.model.replace(priors=chosen)

    @property
    def files(self) -> list[Path]:
        return [Path(each) for each in (self.data, self.candidates) if isinstance(each, str | Path)]


def read_settings(path: Path) -> Keys:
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
    if isinstance(model := settings.get("model"), dict) and isinstance(model.get("covariance"), str):
        model["covariance"] = path.parent / model["covariance"]
    if isinstance(design := settings.get("design"), dict) and isinstance(design.get("truth"), str):
        design["truth"] = path.parent / design["truth"]
    paths = [key for key in ("data", "candidates") if isinstance(settings.get(key), str)]
    return settings | {key: path.parent / settings[key] for key in paths}


def load(path: str | PathLike[str]) -> Analysis:
    """Read an analysis file. `ppl.compare(**ppl.load(path).arguments())` runs it."""
    return Analysis(**read_settings(Path(path)))


@dataclass(frozen=True)
class Recipe:
    model: RegressionModel
    table: Callable[[], pd.DataFrame | None]  # saved beside the file, if the data came from none
    defaults: Mapping[str, str]  # those of the model's priors that were written out, not chosen
    candidates: Candidates | None  # None for those of the source, as it names them
    settings: Mapping[str, object]  # the file's other keys

    def write(self, folder: Folder, draft: Path, source: Analysis | None) -> None:
        """`source` is the analysis that the run came from, if any."""
        model, data, defaults, inherited = self.model, None, self.defaults, {}
        if source:
            unedited = {name: prior for name, prior in source.defaults.items() if str(model.priors.get(name)) == prior}
            data, defaults = source.data and _path_from(folder.path, source.data), {**unedited, **defaults}
            inherited = {"reading": source.reading, "calibration": source.calibration, "design": source.design}
            inherited["interim"] = source.interim
            if isinstance(truth := source.design.get("truth"), Path):
                inherited["design"] = source.design | {"truth": _path_from(folder.path, truth)}
        elif (frame := self.table()) is not None:
            frame.to_parquet(file := draft / "data.parquet")
            data, model = file.rename(draft / folder.name_for_data(file)).name, model.replace(where={})
        keys = {"format": FORMAT, "data": data, "model": stated_keys(model), **inherited, **self.settings}
        candidates = source.candidates if source and self.candidates is None else self.candidates
        keys["candidates"] = (
            _path_from(folder.path, Path(candidates)) if isinstance(candidates, str | Path) else candidates
        )
        keys["defaults"] = defaults
        keys |= {key: each.model_dump(exclude_none=True) for key, each in keys.items() if isinstance(each, BaseModel)}
        content = {key: value for key, value in keys.items() if value or value == 0}
        heading = f"# {HEADING}.\n" if defaults else ""
        (draft / ANALYSIS_FILE).write_text(heading + tomli_w.dumps(content), encoding="utf-8")


def stated_keys(model: RegressionModel) -> Keys:
    return {"kind": model.kind} | model.model_dump(exclude_none=True)


def _path_from(folder: Path, file: Path) -> str:
    """Resolved, since `..` out of a linked folder leads somewhere else."""
    try:
        return Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    except ValueError:  # on Windows, no relative path leads to another drive
        return file.resolve().as_posix()
