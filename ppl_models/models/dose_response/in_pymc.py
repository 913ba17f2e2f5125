"""The PyMC declaration with its priors, and with the changes of variables that NUTS needs."""

from collections.abc import Mapping
from functools import cached_property

import pymc as pm
import pytensor.tensor as pt

from ppl_models.backends.pymc_inputs import Inputs
from ppl_models.backends.pymc_parts import PYMC, Near, Variable, Variables, declaring, observe, sample, sample_around
from ppl_models.core.blocks import Block
from ppl_models.models.dose_response import pymc_model
from ppl_models.models.dose_response.form import Form
from ppl_models.models.dose_response.ridge import Line
from ppl_models.shapes.shape import Doses


def declare(form: Form, blocks: Mapping[str, Block], inputs: Inputs) -> pm.Model:
    with declaring(inputs) as (declaration, arms):
        if "scatter_x" in arms:
            arms["scatter_x"] = pt.stack(arms["scatter_x"]).T
        variable, outcome = Sampling(form, blocks, arms), form.outcome(pymc_model, observe)
        by_arm = form.groups.by_row(PYMC, variable, lambda each: each[arms["group"]])
        pymc_model.model(by_arm, variable.dose, arms, variable.curve, outcome)
        pm.Potential("within_arms", pt.as_tensor(form.family.remainder(PYMC, arms, variable)))
    return declaration


class Sampling:
    """Declares each block of parameters when it is first asked for."""

    def __init__(self, form: Form, blocks: Mapping[str, Block], arms: Variables) -> None:
        self.form, self.blocks, self.arms = form, blocks, arms
        self.dose, self.curve = Doses.of(PYMC, self.arms["dose"], self.arms["top"]), form.curve(pymc_model, PYMC)
        self.declared: dict[str, Variable] = {}

    def __call__(self, block: str) -> Variable:
        if block not in self.blocks:
            return self.arms[block]
        if block not in self.declared:
            varied = [name for name in self.form.groups.varied if self.form.groups.block(name) == block]
            self.declared[block] = (
                self._of_groups(varied[0]) if varied else sample(self.blocks[block], self.arms, self._on_ridge(block))
            )
        return self.declared[block]

    def _on_ridge(self, block: str) -> Near:
        """On the curved ridge, NUTS would diverge at any target acceptance."""
        if block not in ("e0", "emax") or "precision" not in self.arms:
            return None
        line = self._line
        return (line.emax, line.emax_se) if block == "emax" else (line.e0(self("emax")), line.e0_se)

    @cached_property
    def _line(self) -> Line:
        x, weight, weighted = self.curve(self.dose, self), self.arms["precision"], self.arms["weighted_response"]
        sums = pt.sum(weight * x), pt.sum(weighted * x), pt.sum(weight * x * x)
        return Line(*sums, self.form.family.working_variance(self), self.arms)

    def _of_groups(self, name: str) -> Variable:
        """Near each group's own estimate, shrunk as the sd would shrink it, so that NUTS meets neither funnel."""
        groups, near = self.form.groups, None
        block, shared, sd = self.blocks[groups.block(name)], groups.shared(PYMC, self, name), self(f"{name}_sd")
        if f"{name}_alone" in self.arms:
            precision, weighted = self.arms[f"{name}_alone"]
            width = (precision + sd**-2) ** -0.5
            near = shared + width**2 * (weighted - precision * shared), width
        if name in groups.centred:
            return sample_around(block, self.arms, shared, sd, near)
        return sample(block, self.arms, near and ((near[0] - shared) / sd, near[1] / sd))
