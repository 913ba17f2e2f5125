"""What an engine returned for one data set, as plain arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Record:
    values: np.ndarray  # (parameter, chain, draw)
    diagnostics: Mapping[str, float] = field(default_factory=dict)  # the engine's own, such as its acceptance
    settings: Mapping[str, float] = field(default_factory=dict)  # that it chose
    diverging: np.ndarray | None = None  # (chain, draw)
    log_ratios: np.ndarray | None = None  # of an approximation: log p - log q at its first draws
    elbo_trace: Sequence[float] = ()

    @property
    def points(self) -> np.ndarray:
        """The draws as a batch of one data set: (1, parameter, draw)."""
        return self.values.reshape(1, len(self.values), -1)
