"""An output folder that never loses a file: it replaces only what an earlier run wrote and nobody changed.

What could not be made again stays, if need be under another name.
"""

import hashlib
import itertools
import json
import signal
import tempfile
import threading
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ppl_models.core import InputError

MANIFEST = ".ppl-models.json"
ANALYSIS_FILE, RESULTS, REPORT, FITS = "analysis.toml", "results.json", "report.html", "fits.npz"
DATA, TRUTH, EARLIER = "analysis-data", "truth", "earlier"


def draws_files(engines: Iterable[str]) -> dict[str, str]:
    """For each of the user's names, a harmless one that is its own on any file system."""
    files: dict[str, str] = {}
    for engine in engines:
        harmless = "".join(letter if letter.isalnum() or letter in "-_" else "-" for letter in engine)
        stem = harmless.strip("-")[:60] or "draws"
        while f"{stem}.nc".casefold() in map(str.casefold, files.values()):
            stem += "_"
        files[engine] = f"{stem}.nc"
    return files


def files_written(engines: Iterable[str]) -> list[str]:
    return [REPORT, RESULTS, ANALYSIS_FILE, FITS, *draws_files(engines).values()]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _recipe(folder: Path) -> tuple[bytes, str] | None:
    """Equal for runs of one analysis on the same data."""
    try:
        return (folder / ANALYSIS_FILE).read_bytes(), json.loads((folder / RESULTS).read_bytes())["data_sha256"]
    except OSError, ValueError, LookupError:
        return None


def _is_benchmark(folder: Path) -> bool:
    try:
        return json.loads((folder / RESULTS).read_bytes())["study"] == "benchmark"
    except OSError, ValueError, LookupError, TypeError:
        return False


class Folder:
    def __init__(self, path: Path, inputs: Iterable[Path] = ()) -> None:
        self.path, self.inputs = path, [each for each in inputs if each.exists()]

    def _written(self) -> dict[str, list[str]]:
        """The digests of what earlier runs wrote."""
        manifest = self.path / MANIFEST
        try:
            files = json.loads(manifest.read_text())["files"] if manifest.exists() else {}
            return {name: list(digests) for name, digests in files.items() if Path(name).name == name}
        except ValueError, LookupError, TypeError, AttributeError:
            raise InputError(f"{manifest} is damaged. Choose another folder (--out).") from None

    def _is_input(self, path: Path) -> bool:
        return any(path.samefile(each) for each in self.inputs)

    def _is_ours(self, name: str) -> bool:
        path = self.path / name
        return path.is_file() and not path.is_symlink() and file_digest(path) in self._written().get(name, ())

    def check(self, names: Iterable[str]) -> None:
        """Refuse now what could not be written later."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            raise InputError(f"Cannot write to the folder {self.path}: {error.strerror}.") from None
        self._written()
        for name in names:
            path = self.path / name
            if path.exists() and self._is_input(path):
                raise InputError(f"The results would overwrite their own input, {path}. Choose another folder (--out).")
            if (path.exists() or path.is_symlink()) and not self._is_ours(name):
                raise InputError(
                    f"{path} was not written by ppl-models, or has been edited since, and the results would "
                    "overwrite it. Move it, or choose another folder (--out)."
                )

    def name_for_data(self, draft: Path) -> str:
        """One that no other data have. They may be the only copy, and an earlier analysis file may name them."""
        path, count = self.path / f"{DATA}.parquet", 1
        while path.exists() and file_digest(path) != file_digest(draft):
            count += 1
            path = self.path / f"{DATA}-{count}.parquet"
        return path.name

    @contextmanager
    def writing(self, replace_run: bool = True) -> Iterator[Path]:
        """Yields a draft folder, whose files move in once all are written, to replace the last run's or join them."""
        self.check([])
        try:
            with tempfile.TemporaryDirectory(dir=self.path, prefix=".draft-") as name:
                yield Path(name)
                self._swap(Path(name), replace_run)
        except OSError as error:
            cause = error.strerror or error
            raise InputError(f"Cannot write to the folder {self.path}: {cause}. What it held is unchanged.") from None

    def _swap(self, draft: Path, replace_run: bool) -> None:
        for path in draft.glob(f"{DATA}*"):
            if (self.path / path.name).exists():  # the same data are there already
                path.unlink()
        new, old = {path.name: [file_digest(path)] for path in draft.iterdir()}, self._written()
        self.check(new)
        ours = [name for name in old if self._is_ours(name) and not self._is_input(self.path / name)]
        # A study's table stays for as long as no other takes its name.
        tables = [name for name in ours if name.endswith(".csv") and not name.startswith("table-") and name not in new]
        staying = [name for name in ours if name.startswith((DATA, f"{TRUTH}-"))] + tables
        leaving = [name for name in ours if replace_run and name not in staying]
        kept = self._irreplaceable([name for name in leaving if old[name] != new.get(name)], draft)
        prefixes = (f"{EARLIER}-{count}-" for count in itertools.count(1))
        prefix = next(each for each in prefixes if not any(self.path.glob(f"{each}*")))
        with _uninterrupted():
            # Both runs are listed during the swap, so that a kill leaves nothing that looks like the user's.
            self._record(draft, {name: old.get(name, []) + new.get(name, []) for name in old | new})
            for name in leaving:
                if name in kept:
                    (self.path / name).rename(self.path / f"{prefix}{name}")
                elif name not in new:
                    (self.path / name).unlink()
            for name in new:
                (draft / name).replace(self.path / name)
            self._record(draft, {name: digests for name, digests in old.items() if name not in leaving} | new)

    def _irreplaceable(self, names: list[str], draft: Path) -> list[str]:
        """Of the last run's files. A report and draws can be made again from an analysis file and its data."""
        if (last := _recipe(self.path)) and last == _recipe(draft):
            return []
        if _is_benchmark(self.path):  # its other files only lay these figures out
            return [name for name in names if name == RESULTS]
        if self._is_ours(ANALYSIS_FILE) and self._data_are_as_they_were():
            return [name for name in names if not name.endswith((".html", ".nc")) and name != FITS]
        return names

    def _data_are_as_they_were(self) -> bool:
        analysis = self.path / ANALYSIS_FILE
        data = tomllib.loads(analysis.read_text(encoding="utf-8")).get("data")
        if data is None or self._is_ours(data):  # a design may have no table
            return True
        if not (file := self.path / data).exists():
            return False
        return max(file.stat().st_mtime_ns, file.stat().st_ctime_ns) <= analysis.stat().st_mtime_ns  # `mv` keeps mtime

    def _record(self, draft: Path, files: dict[str, list[str]]) -> None:
        (draft / MANIFEST).write_text(json.dumps({"format": 1, "files": files}, indent=1))
        (draft / MANIFEST).replace(self.path / MANIFEST)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the block is done."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if caught:
        raise KeyboardInterrupt
