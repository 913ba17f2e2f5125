"""Two measures of how far one set of draws lies from another, as papers report them. No verdict rests on them.

Neither is zero for exact draws, so each is also taken for another part of the yardstick's own.
"""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ppl_models.checks.margins import made_finite

DRAWS, FEWEST = 2_000, 20  # of each side
SLICES = 200
HIDDEN, STEPS, RATE, DECAY = 32, 150, 0.02, 1e-3
FAR = 5  # sds, beyond which a classifier need not know how far


@dataclass(frozen=True)
class Distances:
    wasserstein: float
    wasserstein_exact: float
    classifier: float
    classifier_exact: float


def distances(ours: np.ndarray, theirs: np.ndarray, random: np.random.Generator) -> Distances | None:
    """Of draws (quantity, draw), chain after chain. None if there are too few.

    The yardstick's are cut in three: one part sets the units, one is compared with, and one stands for exact draws.
    """
    ruler, yardstick, exact = np.array_split(made_finite(theirs, theirs).T, 3)
    count = min(DRAWS, ours.shape[1], len(exact))
    if count < FEWEST:
        return None
    centre, whitening = ruler.mean(0), _whitening(ruler)
    sides = [_spaced(side, count, random) for side in (yardstick, made_finite(ours, theirs).T, exact)]
    yardstick, *others = ((side - centre) @ whitening for side in sides)
    directions = random.standard_normal((yardstick.shape[1], SLICES))
    found = [sliced_wasserstein(side, yardstick, directions) for side in others]
    return Distances(*found, *(classifier_score(side, yardstick, random) for side in others))


def _spaced(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Evenly, which leaves them as independent as they can be."""
    return points[((np.arange(count) + random.random()) * len(points) / count).astype(int)]


def _whitening(points: np.ndarray) -> np.ndarray:
    """To coordinates in which their covariance is the identity, without directions in which they cannot move."""
    sds = np.where(points.std(0) > 0, points.std(0), 1)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((points / sds).T)))
    moving = variances > 1e-10 * variances.max()
    return axes[:, moving] / np.sqrt(variances[moving]) / sds[:, None]


def sliced_wasserstein(ours: np.ndarray, theirs: np.ndarray, directions: np.ndarray) -> float:
    """Along a line, the Wasserstein-1 distance is the mean gap of the sorted draws. This is its mean over lines."""
    lines = directions / np.linalg.norm(directions, axis=0)
    return float(np.abs(np.sort(ours @ lines, axis=0) - np.sort(theirs @ lines, axis=0)).mean())


def classifier_score(ours: np.ndarray, theirs: np.ndarray, random: np.random.Generator) -> float:
    """How often a small network tells the sides apart (Lopez-Paz and Oquab 2017). At 0.5 it cannot.

    It learns on the first half and is tested on the second, so that a chain's repeated draw is not in both.
    """
    points = torch.tensor(np.stack([ours, theirs]).clip(-FAR, FAR), dtype=torch.float32)
    learned, tested = torch.cat([points, (points.square() - 1) / 2], -1).chunk(2, dim=1)
    sign = points.new_tensor([[1], [-1]])
    sizes = learned.shape[-1], HIDDEN, HIDDEN, 1
    shapes = list(itertools.pairwise(sizes))
    with torch.inference_mode(False), torch.enable_grad():
        weights = [points.new_tensor(random.normal(0, rows**-0.5, (rows, columns))) for rows, columns in shapes]
        biases = [points.new_zeros(columns) for _, columns in shapes]
        adam = torch.optim.Adam([each.requires_grad_() for each in weights + biases], RATE, weight_decay=DECAY)

        def log_odds(values: Tensor) -> Tensor:
            for weight, bias in zip(weights[:-1], biases, strict=False):
                values = (values @ weight + bias).relu()
            return (values @ weights[-1] + biases[-1])[..., 0]

        for _ in range(STEPS):
            adam.zero_grad()
            torch.nn.functional.softplus(-sign * log_odds(learned)).mean().backward()
            adam.step()
    return float(((log_odds(tested) > 0) == (sign > 0)).double().mean())
