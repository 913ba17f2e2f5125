"""The outcomes of the user's PyMC model: simulating them, scoring each, and swapping them for others."""

from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
from pymc.pytensorf import reseed_rngs
from pytensor.compile import SharedVariable
from pytensor.graph.replace import clone_replace
from pytensor.tensor.random.type import RandomGeneratorType
from torch import Tensor

from ppl_models.backends.pymc_target import QUICK, PymcDensity, pieces
from ppl_models.backends.threads import GLOBAL_STATE
from ppl_models.data.rows import Arrays
from ppl_models.models.custom.calling import cannot_simulate, improper, stacked


def shared_name(variable: str) -> str:
    return f"simulated {variable}"


def observing(model: pm.Model, outcomes: Arrays) -> pm.Model:
    """A twin whose observations are shared variables, so that one compiled model serves any outcomes.

    `pm.observe` would refuse a model that has initial values.
    """
    twin = object.__new__(type(model))
    values = dict(model.rvs_to_values)
    for name, array in outcomes.items():
        values[model[name]] = pytensor.shared(np.array(array, model[name].dtype), shared_name(name), shape=array.shape)
    vars(twin).update(vars(model), rvs_to_values=values, values_to_rvs={value: rv for rv, value in values.items()})
    return twin


class PymcOutcomes:
    def __init__(self, density: PymcDensity) -> None:
        self.density, self.model, self.observed = density, density.model, density.observed
        self.counted = {name: np.ones(values.shape, bool) for name, values in self.observed.items()}

    @property
    def unsimulated(self) -> str | None:
        """A term of the density that running the model ignores, in words."""
        return next((f"{each.name!r} is a `pm.Potential`" for each in self.model.potentials), None)

    def require_a_prior(self) -> None:
        """Raise an InputError unless running the model draws from its density."""
        if self.unsimulated:
            raise cannot_simulate(self.unsimulated)
        for variable in self.model.basic_RVs:
            try:
                pm.draw(variable, random_seed=0, mode=QUICK["mode"])
            except NotImplementedError:
                raise improper(variable.name, variable in self.model.observed_RVs) from None
            except ValueError, OverflowError:  # this draw was too extreme, and others may not be
                continue

    @cached_property
    def _forward(self) -> pytensor.compile.Function:
        return pm.compile([], self.model.basic_RVs, **QUICK)

    def from_prior(self, count: int, seed: int) -> Arrays:
        """Of every variable, as (draw, ...). Draws at which the model is undefined are left out."""
        drawn, names = [], [each.name for each in self.model.basic_RVs]
        with GLOBAL_STATE, np.errstate(all="ignore"):
            _reseed(self._forward, seed)
            for _ in range(count):
                try:
                    drawn.append(dict(zip(names, self._forward(), strict=True)))
                except ValueError, OverflowError:
                    _reseed(self._forward, seed := seed + 1)  # a call that raises does not advance them
        return stacked(drawn)

    def replicates(self, values: Tensor, seed: int) -> Arrays:
        """New outcomes (draw, ...) for parameters (parameter, draw)."""
        free = self.model.free_RVs
        given = [each.type(each.name) for each in free]
        outcomes = clone_replace(self.model.observed_RVs, dict(zip(free, given, strict=True)))
        draws = zip(*pieces(values.numpy().T, [self.density.shapes[each.name] for each in free]), strict=True)
        with GLOBAL_STATE, np.errstate(all="ignore"):
            function = pm.compile(given, outcomes, random_seed=seed, allow_input_downcast=True, **QUICK)
            return stacked([dict(zip(self.observed, function(*draw), strict=True)) for draw in draws])

    def log_likelihood(self, values: Tensor) -> np.ndarray:
        """Of each observation, as (observation, draw)."""
        terms = self.model.logp(self.model.observed_RVs, sum=False)
        return self.density.of_transformed(terms)(self.density.unconstrain(values.numpy().T)).T


def _reseed(function: pytensor.compile.Function, seed: int) -> None:
    shared: list[SharedVariable] = function.get_shared()
    reseed_rngs([each for each in shared if isinstance(each.type, RandomGeneratorType)], seed)
