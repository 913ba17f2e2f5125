"""NUTS on the PyMC declaration, through nutpie."""

import math
from functools import partial

import numpy as np
import torch

from ppl_models.backends import tally
from ppl_models.backends.nutpie_runs import sample
from ppl_models.core import require_probability, whole_number
from ppl_models.engines.engine import Chains, Job, Source

TARGETS = (0.8, 0.95, 0.99, 0.998)  # the last is for long runs, in which 0.99 can still leave a divergence


def start(job: Job, random: np.random.Generator, chains: int = 4, target_accept: float = TARGETS[0]) -> Source:
    chains = whole_number("chains", chains, 2, 1024)
    require_probability("target_accept", target_accept)
    targets = [target_accept, *(target for target in TARGETS if target > target_accept)]

    def draw(count: int) -> Chains:
        steps = math.ceil(count / chains)
        run = partial(sample, job.problem, draws=steps, tune=int(np.clip(steps // 2, 300, 2000)), chains=chains)
        while True:
            attempt = partial(run, seed=int(random.integers(1, 2**63)), target_accept=targets[0])
            values, diverging, acceptance, leaps = job.worker.submit(attempt).result() if job.worker else attempt()
            tally.count(leaps, with_gradient=True)
            if not diverging.any() or len(targets) == 1:
                break
            del targets[0]  # a divergence means steps too long for some region: start again with shorter ones
        accepted, settings = torch.tensor([acceptance], dtype=torch.float64), {"target_accept": targets[0]}
        return Chains(torch.as_tensor(values)[None], accepted, torch.as_tensor(diverging)[None], settings)

    return draw
