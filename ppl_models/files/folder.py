"""An output folder that never loses a file: it replaces only what an earlier run wrote and nobody changed."""

import hashlib
import json
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ppl_models.core.errors import InputError

MANIFEST = ".ppl-models.json"


def file_name(name: str) -> str:
    """A user's text as one harmless name."""
    return "".join(letter if letter.isalnum() or letter in "-_" else "-" for letter in name).strip("-")[:60] or "draws"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Folder:
    def __init__(self, path: Path, inputs: Iterable[Path] = ()) -> None:
        self.path, self.inputs = path, [each for each in inputs if each.exists()]

    def _written(self) -> dict[str, list[str]]:
        """The digests of what earlier runs wrote."""
        manifest = self.path / MANIFEST
        try:
            files = json.loads(manifest.read_text())["files"] if manifest.exists() else {}
            return {name: list(digests) for name, digests in files.items() if Path(name).name == name}
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(f"{manifest} is damaged. Choose another folder (--out).") from None

    def _is_input(self, path: Path) -> bool:
        return any(path.samefile(each) for each in self.inputs)

    def _is_ours(self, name: str) -> bool:
        path = self.path / name
        return path.is_file() and not path.is_symlink() and _digest(path) in self._written().get(name, ())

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

    @contextmanager
    def writing(self, replace_run: bool = True) -> Iterator[Path]:
        """Yields a draft folder, whose files move in once all are written, to replace the last run's or join them."""
        self.check([])
        with tempfile.TemporaryDirectory(dir=self.path, prefix=".draft-") as name:
            draft = Path(name)
            yield draft
            new, old = {path.name: [_digest(path)] for path in draft.iterdir()}, self._written()
            self.check(new)
            stale = [
                name
                for name in old
                if replace_run and name not in new and self._is_ours(name) and not self._is_input(self.path / name)
            ]
            with _uninterrupted():
                # Both runs are listed during the swap, so that a kill leaves nothing that looks like the user's.
                self._record(draft, {name: old.get(name, []) + new.get(name, []) for name in old | new})
                for name in new:
                    (draft / name).replace(self.path / name)
                for name in stale:
                    (self.path / name).unlink()
                self._record(draft, {name: digests for name, digests in (old | new).items() if name not in stale})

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
