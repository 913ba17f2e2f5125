"""The columns that hold an outcome."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    response: str | None = None
    se: str | None = None
    sd: str | None = None
    n: str | None = None
    events: str | None = None
    trials: str | None = None
    weights: str | None = None  # frequencies of a binary outcome
    success: str | None = None  # not a column, but one of its labels

    @property
    def name(self) -> str:
        return str(self.events if self.response is None else self.response)

    @property
    def form(self) -> set[str]:
        """The keys that choose a family."""
        return {key for key, column in vars(self).items() if column is not None} - {"weights", "success"}

    @property
    def columns(self) -> list[str]:
        return [column for key, column in vars(self).items() if column is not None and key != "success"]

    @property
    def labelled(self) -> list[str]:
        """Those that may hold words, such as yes and no."""
        return [self.events] if self.events is not None and not self.trials else []

    @property
    def size(self) -> str | None:
        """The column that says how many subjects a row stands for."""
        return self.trials or self.weights or self.n

    @property
    def yielded(self) -> list[str]:
        """Those that a trial yields, and so that its design lacks."""
        return [column for column in (self.response, self.sd, self.events) if column is not None]
