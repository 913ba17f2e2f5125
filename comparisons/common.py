"""What the comparisons share: their flags, their tables and their figures."""

import argparse
import warnings
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import ppl_models as ppl

BLUE, ORANGE, RED, INK = "#0072b2", "#e69f00", "#d55e00", "#1c2128"


@dataclass(frozen=True)
class Settings:
    small: bool
    out: Path

    def save(self, figure: Figure, name: str) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.out / f"{name}.png", dpi=110)
        print(f"Wrote {self.out / name}.png")


def read_flags(description: str | None) -> Settings:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--small", action="store_true", help="few repeats, only to check that it runs")
    parser.add_argument("--out", type=Path, default=Path("out/comparisons"), help="the folder for figures")
    warnings.simplefilter("ignore", ppl.UntrustedFitWarning)  # the tables report trust where it matters
    return Settings(**vars(parser.parse_args()))


def show(title: str, table: pd.DataFrame, digits: int = 3) -> None:
    print(f"\n{title}\n{table.to_string(float_format=lambda x: f'{x:.{digits}f}', na_rep='–')}", flush=True)


def new_figure(columns: int, rows: int = 1):
    figure = Figure((3.3 * max(columns, 2), 2.9 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid
