"""The bundled analyses. The first line of each file says what it is."""

from pathlib import Path

from ppl_models.core import InputError, unknown
from ppl_models.files.analysis import Analysis, load

FOLDER = Path(__file__).parent


def descriptions() -> dict[str, str]:
    texts = {path.stem: path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob("*.toml"))}
    return {name: text.split("\n")[0].lstrip("# ") for name, text in texts.items()}


def example(name: str) -> Analysis:
    """A bundled analysis, such as "go_no_go" or "dose_response"."""
    if name not in descriptions():
        raise unknown("example", name, descriptions())
    return load(FOLDER / f"{name}.toml")


def copy_example(name: str, folder: Path) -> Path:
    """Copy an analysis and its data, overwriting nothing. Returns the analysis file's path."""
    sources = [*example(name).files, FOLDER / f"{name}.toml"]
    for source in sources:
        copy = folder / source.name
        if copy.exists() and not (copy.is_file() and copy.read_bytes() == source.read_bytes()):
            raise InputError(f"{copy} already exists. Move it, or choose another folder (--out).")
    folder.mkdir(parents=True, exist_ok=True)
    for source in sources:
        (folder / source.name).write_bytes(source.read_bytes())
    return folder / f"{name}.toml"
