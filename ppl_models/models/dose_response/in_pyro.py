"""The Pyro declaration with its priors, its groups, and what the reduction to arms set aside."""

from collections.abc import Callable, Mapping
from functools import cache

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_models.backends.pyro_parts import PYRO, as_tensors, observe, sample
from ppl_models.core.blocks import Block
from ppl_models.data.rows import Arrays
from ppl_models.models.dose_response import pyro_model
from ppl_models.models.dose_response.form import Form
from ppl_models.shapes.shape import Doses


def declare(form: Form, blocks: Mapping[str, Block], arrays: Arrays) -> Callable[[], None]:
    arms, groups = as_tensors(arrays), form.groups
    dose, centred = Doses.of(PYRO, arms["dose"], arms["top"]), {groups.block(name): name for name in groups.centred}
    curve, outcome = form.curve(pyro_model, PYRO), form.outcome(pyro_model, observe)

    def model() -> None:
        @cache
        def variable(block: str) -> Tensor:
            if name := centred.get(block):
                around = dist.Normal(groups.shared(PYRO, variable, name), variable(f"{name}_sd"))
                return pyro.sample(block, around.expand([len(groups.labels)]).to_event(1))
            return sample(blocks[block]) if block in blocks else arms[block]

        pyro_model.model(groups.by_row(PYRO, variable, lambda each: each[arms["group"]]), dose, arms, curve, outcome)
        pyro.factor("within_arms", torch.as_tensor(form.family.remainder(PYRO, arms, variable)).sum())

    return model
