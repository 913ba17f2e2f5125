"""`ridge.Line` for groups: each has a straight line of its own, drawn towards the shared one.

Given the curves' shapes and the sds, the shared e0 and height and every group's own are jointly normal. Moving them in
standard errors from that normal's mean takes the funnels out of those sds, however rich or sparse the groups are.
Each pair below is of e0 and the height, and each tensor is (dataset, group or 1, point).
"""

from dataclasses import dataclass

from torch import Tensor

Pair = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Quadratic:
    """A log density of two variables: pull · v - v' precision v / 2."""

    first: Tensor  # the precision's diagonal
    second: Tensor
    cross: Tensor
    pull: Pair

    def at(self, *noise: Tensor) -> tuple[Pair, Tensor]:
        """The point that lies these standard errors from the peak, and the log of that map's Jacobian."""
        slope = self.cross / self.first
        alone = (self.second - slope * self.cross).abs()  # the second's precision, whatever the first is
        second = (self.pull[1] - slope * self.pull[0]) / alone + noise[1] * alone.rsqrt()
        first = self.pull[0] / self.first - slope * second + noise[0] * self.first.rsqrt()
        return (first, second), -(self.first * alone).log().sum(1) / 2

    def of_shared(self, sds: Pair) -> Quadratic:
        """What each group's data say of the shared line, when its own may stray from that by these sds."""
        first, second = sds[0] ** 2, sds[1] ** 2
        determinant = (self.first * self.second - self.cross**2).clamp(min=0)
        scale = 1 + self.first * first + self.second * second + determinant * first * second
        pulls = (
            (1 + self.second * second) * self.pull[0] - self.cross * second * self.pull[1],
            (1 + self.first * first) * self.pull[1] - self.cross * first * self.pull[0],
        )
        terms = self.first + determinant * second, self.second + determinant * first, self.cross, *pulls
        first, second, cross, *pull = ((term / scale).sum(1, keepdim=True) for term in terms)
        return Quadratic(first, second, cross, (pull[0], pull[1]))

    def with_prior(self, means: Pair, precisions: Pair) -> Quadratic:
        pull = self.pull[0] + precisions[0] * means[0], self.pull[1] + precisions[1] * means[1]
        return Quadratic(self.first + precisions[0], self.second + precisions[1], self.cross, pull)

    def of_scores(self, shared: Pair, sds: Pair) -> Quadratic:
        """Of each group's z-scores around the shared line, with their standard normal prior."""
        pull = (
            sds[0] * (self.pull[0] - self.first * shared[0] - self.cross * shared[1]),
            sds[1] * (self.pull[1] - self.cross * shared[0] - self.second * shared[1]),
        )
        return Quadratic(
            1 + self.first * sds[0] ** 2, 1 + self.second * sds[1] ** 2, self.cross * sds[0] * sds[1], pull
        )
