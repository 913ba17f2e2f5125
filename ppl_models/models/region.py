"""Where the data's predictors lie, and so which other rows are extrapolations."""

import numpy as np

FAR = 1.25  # times the distance of the data's most unusual row
BEYOND_RANGE = 0.25  # of the range of a term


class Region:
    """Rows are encoded, as (row, term)."""

    def __init__(self, x: np.ndarray) -> None:
        self.low, self.high = x.min(0), x.max(0)
        self.margin = BEYOND_RANGE * (self.high - self.low)
        self.centre, self.spread = x.mean(0), np.where(self.high > self.low, x.std(0), 1)
        standard = (x - self.centre) / self.spread
        self.variances, self.directions = np.linalg.eigh(standard.T @ standard / len(x))
        self.furthest = self._distance(x).max()

    def _distance(self, points: np.ndarray) -> np.ndarray:
        whiten = self.directions / np.sqrt(np.maximum(self.variances, 1e-10))
        return np.linalg.norm((points - self.centre) / self.spread @ whiten, axis=1)

    def beyond(self, points: np.ndarray) -> np.ndarray:
        """Which of their terms lie well outside the data's range."""
        return (points < self.low - self.margin) | (points > self.high + self.margin)

    def are_far(self, points: np.ndarray) -> np.ndarray:
        """By one term, or by a combination that no row has."""
        return self.beyond(points).any(1) | (self._distance(points) > FAR * self.furthest + 1e-9)
