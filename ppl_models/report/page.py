"""A result laid out for reading. The terminal and HTML are two renderings of a `Page`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ppl_models.report.charts import Figure

Tone = Literal["good", "bad", "doubt", "plain"]
TONES: dict[str, Tone] = {
    **dict.fromkeys(("go", "agrees", "calibrated", "passed"), "good"),
    **dict.fromkeys(("no-go", "differs", "failed", "not calibrated"), "bad"),
    **dict.fromkeys(("consider", "undecided", "inconclusive", "timed out"), "doubt"),
}


@dataclass(frozen=True)
class Answer:
    """A question, its short answer and the reasons."""

    question: str
    answer: str
    tone: Tone = "plain"
    detail: str = ""


@dataclass(frozen=True)
class Answers:
    """Answers side by side."""

    items: Sequence[Answer]
    large: bool = False


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    words: int = 1  # how many leading columns hold words rather than numbers
    badges: Sequence[int] = ()  # the columns that hold a verdict or a decision, perhaps with a count after it


@dataclass(frozen=True)
class Chart:
    """`draw` fills a matplotlib figure and returns the caption."""

    draw: Callable[[Figure], str]


Block = str | Answer | Answers | Table | Chart


@dataclass(frozen=True)
class Section:
    heading: str
    blocks: Sequence[Block | None]  # None stands for what does not apply


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: list[Section] = field(default_factory=list)
