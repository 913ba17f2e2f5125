"""The playground and the lessons, which are marimo notebooks."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from ppl_models.core import InputError

FOLDER = Path(__file__).parent
MARIMO = [sys.executable, "-m", "marimo"]


def _require_marimo() -> None:
    if not find_spec("marimo"):
        raise InputError("This needs marimo. Install ppl-models with its `teach` extra: pip install '.[teach]'.")


def serve(port: int | None, browser: bool) -> None:
    """Serve the playground on loopback until Ctrl-C."""
    _require_marimo()
    from marimo.__main__ import main

    options = ([] if port is None else ["--port", str(port)]) + ([] if browser else ["--headless"])
    os.environ.setdefault("MARIMO_SERVER_SKIP_UPDATE_CHECK", "1")  # or it would call home
    main(["run", str(FOLDER / "playground.py"), "--host", "127.0.0.1", *options], prog_name="marimo")


def copy_lessons(folder: Path, jupyter: bool) -> list[Path]:
    """Copy the lessons, overwriting nothing."""
    _require_marimo()
    sources = sorted((FOLDER / "lessons").glob("lesson_*.py"))
    copies = {source: (folder / source.name).with_suffix(".ipynb" if jupyter else ".py") for source in sources}
    for copy in copies.values():
        if copy.exists():
            raise InputError(f"{copy} already exists. Move it, or choose another folder (--out).")
    folder.mkdir(parents=True, exist_ok=True)
    for source, copy in copies.items():
        if jupyter:
            subprocess.run([*MARIMO, "-q", "export", "ipynb", source, "--sort", "top-down", "-o", copy], check=True)
        else:
            copy.write_bytes(source.read_bytes())
    return list(copies.values())
