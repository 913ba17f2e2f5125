"""The log evidence, by bridge sampling (Meng and Wong 1996). Less an ELBO, it is that fit's KL divergence."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.checks.diagnostics import mcse
from ppl_models.engines.mixture import Mixture
from ppl_models.engines.noise import Noise

DRAWS = 8_000


@dataclass(frozen=True)
class Evidence:
    log_evidence: float
    error: float


@torch.no_grad()
def log_evidence(target: Target, values: Tensor, random: np.random.Generator) -> Evidence:
    """From posterior draws (1, parameter, chain, draw). Half of them shape the proposal, and half are weighed."""
    noise, chains = Noise(random, target.device), values.shape[2]
    thinned = values[..., :: max(1, values[0, 0].numel() // (2 * DRAWS))]
    shaping, weighed = (target.unconstrain(half.flatten(2)) for half in thinned.chunk(2, dim=-1))
    proposal = _fit_proposal(shaping, 1 if target.unimodal or target.dimension > 12 else 4, noise)
    at_posterior, at_proposal = (
        (target.log_density(points) - proposal.log_density(points))[0]
        for points in (weighed, proposal.sample(weighed.shape[-1], noise))
    )
    estimate = float(at_posterior.median())
    for _ in range(100):
        forth, back = (at_proposal - estimate).sigmoid(), (estimate - at_posterior).sigmoid()
        estimate += float((forth.mean() / back.mean()).log())
    relative = float(forth.std() / forth.mean()) / math.sqrt(len(forth))
    return Evidence(estimate, math.hypot(relative, mcse(back.view(chains, -1).numpy()) / float(back.mean())))


def _fit_proposal(points: Tensor, components: int, noise: Noise) -> Mixture:
    covariance = torch.atleast_2d(points[0].cov())
    root = torch.linalg.cholesky(covariance + 1e-12 * covariance.diag().diag()).expand(1, components, -1, -1)
    nudge = root @ noise.normal(*root.shape[:3], 1) * (0.7 if components > 1 else 0)
    weight = points.new_full((1, components, 1), 1 / components)
    proposal = Mixture(weight, points.mean(-1, keepdim=True) + nudge, root, df=30)
    for _ in range(5):
        proposal = proposal.refit(points)
    return proposal
