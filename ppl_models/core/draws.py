"""What an engine returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws of the parameters, with what the engine knows of them. Each tensor leads with the data set."""

    values: Tensor  # (dataset, parameter, chain, draw)
    # Samplers:
    acceptance: Tensor | None = None
    diverging: Tensor | None = None  # (dataset, chain, draw)
    # Approximations:
    converged: Tensor | None = None
    elbo: Tensor | None = None
    elbo_trace: Sequence[float] = ()  # of the first data set
    log_ratios: Tensor | None = None  # log p - log q at the first draws
    settings: dict[str, Any] | None = None
