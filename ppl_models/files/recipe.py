"""Writing the analysis file that repeats a run, with every setting spelled out."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import tomli_w
from pydantic import BaseModel

from ppl_models.core.outline import Candidates
from ppl_models.files.analysis import FORMAT, Analysis
from ppl_models.files.folder import ANALYSIS_FILE, Folder
from ppl_models.models.settings import RegressionModel

HEADING = (
    "# The priors that [defaults] repeats were set from these data. For other data, delete them from [model.priors].\n"
)


@dataclass(frozen=True)
class Recipe:
    model: RegressionModel
    table: Callable[[], pd.DataFrame | None]  # saved beside the file, if the data came from none
    defaults: Mapping[str, str]  # those of the model's priors that were written out, not chosen
    candidates: Candidates
    settings: Mapping[str, object]  # the file's other keys

    def write(self, folder: Folder, draft: Path, source: Analysis | None) -> None:
        """`source` is the analysis that the run came from, if any."""
        model, data, defaults, inherited = self.model, None, self.defaults, {}
        if source:
            unedited = {name: prior for name, prior in source.defaults.items() if str(model.priors.get(name)) == prior}
            data, defaults = source.data and _path_from(folder.path, source.data), {**unedited, **defaults}
            inherited = {"reading": source.reading, "calibration": source.calibration, "design": source.design}
        elif (frame := self.table()) is not None:
            frame.to_parquet(file := draft / "data.parquet")
            data, model = file.rename(draft / folder.name_for_data(file)).name, model.replace(where={})
        stated = {"kind": model.kind} | model.model_dump(exclude_none=True)
        keys = {"format": FORMAT, "data": data, "model": stated, **inherited, **self.settings}
        keys |= {"defaults": defaults, "candidates": self.candidates}
        content = {
            key: value.model_dump(exclude_none=True) if isinstance(value, BaseModel) else value
            for key, value in keys.items()
            if value or value == 0
        }
        (draft / ANALYSIS_FILE).write_text(HEADING + tomli_w.dumps(content), encoding="utf-8")


def _path_from(folder: Path, file: Path) -> str:
    """Resolved, since `..` out of a linked folder leads somewhere else."""
    try:
        return Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    except ValueError:  # on Windows, no relative path leads to another drive
        return file.resolve().as_posix()
