"""`fits.npz`: all that a fit is, with its data, as NumPy arrays and one JSON text. It holds no pickle."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.checks.diagnostics import Doubt
from ppl_models.core import InputError, Keys, Note, Outline, Record, Weighed, unknown
from ppl_models.decision import Call, Decision
from ppl_models.files.analysis import Analysis, stated_keys
from ppl_models.models.regression import Regression
from ppl_models.results.sample import Sample

FORMAT = 1
ARRAYS = ("values", "diverging", "log_ratios", "elbo_trace")


@dataclass(frozen=True)
class Stored:
    """A fit's parts. A built-in model comes as its analysis and table, and a user's own as its outline."""

    engine: str
    record: Record
    seed: int
    seconds: float | None
    options: Mapping[str, object]
    further: dict[str, np.ndarray]  # quantities that do not follow from the model
    rule: Decision | None
    analysis: Analysis | None = None
    table: pd.DataFrame | None = None
    wanted: Sequence[str] = ()
    parameters: Sequence[str] = ()
    outline: Outline | None = None
    doubts: list[Doubt] | None = None
    notes: list[Note] | None = None
    decisions: dict[str, Call] | None = None


def write(fits: Mapping[str, Sample], findings: Mapping[str, Keys], path: Path) -> None:
    """The first fit is the one that opens by default. `findings` are notes and decisions that took further fits."""
    arrays, about = dict[str, np.ndarray](), {}
    for at, (name, fit) in enumerate(fits.items()):
        assert fit.origin
        problem, origin, outline = fit.problem, fit.origin, fit.origin.outline
        entry: Keys = {"seed": origin.seed, "seconds": fit.seconds, "options": dict(origin.options)}
        entry |= {"rule": origin.rule and dict(origin.rule), "doubts": [*map(asdict, fit.doubted())]}
        if isinstance(problem, Regression):
            entry |= _model(problem, arrays)
        else:
            entry["outline"] = asdict(replace(outline, axes={}, synonyms=outline.aliases))
        known = outline.scales if isinstance(problem, Regression) else outline.parameters
        further = {each: f"{at}/further/{count}" for count, each in enumerate(fit.draws) if each not in known}
        arrays |= {key: fit.draws[each] for each, key in further.items()}
        about[name] = entry | {"further": further, "record": _packed(origin.record, str(at), arrays)}
        about[name] |= findings.get(name, {})
    text = json.dumps({"format": FORMAT, "fits": about}, default=_plain)
    np.savez(path, allow_pickle=False, about=np.frombuffer(text.encode(), np.uint8), **arrays)


def _plain(value: Any) -> object:
    return value.item() if isinstance(value, np.generic) else asdict(value)


def _model(problem: Regression, arrays: dict[str, np.ndarray]) -> Keys:
    model = problem.model.resolved(problem.priors).replace(where={})
    analysis: Keys = {"model": stated_keys(model), "defaults": problem.priors.default_texts()}
    analysis["candidates"] = dict(problem.outline.candidates) or None
    if (key := f"data/{problem.table.digest()}") not in arrays:
        arrays[key] = np.frombuffer(problem.table.as_given().to_parquet(), np.uint8)
    return {
        "analysis": analysis,
        "data": key,
        "wanted": list(problem.mean.wanted),
        "parameters": list(problem.priors.free),
    }


def _packed(record: Record, key: str, arrays: dict[str, np.ndarray]) -> Keys:
    def weighed(each: Weighed, place: object) -> Keys:
        return vars(each) | {"record": _packed(each.record, f"{key}/{place}", arrays)}

    present = {name: f"{key}/{name}" for name in ARRAYS if getattr(record, name) is not None}
    arrays |= {place: np.asarray(getattr(record, name)) for name, place in present.items()}
    shapes = {name: weighed(each, at) for at, (name, each) in enumerate(record.shapes.items())}
    plain = {"diagnostics": dict(record.diagnostics), "settings": dict(record.settings), "sampler": record.sampler}
    return {"plain": plain, "arrays": present, "shapes": shapes, "flat": record.flat and weighed(record.flat, "flat")}


def _unpacked(packed: Keys, archive: Mapping[str, np.ndarray]) -> Record:
    def weighed(each: Keys) -> Weighed:
        return replace(Weighed(**each), record=_unpacked(each["record"], archive))

    arrays: Keys = {name: archive[place] for name, place in packed["arrays"].items()}
    arrays["elbo_trace"] = arrays["elbo_trace"].tolist()
    shapes = {name: weighed(each) for name, each in packed["shapes"].items()}
    return Record(**arrays, **packed["plain"], shapes=shapes, flat=packed["flat"] and weighed(packed["flat"]))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from None
    except ValueError, LookupError, TypeError, AttributeError, EOFError, zipfile.BadZipFile, zlib.error:
        raise InputError(f"{path} is damaged, or was not written by ppl-models.") from None


def chosen(engine: str | None, names: Sequence[str]) -> str:
    if engine is not None and engine not in names:
        raise unknown("engine in this folder:", engine, names)
    return engine or names[0]


def read(path: Path, engine: str | None) -> Stored:
    with reading(path), np.load(path, allow_pickle=False) as archive:
        about = json.loads(archive["about"].tobytes())
        if about["format"] != FORMAT:
            raise InputError(f"{path} has format {about['format']!r}, and this version reads {FORMAT}. Upgrade it.")
        entry = about["fits"][name := chosen(engine, list(about["fits"]))]
        record, further = (
            _unpacked(entry["record"], archive),
            {key: archive[at] for key, at in entry["further"].items()},
        )
        rule = entry["rule"] and Decision(**entry["rule"])
        found = Stored(name, record, entry["seed"], entry["seconds"], entry["options"], further, rule)
        found = replace(found, doubts=[Doubt(**each) for each in entry["doubts"]])
        if "notes" in entry:
            calls = {subject: Call(**each) for subject, each in entry["decisions"].items()}
            found = replace(found, notes=[Note(**each) for each in entry["notes"]], decisions=calls)
        if outline := entry.get("outline"):
            return replace(found, outline=Outline(**outline | {"cautions": [Note(**x) for x in outline["cautions"]]}))
        table = pd.read_parquet(io.BytesIO(archive[entry["data"]].tobytes()))
        found = replace(found, wanted=entry["wanted"], parameters=entry["parameters"])
        return replace(found, analysis=Analysis(**entry["analysis"]), table=table)
