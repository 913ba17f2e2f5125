"""Replaying a torch function from a record of its operations, without the Python that led to them."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

WORTH_TRACING = 40  # calls on one shape, which cost about as much as a trace does
Gradient = Callable[[Tensor], tuple[Tensor, Tensor]]


class Traced:
    """For a function that does not branch on its values. A trace holds for one shape of the points."""

    def __init__(self, function: Gradient) -> None:
        self.function = function
        self.calls: Counter[torch.Size] = Counter()
        self.replays: dict[torch.Size, Gradient] = {}

    def __call__(self, points: Tensor) -> tuple[Tensor, Tensor]:
        points = points.contiguous()
        self.calls[points.shape] += 1
        if self.calls[points.shape] == WORTH_TRACING:
            self.replays[points.shape] = self._replay(points)
        try:
            with torch.no_grad():
                return self.replays.get(points.shape, self.function)(points)
        except RuntimeError:  # the function itself can tell which point is to blame
            return self.function(points)

    def _replay(self, points: Tensor) -> Gradient:
        """The trace, if it gives the function's own answer at other points."""
        from torch.fx.experimental.proxy_tensor import make_fx  # it takes a second to load

        try:
            with torch.inference_mode(False):
                graph, others = make_fx(lambda some: self.function(some))(points.clone()), 0.9 * points.flip(-1)
            pairs = zip(graph(others), self.function(others), strict=True)
            return graph if all(torch.allclose(*pair, rtol=1e-10, equal_nan=True) for pair in pairs) else self.function
        except RuntimeError:
            return self.function
