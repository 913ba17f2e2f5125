"""The torch declaration with its priors and groups, along the ridge, and at other doses than the data's."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.backends.torch_parts import TORCH, Blocks, Device, Tensors, as_tensors, log_likelihood
from ppl_models.core import Parameter
from ppl_models.core.priors import LOG_ROOT_2PI
from ppl_models.data.rows import Arrays
from ppl_models.families.family import IDENTITY
from ppl_models.models.dose_response import torch_model
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.effects import Subjects, dose_quantities
from ppl_models.models.dose_response.straightened import Straightened
from ppl_models.models.in_torch import InTorch
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Priors
from ppl_models.shapes.shape import Doses

MOST_TRUE_MEANS = 12


class CurveInTorch(InTorch):
    def __init__(self, mean: Curve, observed: Observed, priors: Priors, device: Device = "cpu") -> None:
        super().__init__(observed, priors, device)
        self.mean, form = mean, mean.form
        self.form, self.quantities, self.arms = form, mean.quantities, as_tensors(mean.arms(observed, priors), device)
        self.height, self.dependence, self.stated = form.shape.height, priors.dependence, priors
        self.dose = Doses.of(TORCH, self.arms["dose"], self.arms["top"])
        self.curve, self.outcome = form.curve(torch_model, TORCH), form.outcome(torch_model, log_likelihood)

    def _by_row(self, blocks: Blocks, rows: Tensors) -> Parameter:
        """Rows without a `group` are of the typical one."""
        if "group" not in rows:
            return blocks.__getitem__
        return self.form.groups.by_row(TORCH, blocks.__getitem__, lambda each: each.take_along_dim(rows["group"], 1))

    def log_likelihood(self, blocks: Blocks, curve: Callable[..., Tensor] | None = None) -> Tensor:
        value = self._by_row(self.arms | blocks, self.arms)
        of_arms = torch_model.model(self.form.declared(value), self.dose, self.arms, curve or self.curve, self.outcome)
        return (of_arms + self.form.family.remainder(TORCH, self.arms, value))[:, 0]

    def _log_density(self, blocks: Blocks, curve: Callable[..., Tensor] | None = None) -> Tensor:
        """With what the priors lack one by one. The centred groups' values are normal around the shared mean."""
        total, groups = self.log_likelihood(blocks, curve), self.form.groups
        if self.dependence:
            total = total + self.dependence.log_density(TORCH, blocks.__getitem__)[:, 0]
        for name in groups.centred:
            sd = blocks[f"{name}_sd"]
            z = (blocks[groups.block(name)] - groups.shared(TORCH, blocks.__getitem__, name)) / sd
            total = total - (z * z / 2 + sd.log() + LOG_ROOT_2PI).sum(1)
        return total

    def target(self) -> Target:
        plain = self.priors.target(self._log_density, self.arms["dose"].shape[1])
        plain = replace(plain, hierarchy="group" in self.arms)
        if "precision" not in self.arms:
            return plain
        straightened = Straightened(
            self.form, self.arms, self.stated, self.priors, self._fraction, self._given_fraction
        )
        return replace(plain, rounder=straightened.target(plain))

    def _fraction(self, blocks: Blocks) -> Tensor:
        return self.curve(self.dose, self._by_row(self.arms | blocks, self.arms))

    def _given_fraction(self, blocks: Blocks, fraction: Tensor) -> Tensor:
        return self._log_density(blocks, curve=lambda *_: fraction)

    def linear(self, blocks: Blocks, rows: Arrays) -> Tensor:
        at = as_tensors({name: rows[name] for name in ("dose", "group", "control", "x") if name in rows}, self.device)
        value, dose = self._by_row(blocks, at), Doses.of(TORCH, at["dose"], self.dose.top)
        mean = torch.addcmul(value("e0"), value(self.height), self.form.shape.fraction(TORCH, dose, value))
        mean = mean + at["control"] * blocks["comparator"] if "control" in at else mean
        return mean + at["x"] @ blocks["covariates"] if "x" in at and "covariates" in blocks else mean

    @cached_property
    def subjects(self) -> Subjects:
        """Over whom an effect is averaged, where it differs among them."""
        link = self.form.family.link
        return Subjects(link, None if link is IDENTITY else self.arms.get("x"), self.arms["weight"])

    def derive(self, blocks: Blocks) -> dict[str, Tensor]:
        groups, doses = self.form.groups, torch.as_tensor(self.mean.doses(self.observed.rows), device=self.device)
        top = self.dose.top if self.quantities.differing else self.dose.top[:1]
        found = dose_quantities(self.quantities, self.form.shape, self.subjects, blocks, doses[..., None], top)
        for name in groups.varied:
            values = groups.natural(TORCH, name, groups.values(TORCH, blocks.__getitem__, name))
            found |= {f"{name}[{label}]": each for label, each in zip(groups.labels, values.unbind(1), strict=True)}
        return found

    def response(self, blocks: Blocks, doses: np.ndarray, group: int | None = None) -> np.ndarray:
        """The subjects' mean at any doses, as (dose, draw)."""
        groups = {} if group is None else {"group": np.full((1, len(doses)), group)}
        return self.subjects_mean(blocks, {"dose": doses[None]} | groups)

    def comparators_response(self, blocks: Blocks) -> np.ndarray:
        return self.subjects_mean(blocks, {"dose": np.zeros((1, 1)), "control": np.ones((1, 1))})

    def subjects_mean(self, blocks: Blocks, rows: Arrays) -> np.ndarray:
        """If the trial's subjects had each row's dose and group, as (row, draw)."""
        if self.form.family.link is IDENTITY:
            average = np.average(self.observed.rows["x"][0], 0, self.observed.rows["subjects"][0])
            return self.linear(blocks, rows | {"x": average[None, None]})[0].numpy()
        return self.subjects.mean(blocks, self.linear(blocks, rows) - blocks["e0"])[0].numpy()

    def true_means(self, blocks: Blocks) -> dict[str, float]:
        """On the outcome's own scale, averaged over the draws."""
        tested = self.quantities.tested
        doses = tested[np.unique(np.linspace(0, len(tested) - 1, MOST_TRUE_MEANS).round().astype(int))]
        means = self.response(blocks, doses).mean(1)
        found = {f"dose {dose:g}": float(mean) for dose, mean in zip(doses, means, strict=True)}
        comparator = self.quantities.comparator
        return found | ({comparator: float(self.comparators_response(blocks).mean())} if comparator else {})
