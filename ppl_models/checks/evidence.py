"""The log evidence, by bridge sampling (Meng and Wong 1996). Less an ELBO, it is that fit's KL divergence."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.checks.diagnostics import mcse
from ppl_models.numerics.laplace import Laplace
from ppl_models.numerics.mixture import Mixture
from ppl_models.numerics.noise import Noise

DRAWS = 8_000


@dataclass(frozen=True)
class Evidence:
    log_evidence: float
    error: float

    def __str__(self) -> str:
        return f"{self.log_evidence:,.3f} ± {self.error:.3f}"


@torch.no_grad()
def log_evidence(target: Target, values: Tensor, modes: Laplace | None, noise: Noise) -> Evidence:
    """From posterior draws (1, parameter, chain, draw). Half of them shape the proposal, and half are weighed."""
    chains = values.shape[2]
    thinned = values[..., :: max(1, values[0, 0].numel() // (2 * DRAWS))]
    shaping, weighed = (target.unconstrain(half.flatten(2)) for half in thinned.chunk(2, dim=-1))
    if modes and len(modes) > 1:
        proposal = Mixture(modes.log_mass.softmax(1)[..., None], modes.mode, modes.root, df=30)
    else:
        proposal = Mixture.of(shaping, 1 if target.unimodal else 4, noise)
    for _ in range(5):
        proposal = proposal.refit(shaping)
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
