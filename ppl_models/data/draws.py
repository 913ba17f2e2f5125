"""Draws made elsewhere, from files and from the objects of other libraries."""

import gzip
import json
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from arviz_base import from_numpyro
from xarray import open_datatree

from ppl_models.core import InputError
from ppl_models.core.elements import as_scalars, in_order, stem
from ppl_models.data import stan
from ppl_models.data.columns import as_numbers, fold, rows_in_words
from ppl_models.data.tables import read_table, read_text

MAX_QUANTITIES, FEWEST_DRAWS = 5_000, 8
CHAIN_COLUMNS = ("chain", ".chain", "chain__")
COUNTERS = (".iteration", "iteration", "iter__", "draw", ".draw", "draw__")
OF_STAN_OR_R = {".chain", ".draw", ".iteration", "lp__", "chain__"}
OF_STANS_APPROXIMATIONS = {"log_g__", "log_q__", "lp_approx__"}
WEIGHTS = ".log_weight"
LABELLED = "other_quantities"  # in netCDF, the variable whose labels are the names that cannot be variables
LAYOUT = "Arrays are (chain, draw), or (chain, draw, ...) for a vector; give a vector from one chain as x[None]."


@dataclass(frozen=True)
class Foreign:
    """Scalar quantities, each an array (chain, draw)."""

    draws: dict[str, np.ndarray]
    sampler: bool = True
    divergences: int | None = None
    parameters: list[str] | None = None  # if the source tells them from derived quantities


def read_draws(source: object, wanted: Collection[str] = ()) -> Foreign:
    """Of a source with too many quantities, only those `wanted` are kept, as elements or as whole vectors."""
    found = _read(source)
    draws = {name: values for name, values in found.draws.items() if name != WEIGHTS}
    if WEIGHTS in found.draws and np.ptp(found.draws[WEIGHTS]) != 0:
        raise InputError(f"its draws have unequal weights ({WEIGHTS}). Resample them first, as resample_draws does.")
    if len(draws) > MAX_QUANTITIES and wanted:
        draws = {name: values for name, values in draws.items() if name in wanted or stem(name) in wanted}
    if not 0 < len(draws) <= MAX_QUANTITIES:
        advice = " Choose some with `quantities` (--quantities)." if draws else ""
        raise InputError(f"it has {len(draws):,} quantities; it needs from 1 to {MAX_QUANTITIES:,}.{advice}")
    shapes = {values.shape for values in draws.values()}
    if len(shapes) > 1:
        raise InputError(f"its quantities have different numbers of chains and draws: {sorted(shapes)}.")
    if (length := shapes.pop()[1]) < FEWEST_DRAWS:
        raise InputError(f"its chains have {length} draws each. {LAYOUT}")
    if all(np.isnan(values).any() for values in draws.values()):
        raise InputError("each of its quantities has draws that are not numbers.")
    return replace(found, draws={name: values.astype(float, order="C") for name, values in draws.items()})


def files_of(source: object) -> list[Path]:
    if isinstance(source, list | tuple):
        return [path for each in source for path in files_of(each)]
    return [Path(source).absolute()] if isinstance(source, str | PathLike) else []


def _read(source: object) -> Foreign:
    if isinstance(source, str | PathLike):
        return _file(Path(source))
    if isinstance(source, list | tuple) and source:
        return _joined([_read(each) for each in source])
    if isinstance(source, pd.DataFrame):
        return _table(source)
    if isinstance(getattr(source, "draws", None), Mapping) and hasattr(source, "sampler"):  # a Fit
        return Foreign(dict(source.draws), source.sampler, source.divergences)  # type: ignore[attr-defined]
    if hasattr(source, "get_samples"):
        return _mcmc(source)
    if hasattr(source, "posterior") or hasattr(source, "data_vars"):
        return _tree(source)
    if isinstance(source, Mapping):
        return _arrays({str(name): _numbers(name, values) for name, values in source.items()})
    raise InputError(f"a {type(source).__name__} does not hold draws that can be read.")


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
        return np.atleast_1d(array if array.dtype.kind in "fiub" else np.array(array.tolist(), float))
    except TypeError, ValueError:
        raise InputError(f"{name!r} is not an array of numbers.") from None


def _arrays(arrays: dict[str, np.ndarray]) -> Foreign:
    """Arrays lead with the chain, unless one shows that they lead with the draw, as Pyro's `Predictive` gives them."""
    if any(array.shape[1:2] in ((), (1,)) for array in arrays.values()) and len(set(map(len, arrays.values()))) == 1:
        arrays = {name: array.squeeze()[None] if len(array) > 1 else array for name, array in arrays.items()}
    draws: dict[str, np.ndarray] = {}
    for name in in_order(arrays):
        array = np.atleast_2d(arrays[name])
        if len(array) > array.shape[1]:
            raise InputError(f"{name!r} would have {len(array):,} chains of {array.shape[1]:,} draws each. {LAYOUT}")
        draws |= as_scalars(name, array)
    return Foreign(draws)


def _mcmc(mcmc: Any) -> Foreign:
    """Pyro's MCMC, or NumPyro's."""
    if type(mcmc).__module__.startswith("numpyro"):
        return _tree(from_numpyro(mcmc, log_likelihood=False))
    # ArviZ has no converter for Pyro's.
    diverged = mcmc.diagnostics().get("divergences")
    found = _read(mcmc.get_samples(group_by_chain=True))
    return replace(found, divergences=diverged and sum(map(len, diverged.values())))


