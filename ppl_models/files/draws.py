"""Draws made elsewhere, from files and from the objects of other libraries."""

from __future__ import annotations

import gzip
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.core.columns import Columns, fold
from ppl_models.core.errors import InputError
from ppl_models.core.terms import element_names
from ppl_models.files.tables import read_table

MAX_QUANTITIES, FEWEST_DRAWS = 5_000, 8
CHAIN_COLUMNS = ("chain", ".chain", "chain__")
COUNTERS = ("draw", "iteration", ".draw", ".iteration")


@dataclass(frozen=True)
class Foreign:
    """Scalar quantities, each an array (chain, draw)."""

    draws: dict[str, np.ndarray]
    sampler: bool = True
    divergences: int | None = None


def read_draws(source: Any) -> Foreign:
    found = _read(source)
    if not 0 < len(found.draws) <= MAX_QUANTITIES:
        raise InputError(f"it has {len(found.draws):,} quantities; it needs from 1 to {MAX_QUANTITIES:,}.")
    shapes = {values.shape for values in found.draws.values()}
    if len(shapes) > 1:
        raise InputError(f"its quantities have different numbers of chains and draws: {sorted(shapes)}.")
    if (length := shapes.pop()[1]) < FEWEST_DRAWS:
        raise InputError(
            f"its chains have {length} draws each. Arrays are (chain, draw), or (chain, draw, ...) for a vector."
        )
    for name, values in found.draws.items():
        if np.isnan(values).any():
            raise InputError(f"{name!r} has draws that are not numbers.")
    return found


def _read(source: Any) -> Foreign:
    if isinstance(source, str | PathLike):
        return _file(Path(source))
    if isinstance(source, list | tuple) and source:
        return _joined([_read(each) for each in source])
    if isinstance(source, pd.DataFrame):
        return _table(source)
    if hasattr(source, "get_samples"):
        return _mcmc(source)
    if hasattr(source, "posterior") or hasattr(source, "data_vars"):
        return _tree(source)
    if isinstance(source, Mapping):
        return Foreign(
            {name: row for key, values in source.items() for name, row in _elements(str(key), values).items()}
        )
    raise InputError(f"a {type(source).__name__} does not hold draws that can be read.")


def _elements(name: str, values: Any, labels: Sequence[Sequence[Any]] | None = None) -> dict[str, np.ndarray]:
    """An array (draw), (chain, draw) or (chain, draw, ...) as scalar quantities."""
    try:
        array = np.atleast_2d(np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, dtype=float))
    except (TypeError, ValueError):
        raise InputError(f"{name!r} is not an array of numbers.") from None
    if np.prod(array.shape[2:]) > MAX_QUANTITIES:
        raise InputError(f"{name!r} has {np.prod(array.shape[2:]):,} elements; the limit is {MAX_QUANTITIES:,}.")
    names = element_names(name, labels or [range(size) for size in array.shape[2:]])
    return dict(zip(names, np.moveaxis(array.reshape(*array.shape[:2], len(names)), -1, 0).copy(), strict=True))


def _mcmc(mcmc: Any) -> Foreign:
    """Pyro's MCMC, or NumPyro's."""
    if type(mcmc).__module__.startswith("numpyro"):
        from arviz_base import from_numpyro

        return _tree(from_numpyro(mcmc, log_likelihood=False))
    # ArviZ's converter for Pyro exists in one of its generations only.
    diverged = mcmc.diagnostics().get("divergences")
    return replace(
        _read(mcmc.get_samples(group_by_chain=True)), divergences=diverged and sum(map(len, diverged.values()))
    )


