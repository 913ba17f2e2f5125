"""Which of many fits may get a note on their data. It errs towards suspicion; a suspect gets the real checks."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from ppl_models.checks.diagnostics import spread_out
from ppl_models.data.rows import moments, ranks
from ppl_models.families.family import Observations
from ppl_models.models.logistic.linear import Linear
from ppl_models.models.regression import Regression
from ppl_models.models.world import World

REPLICATES, BINS, DOSES = 64, 10, 15
OF_MEAN, OF_SCATTER = 7, 2  # replicates that may stray further than a suspect's data
UNINFORMED = 0.25  # a coefficient's sd, as a share of its prior's, which separation would pass


def may_misfit(batch: Regression, values: Tensor, random: np.random.Generator) -> np.ndarray:
    """Whether the residuals stray further than those of data simulated from the draws (dataset, parameter, draw)."""
    if batch.family.outcome.correlated:
        return np.ones(batch.datasets, bool)
    present = batch.rows["weight"] > 0
    places = present * np.arange(batch.observed.length)  # padding becomes the first row, and is then left out
    rows = {name: array[np.arange(batch.datasets)[:, None], places] for name, array in batch.rows.items()}
    with np.errstate(all="ignore"):
        real = World(batch, spread_out(values.numpy(), REPLICATES)).observations(rows)
        replicated = replace(real, rows=real.rows | real.simulate(random))
        groupings = [_one_hot(codes, present) for codes in _groupings(batch, real)]
        ours, theirs = (_discrepancies(each, groupings, present) for each in (real, replicated))
    suspect = np.zeros(batch.datasets, bool)
    for limit, own, others in zip((OF_MEAN, OF_SCATTER), ours, theirs, strict=True):
        suspect |= ((~(np.array(others) < np.array(own) * (1 - 1e-9))).sum(-1) <= limit).any(0)
    return suspect


def _groupings(batch: Regression, real: Observations) -> list[np.ndarray]:
    """Each row's bin, in each way of binning. The first holds rows that are most alike."""

    def binned(values: np.ndarray, most: int | np.ndarray) -> np.ndarray:
        places = ranks(values)
        return places * most // (places.max(1, keepdims=True) + 1)

    rows = {name: array[:, :, 0] for name, array in real.rows.items()}
    by_term = [binned(term, BINS) for term in np.moveaxis(rows["x"], -1, 0)]
    if isinstance(batch.mean, Linear):
        return [binned(real.linear.mean(-1), BINS), *by_term]
    few = np.clip(batch.rows["subjects"].sum(1, keepdims=True).astype(int) // 3, 3, BINS)
    cells = [rows["arm"]] if "group" in rows else []
    return [*cells, binned(rows["dose"], DOSES), binned(rows["dose"], few), *by_term]


def _one_hot(codes: np.ndarray, present: np.ndarray) -> np.ndarray:
    """As (dataset, bin, row), so that a product adds up each bin's rows."""
    return 1.0 * ((codes[:, None] == np.arange(codes.max() + 1)[:, None]) & present[:, None])


def _discrepancies(
    observations: Observations, groupings: list[np.ndarray], present: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Of the mean, and of the scatter, each (dataset, draw). A share of the total shows what an inflated sd hides."""
    observed, expected, variance = observations.totals()
    residual, variance = observed - expected, np.broadcast_to(variance, expected.shape)
    squares = present[..., None] * residual**2 / variance
    within = present[..., None] * observations.rows.get("within", 0) * observations.rows["weight"] / variance
    total = (squares + within).sum(1)
    between = [(each @ residual) ** 2 / (each @ variance).clip(1e-300) for each in groupings]
    of_mean = [each.sum(1) / unit for each in between for unit in (1, total)]

    scatter, freedom = groupings[0] @ (squares + within) - between[0], groupings[0] @ observations.rows["subjects"] - 1
    freedom, scatter = freedom.clip(0), scatter.clip(1e-12) * (freedom > 0)
    relative = scatter / scatter.sum(1, keepdims=True) * freedom.sum(1, keepdims=True) / freedom.clip(1)
    unequal = -(freedom * np.log(np.where(freedom > 0, relative, 1))).sum(1)
    place = np.arange(freedom.shape[1])[:, None]
    trend = np.abs((freedom * place * (relative - 1)).sum(1))
    return of_mean, [
        squares.max(1),
        squares.max(1) / total,
        total,
        1 / total,
        squares.sum(1),
        scatter.sum(1),
        unequal,
        trend,
    ]


def may_be_separated_or_far(batch: Regression, values: Tensor) -> np.ndarray:
    """Of a logistic model: a coefficient that the data hardly bound, or a candidate as unusual as any row."""
    assert isinstance(batch.mean, Linear)
    vague = (values.std(-1) > UNINFORMED * batch.in_torch().priors.spread[..., 0]).any(1).numpy()
    x, weight, candidates = batch.rows["x"], 1.0 * (batch.rows["weight"] > 0)[..., None], batch.mean.candidate_matrix
    if not candidates.size:
        return vague
    mean, sd = (each[:, None] for each in moments(x, weight))
    rows, others = (weight * (x - mean) / sd.clip(1e-300), (candidates - mean) / sd.clip(1e-300))
    precision = np.linalg.pinv(rows.mT @ rows, hermitian=True)
    furthest, theirs = (((each @ precision) * each).sum(-1).max(1) for each in (rows, others))
    outside = (others < rows.min(1, keepdims=True)) | (others > rows.max(1, keepdims=True))
    return vague | outside.any((1, 2)) | (theirs > furthest)
