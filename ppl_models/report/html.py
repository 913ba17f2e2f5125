"""A page as one HTML file that needs no network."""

import base64
import io
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from ppl_models.report import terminal
from ppl_models.report.charts import INK, Figure
from ppl_models.report.page import TONES, Chart, Page

STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "ppl-models",
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a8f98",
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "text.color": INK,
}


@contextmanager
def new_figure(width: float = 9.6) -> Iterator[Figure]:
    """A figure in the report's style. It is not pyplot's, and the caller's settings come back afterwards."""
    from matplotlib import figure, rc_context, rcParamsDefault

    defaults = {key: value for key, value in rcParamsDefault.items() if key != "backend"}
    with rc_context(defaults | STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        yield figure.Figure((width, 3), layout="constrained")


def image(chart: Chart) -> tuple[str, str]:
    """The chart as a data URI, and its caption."""
    with new_figure() as figure:
        caption, buffer = chart.draw(figure), io.BytesIO()
        figure.savefig(buffer, format="svg", dpi=130, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode(), caption


@cache
def _template(name: str) -> Template:
    loader = PackageLoader("ppl_models.report")
    tidy = {"trim_blocks": True, "lstrip_blocks": True}
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, **tidy)  # type: ignore[arg-type]
    environment.globals |= {"image": image, "tones": TONES, "kind": lambda block: type(block).__name__}
    return environment.get_template(name)


def document(page: Page) -> str:
    return _template("document.html").render(page=page)


class Shown(ABC):
    """A result that prints as its page does."""

    @abstractmethod
    def page(self) -> Page: ...

    def __repr__(self) -> str:
        return terminal.render(self.page())

    def _repr_html_(self) -> str:
        return _template("fragment.html").render(page=self.page())
