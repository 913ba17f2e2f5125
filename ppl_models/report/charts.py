"""Small pieces that the figures share."""

import math
from typing import TYPE_CHECKING

import numpy as np
import scipy

if TYPE_CHECKING:
    import matplotlib.figure

# By name only, so that a fit that is only printed does not wait for matplotlib.
type Figure = "matplotlib.figure.Figure"
type Axes = "matplotlib.axes.Axes"
type Axis = "matplotlib.axis.Axis"
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
PURPLE, SKY, GREY, INK = "#cc79a7", "#56b4e9", "#8a8f98", "#1c2128"
COLOURS = (INK, SKY, GREEN, BLUE, RED, ORANGE, PURPLE)
FAR_APART = COLOURS[::2] + COLOURS[1::2]  # for the few engines of a study
MOST_PANELS = 12


def short(name: object, most: int = 32) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= most else text[: most - 1] + "…"


def panels(figure: Figure, count: int, columns: int = 4, height: float = 1.9, sharey: bool = False) -> list[Axes]:
    """A grid of axes, in a figure made tall enough for them."""
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figure.set_figheight(height * rows + 0.4)
    grid = figure.subplots(rows, columns, squeeze=False, sharey=sharey).ravel()
    for spare in grid[count:]:
        spare.remove()
    return list(grid[:count])


def legend(figure: Figure, axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=6 if len(labels) <= 6 else 4, columnspacing=1)


def density(values: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """A lightly smoothed histogram between two limits."""
    counts, edges = np.histogram(values, 80, (low, high if high > low else low + 1))
    return (edges[1:] + edges[:-1]) / 2, scipy.ndimage.gaussian_filter1d(counts / values.size / np.diff(edges), 1.3)


def label_logs(axis: Axis, low: float, high: float) -> None:
    """Round ticks, in natural units, for an axis on which logs are plotted."""
    spaced = np.exp(np.linspace(low, high, 9)[1::2].clip(-700, 700))
    to_tell_apart = max(0, math.ceil(-math.log10(high - low + 1e-12) - 0.4))
    digits = 1 if high - low > 4 else 2 + to_tell_apart
    ticks = sorted({float(f"{tick:.{digits}g}") for tick in spaced})
    axis.set_ticks(np.log(ticks), [f"{tick:g}" for tick in ticks])


def band(axes: Axes, x: np.ndarray, draws: np.ndarray, colour: str = BLUE, label: str | None = None) -> None:
    """The median and 95% interval of curves (x, draw)."""
    lower, median, upper = np.quantile(draws, [0.025, 0.5, 0.975], axis=1)
    axes.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0)
    axes.plot(x, median, color=colour, label=label)


def ellipse(points: np.ndarray) -> np.ndarray:
    """The outline that holds 95% of a normal with the mean and covariance of points (2, draw)."""
    angle, radius = np.linspace(0, 2 * np.pi, 60), math.sqrt(-2 * math.log(0.05))
    tilt = np.arccos(np.corrcoef(points)[0, 1]) if points.std(1).all() else 0
    return points.mean(1)[:, None] + radius * points.std(1)[:, None] * np.cos([angle, angle + tilt])
