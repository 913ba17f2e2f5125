"""The user's own function, which takes data and gives draws."""

import copy
from collections.abc import Callable

import numpy as np
import pyro
import torch

from ppl_models.core import InputError, Outline, listed
from ppl_models.core.elements import matching_names, stem
from ppl_models.data.draws import Foreign, read_draws
from ppl_models.engines.engine import BareDraws, Job, Source

FEWEST_DRAWS = 100


def start(job: Job, random: np.random.Generator, function: Callable[[object, int, int], object]) -> Source:
    outline = job.problem.outline

    def draw(count: int) -> BareDraws:
        store = pyro.get_param_store()  # in which one call must not leave the next a head start
        with torch.inference_mode(False), torch.enable_grad(), store.scope(copy.deepcopy(store.get_state())):
            result = function(copy.deepcopy(job.data), count, int(random.integers(2**31)))
        try:
            found = read_draws(_as_one_chain(result), {*map(stem, outline.scales)})
            values = _parameters(found, outline)
        except InputError as error:
            raise InputError(f"What the method returned cannot be used: {error}") from None
        if values[0].size < min(count, FEWEST_DRAWS):
            raise InputError(f"The method returned {values[0].size} draws, where {count:,} were asked for.")
        return BareDraws(torch.as_tensor(values)[None], found.sampler, found.divergences)

    return draw


def _as_one_chain(result: object) -> object:
    """Vectors alone, each as (draw, element), cannot be told from chains without knowing the model."""
    shapes: list[tuple[int, ...]] = (
        [getattr(each, "shape", ()) for each in result.values()] if isinstance(result, dict) else []
    )
    if shapes and isinstance(result, dict) and all(len(shape) > 1 and shape[0] > shape[1] > 1 for shape in shapes):
        return {name: values[None] for name, values in result.items()}
    return result


def _parameters(found: Foreign, outline: Outline) -> np.ndarray:
    """As (parameter, chain, draw). What derives from them is derived again, by the model."""
    names = matching_names(found.draws, outline.scales) | outline.aliases
    draws = {names.get(name, name): values for name, values in found.draws.items()}
    for name, (constant, weights) in outline.sums.items():
        if name not in draws and weights.keys() <= draws.keys():
            draws[name] = constant + np.sum([weight * draws[term] for term, weight in weights.items()], axis=0)
    if lacking := [name for name in outline.parameters if name not in draws]:
        raise InputError(f"it lacks the model's {listed(lacking)}. It has {listed(found.draws)}.")
    stems = {*map(stem, outline.parameters)}
    if spare := [name for name in draws if stem(name) in stems and name not in outline.scales]:
        raise InputError(f"it has {listed(spare)}, which the model does not.")
    if broken := [name for name in outline.parameters if not np.isfinite(draws[name]).all()]:
        raise InputError(f"some of its draws of {listed(broken)} are not finite.")
    return np.stack([draws[name] for name in outline.parameters])
