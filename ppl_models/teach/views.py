"""What a panel of the playground shows."""

import io
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from matplotlib.axes import Axes

import ppl_models as ppl
from ppl_models.report.html import new_figure

quick_fit = partial(ppl.fit, engine="torch-metropolis", draws=8_192, check=False)
_drawing = threading.Lock()  # each browser tab has a thread, and matplotlib's settings are global


@dataclass
class View:
    """Findings in words, and a figure as SVG."""

    readout: dict[str, str] = field(default_factory=dict)
    svg: str = ""
    seconds: float = 0.0

    def timed[Result](self, work: Callable[[], Result]) -> Result:
        began = time.perf_counter()
        result = work()
        self.seconds += time.perf_counter() - began
        return result

    @contextmanager
    def axes(self, *widths: float) -> Iterator[list[Axes]]:
        """A row of axes at fixed places, since working out a layout would take as long as drawing."""
        with _drawing, new_figure() as figure:
            figure.set_layout_engine("none")
            margins = {"left": 0.06, "right": 0.99, "bottom": 0.16, "top": 0.9, "wspace": 0.22}
            yield figure.subplots(1, len(widths), width_ratios=widths, gridspec_kw=margins, squeeze=False)[0]
            text = io.StringIO()
            figure.savefig(text, format="svg")
        self.svg = text.getvalue()[text.getvalue().index("<svg") :]
