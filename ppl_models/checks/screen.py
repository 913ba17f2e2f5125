"""Summaries and convergence of many fits at once, as a cheap stand-in for ArviZ that is tested against it."""

import numpy as np
import torch
from torch import Tensor

from ppl_models.core import positions

BATCH = 8  # draws averaged before autocorrelations are taken


def order_statistics(values: Tensor, shares: list[float]) -> Tensor:
    """Quantiles along the last dimension. On a CPU, NumPy sorts several times faster than torch."""
    ordered = values.sort().values if values.is_cuda else torch.from_numpy(np.sort(values.numpy()))
    return ordered[..., positions(values.shape[-1], shares)]


def mixing(chains: Tensor) -> tuple[Tensor, Tensor]:
    """Split R-hat and ESS of draws (..., chain, draw), as in Vehtari et al. (2021) but without the ranks.

    Means of a few successive draws have the same overall mean, and far fewer autocorrelations to sum.
    """
    length = chains.shape[-1] // (2 * BATCH)
    halves = chains[..., : 2 * BATCH * length].unflatten(-1, (2, -1)).flatten(-3, -2)
    means = halves.unflatten(-1, (length, BATCH)).sum(-1) / BATCH
    centres = means.mean(-1, keepdim=True)
    count, draws = halves.shape[-2:]
    within = torch.linalg.vector_norm(halves - centres, dim=(-2, -1)).square() / (count * (draws - 1))
    between = centres[..., 0].var(-1)
    variance = within * (1 - 1 / draws) + between

    spectrum = torch.fft.rfft(means - centres, 2 * length)
    power = (spectrum.real.square() + spectrum.imag.square()).mean(-2)
    covariances = torch.fft.irfft(power)[..., : length // 2 * 2] / length
    covariances[..., 1:] -= covariances[..., :1] / (length - 1)  # what centring each half took out by chance
    covariances += between[..., None]
    pairs = covariances.unflatten(-1, (-1, 2)).sum(-1).cummin(-1).values.clamp(min=0)  # Geyer's monotone sequence
    long_run = (2 * pairs.sum(-1) - covariances[..., 0]).maximum(covariances[..., 0] / 2)
    return (variance / within).sqrt(), variance / long_run * length * count


def tail_ess(chains: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The smaller ESS of the two tails, beyond the 5% and 95% quantiles."""
    beyond = torch.stack([chains <= low[..., None, None], chains >= high[..., None, None]])
    return mixing(beyond.float())[1].amin(0)
