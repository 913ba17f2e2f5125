"""What the logistic model's declarations read."""

import numpy as np

from ppl_models.data.rows import Arrays
from ppl_models.families.binomial import log_ways


def design(x: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Rows of terms as rows that multiply the coefficients, the first of which is the logit at the `origin`."""
    moved = x - origin[:, None]
    return np.concatenate([np.ones((*moved.shape[:2], 1)), moved], axis=-1)


def declared(rows: Arrays, origin: np.ndarray) -> Arrays:
    events, trials = rows["outcome"], rows["weight"]
    ways = log_ways(events, trials).sum(1)
    return {"x": design(rows["x"], origin), "events": events, "trials": trials, "log_ways": ways}