def _tree(tree: Any) -> Foreign:
    from ppl_models.files.netcdf import LABELLED

    posterior, draws = getattr(tree, "posterior", tree), dict[str, np.ndarray]()
    for name, variable in posterior.data_vars.items():
        if not {"chain", "draw"} <= set(variable.dims):
            raise InputError(f"{name!r} lacks the dimensions chain and draw.")
        if not name.endswith("__"):  # PyMC's transformed copies
            variable = variable.transpose("chain", "draw", ...)
            labels = [variable[dimension].values.tolist() for dimension in variable.dims[2:]]
            elements = _elements(name, variable.values, labels)
            draws |= dict(zip(labels[0], elements.values(), strict=True)) if name == LABELLED else elements
    statistics = getattr(tree, "sample_stats", {})
    divergences = int(statistics["diverging"].sum()) if "diverging" in statistics else None
    return Foreign(draws, posterior.attrs.get("method") != "approximation", divergences)


def _table(frame: pd.DataFrame) -> Foreign:
    chain = next((name for name in frame.columns if fold(name) in CHAIN_COLUMNS), None)
    diverged = [name for name in frame.columns if name == "divergent__"]
    bookkeeping = [
        name for name in frame.columns if fold(name) in (*CHAIN_COLUMNS, *COUNTERS) or str(name).endswith("__")
    ]
    names = [name for name in frame.columns if name not in bookkeeping]
    columns = Columns(frame, [*names, *diverged], [] if chain is None else [chain], infinite=True)
    chains = np.zeros(len(frame), int) if chain is None else pd.factorize(columns[chain])[0]
    if np.ptp(np.bincount(chains)):
        raise InputError(f"its chains have different lengths: {np.bincount(chains).tolist()}.")
    order = np.argsort(chains, kind="stable").reshape(chains.max() + 1, -1)
    return Foreign(
        {str(name): columns[name][order] for name in names}, True, int(columns[diverged[0]].sum()) if diverged else None
    )


def _file(path: Path) -> Foreign:
    try:
        if path.is_dir():
            return _read(sorted([*path.glob("*.csv"), *path.glob("*.csv.gz")]) or path / "*.csv")
        if path.suffix.lower() in (".nc", ".netcdf"):
            from xarray import open_datatree

            with open_datatree(path, engine="h5netcdf") as tree:
                return _tree(tree)
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            opening = file.read(40)
            if opening.startswith(b"# stan_version") or path.suffix == ".gz":
                return _cmdstan((opening + file.read()).decode())
    except (OSError, EOFError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read ({error}).") from None
    return _table(read_table(path))


def _cmdstan(text: str) -> Foreign:
    """Only the older ArviZ reads these, and it takes ADVI's mean for a draw."""
    settings = dict(reversed(re.findall(r"^#\s*(\w+) = (\S+)", text, re.MULTILINE)))
    method = settings.get("method")
    if method not in ("sample", "variational", "pathfinder", "laplace"):
        raise InputError(f"it is not CmdStan's output of draws (its method is {method}).")
    if settings.get("save_warmup") in ("1", "true") and "# Adaptation terminated" in text:
        text = re.findall(r"^lp__.*\n", text, re.MULTILINE)[0] + text[text.index("# Adaptation terminated") :]
    try:
        frame = pd.read_csv(io.StringIO(text), comment="#")
    except ValueError as error:
        raise InputError(f"it cannot be read as CmdStan's output ({error}).") from None

    def bracketed(name: str) -> str:  # Stan counts from 1, and every other source from 0
        stem, *indices = name.split(".")
        return (
            f"{stem}[{','.join(str(int(index) - 1) for index in indices)}]"
            if indices and all(map(str.isdigit, indices))
            else name
        )

    return replace(_table(frame[int(method == "variational") :].rename(columns=bracketed)), sampler=method == "sample")


def _joined(parts: list[Foreign]) -> Foreign:
    """Several files as the chains of one run."""
    first = parts[0]
    lengths = {values.shape[1] for part in parts for values in part.draws.values()}
    if len(lengths) > 1 or any(
        part.draws.keys() != first.draws.keys() or part.sampler != first.sampler for part in parts
    ):
        raise InputError("its parts differ in their quantities, length or method, so they are not chains of one run.")
    draws = {name: np.concatenate([part.draws[name] for part in parts]) for name in first.draws}
    return Foreign(
        draws, first.sampler, None if first.divergences is None else sum(part.divergences or 0 for part in parts)
    )
