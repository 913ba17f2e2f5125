"""The evidence by bridge sampling (Meng and Wong 1996). Half of the draws shape a proposal, and half are weighed."""

import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.numerics.mixture import Mixture
from ppl_models.numerics.modes import Laplace
from ppl_models.numerics.noise import Noise

DRAWS, BLOCKS = 8_000, 32
REFITS, BATCH_REFITS = 5, 1  # a batch has too few draws of each data set to fit more closely
MOST_ROUNDS, SETTLED = 100, 1e-7


@torch.no_grad()
def log_evidence(target: Target, values: Tensor, modes: Laplace | None, noise: Noise) -> tuple[Tensor, Tensor]:
    """Of each data set, with its standard error, from draws (dataset, parameter, chain, draw)."""
    thinned = values[..., :: max(1, values[0, 0].numel() // (2 * DRAWS))]
    shaping, weighed = (target.unconstrain(half.flatten(2)) for half in thinned.chunk(2, dim=-1))
    if modes and len(modes) > 1:
        proposal = Mixture(modes.log_mass.softmax(1)[..., None], modes.mode, modes.root, df=30)
    else:
        proposal = Mixture.of(shaping, 1 if target.unimodal else 4, noise)
    for _ in range(REFITS if len(values) == 1 else BATCH_REFITS):
        proposal = proposal.refit(shaping)
    both = weighed, proposal.sample(weighed.shape[-1], noise)
    at_posterior, at_proposal = (target.log_density(points) - proposal.log_density(points) for points in both)
    estimate = at_posterior.nanmedian(1, keepdim=True).values
    for _ in range(MOST_ROUNDS):
        forth, back = (at_proposal - estimate).sigmoid(), (estimate - at_posterior).sigmoid()
        estimate = estimate + (change := (forth.mean(1, keepdim=True) / back.mean(1, keepdim=True)).log())
        if not (change.abs() > SETTLED).any():
            break
    return estimate[:, 0], torch.hypot(_relative_error(forth), _relative_error(back))


def _relative_error(series: Tensor) -> Tensor:
    """Of the mean, from the means of long blocks, which allows for a chain's memory."""
    means = torch.stack([block.mean(1) for block in series.chunk(BLOCKS, 1)], 1)
    return means.std(1) / means.shape[1] ** 0.5 / series.mean(1)
