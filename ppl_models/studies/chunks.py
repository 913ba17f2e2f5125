"""Long runs in chunks that have seeds of their own, so that any order, machine or restart gives the same sums."""

import hashlib
import io
import json
import tempfile
import zipfile
from collections.abc import Callable, Generator
from concurrent.futures import as_completed
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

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


Work = Callable[[Chunk], tuple[Arrays, Failures]]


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

    def read(self, chunk: Chunk) -> Arrays | None:
        """None if it is missing or damaged, and so must be run."""
        if self.folder is None:
            return None
        try:
            with np.load(self.folder / chunk.file, allow_pickle=False) as stored:
                return dict(stored)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None

    def write(self, chunk: Chunk, sums: Arrays) -> None:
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
    work: Work, sizes: list[int], trials: int, store: Store, client: object, progress: bool, threaded: bool
) -> tuple[list[Arrays], Failures]:
    """For each cell, whose chunks have the given size, the sum of what `work` returns over its trials.

    A chunk in which an engine failed is not stored, so that a rerun tries it again.
    """
    starts = [(cell, first, size) for cell, size in enumerate(sizes) for first in range(0, trials, size)]
    chunks = [Chunk(cell, first, min(size, trials - first)) for cell, first, size in starts]
    done = {chunk: sums for chunk in chunks if (sums := store.read(chunk))}
    missing, console = [chunk for chunk in chunks if chunk not in done], Console(stderr=True)
    results = _here(work, missing, threaded) if client is None else on_dask(work, missing, client, console.print)
    failures: dict[Chunk, Failures] = {}
    with (
        Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, disable=not progress) as bar,
        closing(results),
    ):
        task = bar.add_task("trials", total=trials * len(sizes), completed=sum(chunk.trials for chunk in done))
        for chunk, (sums, failed) in results:
            failures[chunk] = failed
            if not failed:
                store.write(chunk, sums)
            done[chunk] = sums
            bar.advance(task, chunk.trials)
            if progress and not console.is_terminal and len(done) % max(1, len(chunks) // 20) == 0:
                console.print(f"{len(done)} of {len(chunks)} chunks")
    totals: list[Arrays] = [{} for _ in sizes]
    for chunk in chunks:  # in a fixed order, since floating-point sums depend on it
        totals[chunk.cell] = {key: totals[chunk.cell].get(key, 0) + array for key, array in done[chunk].items()}
    return totals, {name: cause for chunk in reversed(missing) for name, cause in failures[chunk].items()}


def _here(
    work: Work, chunks: list[Chunk], threaded: bool
) -> Generator[tuple[Chunk, tuple[Arrays, Failures]], None, None]:
    if not threaded:
        yield from ((chunk, work(chunk)) for chunk in chunks)
        return
    with own_threads() as pool:
        futures = {pool.submit(work, chunk): chunk for chunk in chunks}
        for future in as_completed(futures):
            yield futures[future], future.result()
