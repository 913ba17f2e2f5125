"""The Pyro declarations with their priors, any groups, and what the reduction to arms set aside."""

from collections.abc import Callable
from functools import cache

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_models.backends.pyro_parts import PYRO, observe, sample
from ppl_models.backends.pyro_target import PyroDensity
from ppl_models.models.dose_response import pyro_model
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.form import Form
from ppl_models.models.logistic.linear import Linear
from ppl_models.models.logistic.pyro_model import model as logistic
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Priors
from ppl_models.shapes.shape import Doses


def density(mean: Linear | Curve, observed: Observed, priors: Priors) -> PyroDensity:
    arrays = mean.declared(observed) if isinstance(mean, Linear) else mean.arms(observed, priors)
    data = {name: torch.tensor(array[0]) for name, array in arrays.items()}
    if isinstance(mean, Curve):
        return PyroDensity(_dose_response(mean.form, priors, data), hierarchy="group" in data)
    x, events, trials = data["x"], data["events"], data["trials"]
    return PyroDensity(lambda: logistic(lambda name: sample(priors.blocks[name]), x, events, trials))


def _dose_response(form: Form, priors: Priors, arms: dict[str, Tensor]) -> Callable[[], None]:
    groups, blocks = form.groups, priors.blocks
    dose, centred = Doses.of(PYRO, arms["dose"], arms["top"]), {groups.block(name): name for name in groups.centred}
    curve, outcome = form.curve(pyro_model, PYRO), form.outcome(pyro_model, observe)

    def model() -> None:
        @cache
        def variable(block: str) -> Tensor:
            if name := centred.get(block):
                around = dist.Normal(groups.shared(PYRO, variable, name), variable(f"{name}_sd"))
                return pyro.sample(block, around.expand([len(groups.labels)]).to_event(1))
            return sample(blocks[block]) if block in blocks else arms[block]

        by_arm = groups.by_row(PYRO, variable, lambda each: each[arms["group"]])
        pyro_model.model(form.declared(by_arm), dose, arms, curve, outcome)
        if priors.dependence:
            pyro.factor("joint_prior", priors.dependence.log_density(PYRO, variable).sum())
        pyro.factor("within_arms", torch.as_tensor(form.family.remainder(PYRO, arms, variable)).sum())

    return model
