"""Long runs in chunks that have seeds of their own, so that any order, machine or restart gives the same sums."""

import hashlib
import io
import json
import tempfile
import zipfile
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import as_completed
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Protocol

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ppl_models.backends.threads import own_threads
from ppl_models.core import InputError
from ppl_models.data.rows import Arrays
from ppl_models.preparing import choose_seed
from ppl_models.studies.cluster import RESUME, on_dask

FORMAT = 1
Failures = dict[str, str]  # each engine that raised, and what


@dataclass(frozen=True)
class Chunk:
    cell: int
    first: int  # trial
    trials: int

    @property
    def file(self) -> str:
        return f"{self.cell}-{self.first}-{self.trials}.npz"


class Piece(Protocol):
    """What any study's chunk has."""

    @property
    def file(self) -> str: ...

    @property
    def trials(self) -> int: ...


type Work[Part: Piece] = Callable[[Part], tuple[Arrays, Failures]]


class Store:
    """Finished chunks, in a folder named after the settings and the seed, so that other runs' never mix in."""

    def __init__(self, out: str | PathLike[str] | None, settings: dict[str, object], seed: int | None) -> None:
        text = json.dumps({"format": FORMAT, **settings}, sort_keys=True, default=str, indent=1)
        key, self.folder = hashlib.sha256(text.encode()).hexdigest()[:16], None
        if out is not None and seed is None:  # without a seed, carry on with that of the last such run
            earlier = Path(out).glob(f"chunks/{key}-seed-*/settings.json")
            last = max(earlier, key=lambda path: path.stat().st_mtime, default=None)
            seed = int(last.parent.name.rpartition("-")[2]) if last else None
        self.seed = choose_seed(seed)
        if out is not None:
            self.folder = Path(out) / "chunks" / f"{key}-seed-{self.seed}"
            self._put("settings.json", f"{text}\n".encode())

    def read(self, chunk: Piece) -> Arrays | None:
        """None if it is missing or damaged, and so must be run."""
        if self.folder is None:
            return None
        try:
            with np.load(self.folder / chunk.file, allow_pickle=False) as stored:
                return dict(stored)
        except OSError, ValueError, EOFError, zipfile.BadZipFile:
            return None

    def write(self, chunk: Piece, sums: Arrays) -> None:
        if self.folder:
            np.savez_compressed(content := io.BytesIO(), **sums)  # type: ignore[arg-type]
            self._put(chunk.file, content.getvalue())

    def _put(self, name: str, content: bytes) -> None:
        """Whole or not at all."""
        assert self.folder
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder) as draft:
                Path(draft, name).write_bytes(content)
                Path(draft, name).replace(self.folder / name)
        except OSError as error:
            raise InputError(f"Cannot write to the folder {self.folder}: {error.strerror}. {RESUME}") from None


def run(
    work: Work[Chunk], sizes: list[int], trials: int, store: Store, client: object, progress: bool, threaded: bool
) -> tuple[list[Arrays], Failures]:
    """For each cell, whose chunks have the given size, the sum of what `work` returns over its trials."""
    starts = [(cell, first, size) for cell, size in enumerate(sizes) for first in range(0, trials, size)]
    chunks = [Chunk(cell, first, min(size, trials - first)) for cell, first, size in starts]
    done, failures = complete(work, dict.fromkeys(chunks, store), client, progress, threaded)
    totals: list[Arrays] = [{} for _ in sizes]
    for chunk in chunks:  # in a fixed order, since floating-point sums depend on it
        totals[chunk.cell] = {key: totals[chunk.cell].get(key, 0) + array for key, array in done[chunk].items()}
    return totals, {name: cause for chunk in reversed(chunks) for name, cause in failures.get(chunk, {}).items()}


def complete[Part: Piece](
    work: Work[Part],
    stores: Mapping[Part, Store],
    client: object,
    progress: bool,
    threaded: bool = False,
    unit: str = "trials",
    serves: Callable[[Part, Arrays], bool] = lambda chunk, stored: True,
) -> tuple[dict[Part, Arrays], dict[Part, Failures]]:
    """Each chunk's arrays, from its store or else from `work`. One that failed is not stored, and so is tried again."""
    done = {chunk: found for chunk, store in stores.items() if (found := store.read(chunk)) and serves(chunk, found)}
    missing, console = [chunk for chunk in stores if chunk not in done], Console(stderr=True)
    results = _here(work, missing, threaded) if client is None else on_dask(work, missing, client, console.print)
    failures: dict[Part, Failures] = {}
    with (
        Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, disable=not progress) as bar,
        closing(results),
    ):
        total, completed = (sum(chunk.trials for chunk in some) for some in (stores, done))
        task = bar.add_task(unit, total=total, completed=completed)
        for chunk, (arrays, failed) in results:
            done[chunk], failures[chunk] = arrays, failed
            if not failed:
                stores[chunk].write(chunk, arrays)
            bar.advance(task, chunk.trials)
            if progress and not console.is_terminal and len(done) % max(1, len(stores) // 20) == 0:
                console.print(f"{len(done)} of {len(stores)} {'chunks' if unit == 'trials' else unit}")
    return done, failures


def _here[Part: Piece](
    work: Work[Part], chunks: list[Part], threaded: bool
) -> Generator[tuple[Part, tuple[Arrays, Failures]]]:
    if not threaded:
        yield from ((chunk, work(chunk)) for chunk in chunks)
        return
    with own_threads() as pool:
        futures = {pool.submit(work, chunk): chunk for chunk in chunks}
        for future in as_completed(futures):
            yield futures[future], future.result()