def _tree(tree: Any) -> Foreign:
    posterior, draws = getattr(tree, "posterior", tree), dict[str, np.ndarray]()
    for name, variable in posterior.data_vars.items():
        if not {"chain", "draw"} <= set(variable.dims):
            raise InputError(f"{name!r} lacks the dimensions chain and draw.")
        if not name.endswith("__"):  # PyMC's transformed copies
            variable = variable.transpose("chain", "draw", ...)
            labels = [variable[dimension].values.tolist() for dimension in variable.dims[2:]]
            elements = as_scalars(name, _numbers(name, variable.values), labels)
            draws |= dict(zip(labels[0], elements.values(), strict=True)) if name == LABELLED else elements
    statistics, stated = getattr(tree, "sample_stats", {}), posterior.attrs
    divergences = int(statistics["diverging"].sum()) if "diverging" in statistics else None
    # PyMC's samplers record their time and statistics. Its approximations record nothing.
    fitted = stated.get("inference_library") == "pymc" and "sampling_time" not in stated and not statistics
    parameters = json.loads(stated["parameters"]) if "engine" in stated and "parameters" in stated else None
    return Foreign(draws, not fitted and stated.get("method") != "approximation", divergences, parameters)


def _table(frame: pd.DataFrame) -> Foreign:
    indexed = [name for name in frame.index.names if fold(name) in (*CHAIN_COLUMNS, *COUNTERS) and name not in frame]
    if indexed and frame.index.nlevels > len(indexed):
        raise InputError(f"its index is {frame.index.names}. A table needs one row a draw, and a column a quantity.")
    frame = frame.reset_index(indexed) if indexed else frame
    frame = frame.rename(columns=str).drop(columns="Unnamed: 0", errors="ignore")
    if "" in frame:
        raise InputError("one of its columns has no name.")
    if frame.empty:
        raise InputError("it has no rows.")
    if frame.columns.has_duplicates:
        raise InputError(f"it has two columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
    headings = {fold(name): name for name in frame}
    chain = [headings[name] for name in CHAIN_COLUMNS if name in headings]
    counters = [headings[name] for name in COUNTERS if name in headings and _counts(frame, headings[name])]
    order = _order(frame, chain[:1], counters[:1])

    columns = [name for name in frame if name not in chain + counters and not name.endswith("__")]
    names = stan.from_zero(columns) if headings.keys() & OF_STAN_OR_R else columns
    column_of = dict(zip(names, columns, strict=True))
    draws = {name: _column(frame, column_of[name])[order] for name in in_order(names)}
    divergences = int(np.nansum(_column(frame, "divergent__"))) if "divergent__" in frame else None
    return Foreign(draws, not headings.keys() & OF_STANS_APPROXIMATIONS, divergences)


def _counts(frame: pd.DataFrame, name: str) -> bool:
    """A model may have a quantity called `draw`. A counter has each of its whole numbers equally often."""
    values = as_numbers(frame[name])[0]
    evenly = (values % 1 == 0).all() and not np.ptp(np.unique(values, return_counts=True)[1])
    return bool(evenly or np.isnan(values).all()) or fold(name) not in ("draw", "iteration")


def _order(frame: pd.DataFrame, chain: list[str], counter: list[str]) -> np.ndarray:
    """The rows' positions as (chain, draw)."""
    chains = pd.factorize(frame[chain[0]], use_na_sentinel=False)[0] if chain else np.zeros(len(frame), int)
    if np.ptp(np.bincount(chains)):
        raise InputError(f"its chains have different lengths: {np.bincount(chains).tolist()}.")
    steps = np.nan_to_num(as_numbers(frame[counter[0]])[0]) if counter else np.zeros(len(frame))
    if np.ptp(steps) and frame.duplicated(chain + counter).any():
        raise InputError(
            f"several rows have the same {' and '.join(chain + counter)}. A table needs one row a draw, with a column "
            "for each quantity and one for the chain."
        )
    return np.lexsort((steps, chains)).reshape(chains.max() + 1, -1)


def _column(frame: pd.DataFrame, name: str) -> np.ndarray:
    numbers, words = as_numbers(frame[name])
    if words.any():
        row = int(words.argmax())
        where = rows_in_words(frame.index[[row]])
        raise InputError(f"column {name!r}, {where}: {str(frame[name].iloc[row])!r} is not a number.")
    return numbers


def _file(path: Path) -> Foreign:
    try:
        zarr = (path / "zarr.json").exists() or (path / ".zgroup").exists()
        if zarr or path.suffix.lower() in (".nc", ".netcdf"):
            options = {"engine": "zarr", "consolidated": False} if zarr else {"engine": "h5netcdf"}
            with open_datatree(path, **options) as tree:
                return _tree(tree)
        if path.is_dir():
            return _read(sorted([*path.glob("*.csv"), *path.glob("*.csv.gz")]) or path / "*.csv")
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            of_cmdstan = stan.OPENING in file.read(40)
        if of_cmdstan:
            frame, sampler = stan.read_cmdstan(read_text(path))
            return replace(_table(frame), sampler=sampler)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} cannot be read ({error}).") from None
    return _table(read_table(path))


def _joined(parts: list[Foreign]) -> Foreign:
    """Several files as the chains of one run."""
    first = parts[0]
    lengths = {values.shape[1] for part in parts for values in part.draws.values()}
    alike = all(part.draws.keys() == first.draws.keys() and part.sampler == first.sampler for part in parts)
    if len(lengths) > 1 or not alike:
        raise InputError("its parts differ in their quantities, length or method, so they are not chains of one run.")
    draws = {name: np.concatenate([part.draws[name] for part in parts]) for name in first.draws}
    counted = [part.divergences for part in parts if part.divergences is not None]
    return replace(first, draws=draws, divergences=sum(counted) if counted else None)
