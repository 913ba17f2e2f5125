"""The PyMC declarations with their priors, and with the changes of variables that NUTS needs."""

from collections.abc import Mapping
from functools import cached_property

import pymc as pm
import pytensor.tensor as pt

from ppl_models.backends.pymc_inputs import Inputs
from ppl_models.backends.pymc_parts import PYMC, Near, Variable, declare_inputs, observe, sample, sample_around
from ppl_models.core import Array, Block
from ppl_models.models.dose_response import pymc_model
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.form import Form
from ppl_models.models.dose_response.ridge import Line
from ppl_models.models.logistic.linear import Linear
from ppl_models.models.logistic.pymc_model import model as logistic
from ppl_models.models.parameters import Priors
from ppl_models.shapes.shape import Doses


def declare(mean: Linear | Curve, priors: Priors, inputs: Inputs, plain: bool = False) -> pm.Model:
    blocks = priors.blocks
    with pm.Model(model=None) as declaration:
        data = declare_inputs(inputs)
        if isinstance(mean, Linear):
            x, events, trials = data["x"], data["events"], data["trials"]
            logistic(lambda name: sample(blocks[name], data), x, events, trials, data["log_ways"])
            return declaration
        if "scatter_x" in data:
            data["scatter_x"] = pt.stack(data["scatter_x"]).T
        form, variable = mean.form, Sampling(mean.form, blocks, data, plain)
        by_arm = form.groups.by_row(PYMC, variable, lambda each: each[data["group"]])
        pymc_model.model(form.declared(by_arm), variable.dose, data, variable.curve, form.outcome(pymc_model, observe))
        if priors.dependence:
            pm.Potential("joint_prior", priors.dependence.log_density(PYMC, variable))
        pm.Potential("within_arms", pt.as_tensor(form.family.remainder(PYMC, data, variable)))
    return declaration


class Sampling:
    """Declares each block of parameters when it is first asked for."""

    def __init__(self, form: Form, blocks: Mapping[str, Block], arms: Mapping[str, Array], plain: bool) -> None:
        self.form, self.blocks, self.arms, self.plain = form, blocks, arms, plain
        self.dose, self.curve = Doses.of(PYMC, self.arms["dose"], self.arms["top"]), form.curve(pymc_model, PYMC)
        self.declared: dict[str, Variable] = {}

    def __call__(self, block: str) -> Variable:
        if block not in self.blocks:
            return self.arms[block]
        if block not in self.declared:
            varied = [name for name in self.form.groups.varied if self.form.groups.block(name) == block]
            near = self._on_ridge(block)
            self.declared[block] = self._of_groups(*varied) if varied else sample(self.blocks[block], self.arms, near)
        return self.declared[block]

    def _on_ridge(self, block: str) -> Near:
        """On the curved ridge, NUTS would diverge at any target acceptance."""
        height = self.form.shape.height
        if self.plain or self.form.groups.labels or block not in ("e0", height) or "precision" not in self.arms:
            return None
        line = self._line
        return (line.emax, line.emax_se) if block == height else (line.e0(self(height)), line.e0_se)

    @cached_property
    def _line(self) -> Line:
        return Line(PYMC, self.curve(self.dose, self), self.form.family, self.arms, self)

    def _of_groups(self, name: str) -> Variable:
        """Near each group's own estimate, shrunk as the sd would shrink it, so that NUTS meets neither funnel."""
        groups, near = self.form.groups, None
        block, shared, sd = self.blocks[groups.block(name)], groups.shared(PYMC, self, name), self(f"{name}_sd")
        if f"{name}_alone" in self.arms and not self.plain:
            precision, weighted = self.arms[f"{name}_alone"]
            width = (precision + sd**-2) ** -0.5
            near = shared + width**2 * (weighted - precision * shared), width
        if name in groups.centred:
            return sample_around(block, self.arms, shared, sd, near)
        return sample(block, self.arms, near and ((near[0] - shared) / sd, near[1] / sd))
