"""NUTS on the PyMC declaration, through nutpie."""

import math
import warnings
from typing import Any

import numpy as np
import nutpie
import torch

from ppl_models.core.draws import Draws
from ppl_models.core.errors import InputError, whole_number
from ppl_models.core.problem import Problem
from ppl_models.engines import Source

TARGETS = (0.8, 0.95, 0.99, 0.998)  # the last is for long runs, in which 0.99 can still leave one divergence
MODELS_KEPT = 8
_compiled: dict[Any, Any] = {}


def compiled(problem: Problem) -> Any:
    """Compiling takes seconds, so a compiled model is kept and given each new data set."""
    key, inputs = problem.pymc_inputs()
    if key not in _compiled:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # numba's and PyTensor's remarks on their own speed
            _compiled[key] = nutpie.compile_pymc_model(problem.pymc_model())
        if len(_compiled) > MODELS_KEPT:
            del _compiled[next(iter(_compiled))]
    model = _compiled[key]
    return model.with_data(**{name: value for name, value in inputs.items() if name in model.shared_data})


def sample(model: Any, **settings: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # later nutpies prefer a name for the metric that earlier ones lack
        # Left to block, nutpie would answer Ctrl-C with part of a trace, as if nothing had happened.
        sampler = nutpie.sample(
            model,
            low_rank_modified_mass_matrix=True,
            progress_bar=False,
            save_warmup=False,
            blocking=False,
            **settings,
        )
        try:
            return sampler.wait()
        except KeyboardInterrupt:
            sampler.cancel()
            raise


def start(
    problem: Problem, random: np.random.Generator, chains: int = 4, target_accept: float = TARGETS[0]
) -> Source:
    chains = whole_number("chains", chains, 2, 1024)
    if not 0 < target_accept < 1:
        raise InputError(f"target_accept must lie between 0 and 1, not {target_accept!r}.")
    model = compiled(problem)
    targets = [target_accept, *(target for target in TARGETS if target > target_accept)]

    def draw(count: int) -> Draws:
        steps = math.ceil(count / chains)
        while True:
            tune = int(np.clip(steps // 2, 400, 2000))
            seed = int(random.integers(1, 2**63))
            trace = sample(model, draws=steps, tune=tune, chains=chains, seed=seed, target_accept=targets[0])
            diverging = trace["sample_stats"]["diverging"].values
            if not diverging.any() or len(targets) == 1:
                break
            del targets[0]  # a divergence means steps too long for some region: start again with shorter ones
        sites = [trace["posterior"][site].values.reshape(chains, steps, -1) for site in problem.sites]
        values = np.moveaxis(np.concatenate(sites, axis=-1), -1, 0)[problem.site_order()]
        return Draws(
            torch.as_tensor(values, dtype=torch.float64)[None],
            acceptance=torch.tensor([trace["sample_stats"]["mean_tree_accept"].values.mean()]),
            diverging=torch.as_tensor(diverging)[None],
            settings={"target_accept": targets[0]},
        )

    return draw
