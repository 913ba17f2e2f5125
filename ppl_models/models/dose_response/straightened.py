"""A dose-response posterior in coordinates that count standard errors from a line, for the torch samplers.

The parameters in which the mean is linear come first. Of the others, each half-normal sd among
groups becomes its normal score, since the log of such an sd has a long tail towards zero.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.backends.torch_parts import TORCH, Blocks, Tensors, TorchPriors
from ppl_models.core import HalfNormal, Normal, Parameter
from ppl_models.models.dose_response.form import Form
from ppl_models.models.dose_response.group_lines import Quadratic
from ppl_models.models.dose_response.ridge import Line, net_response
from ppl_models.models.parameters import Priors


class Straightened:
    """`fraction` is the curve at the arms' doses, and `model` the log density but for the priors, given that."""

    def __init__(
        self,
        form: Form,
        arms: Tensors,
        stated: Priors,
        priors: TorchPriors,
        fraction: Callable[[Blocks], Tensor],
        model: Callable[[Blocks, Tensor], Tensor],
    ) -> None:
        self.form, self.arms, self.priors, self.fraction, self.model = form, arms, priors, fraction, model
        self.pair = "e0", form.shape.height
        self.varied = [name for name in self.pair if name in form.groups.varied]
        names = [*self.pair, *(each for name in self.varied for each in form.groups.coordinates(name))]
        free = list(stated.free)
        order = [free.index(name) for name in dict.fromkeys([*names, *free])]
        self.count, self.order = len(names), torch.tensor(order, device=priors.device)
        self.back, linear = self.order.argsort(), self.order[: len(names)]
        self.centre, self.spread = priors.centre[:, linear], priors.spread[:, linear]
        self.is_exact = form.family.is_gaussian and all(type(stated[name]) is Normal for name in self.pair)
        sds = [f"{name}_sd" for name in form.groups.varied if type(stated[f"{name}_sd"]) is HalfNormal]
        self.sds = torch.tensor([order.index(free.index(name)) for name in sds], device=priors.device)
        if form.groups.labels:
            self.members = torch.eye(len(form.groups.labels)).to(priors.centre)[arms["group"][..., 0]].mT

    def target(self, plain: Target) -> Target:
        settled = min(self.count, plain.dimension - 1) if self.is_exact else 0
        groups = self.form.groups  # a potency is centred by the data only if its funnel's neck holds no mass
        tamed = bool(groups.labels) and (groups.automatic or set(groups.centred) <= set(self.pair))
        return replace(plain, density=self.density, constrain=self.values, settled=settled, tamed=tamed)

    def density(self, straight: Tensor) -> Tensor:
        straight, of_sds = self._with_log_sds(straight)
        blocks, fraction, linear, log_jacobian = self._placed(straight)
        plain = torch.cat([(linear - self.centre) / self.spread, straight[:, self.count :]], 1)
        log_prior = self.priors.log_density(self._in_order(plain)) - self.spread.log().sum(1)
        return log_prior + of_sds + log_jacobian + self.model(blocks, fraction)

    def values(self, straight: Tensor) -> Tensor:
        straight = self._with_log_sds(straight)[0]
        linear = self._placed(straight)[2]
        return self.priors.constrain(self._in_order(straight)).index_copy_(1, self.order[: self.count], linear)

    def _with_log_sds(self, straight: Tensor) -> tuple[Tensor, Tensor | float]:
        """In place of their normal scores, with the log Jacobian."""
        if not len(self.sds):
            return straight, 0.0
        score = straight.index_select(1, self.sds)
        sd = -torch.special.ndtri(torch.special.ndtr(-score) / 2)
        return straight.index_copy(1, self.sds, sd.log()), ((sd * sd - score * score) / 2 - (2 * sd).log()).sum(1)

    def _in_order(self, coordinates: Tensor) -> Tensor:
        return coordinates.index_select(1, self.back) if self.varied else coordinates

    def _placed(self, straight: Tensor) -> tuple[Blocks, Tensor, Tensor, Tensor]:
        """All the parameters, the fraction, the linear ones alone, and the log Jacobian of those."""
        blocks = self.priors.blocks(self.priors.constrain(self._in_order(straight)))
        fraction, place = self.fraction(blocks), self._in_groups if self.form.groups.labels else self._on_the_line
        linear, log_jacobian = place(straight, fraction, {**self.arms, **blocks}.__getitem__)
        return blocks | linear, fraction, torch.cat(list(linear.values()), 1), log_jacobian

    def _on_the_line(self, straight: Tensor, x: Tensor, value: Parameter) -> tuple[Blocks, Tensor]:
        line = Line(TORCH, x, self.form.family, self.arms, value)
        height = torch.addcmul(line.emax, line.emax_se, straight[:, 1:2])
        e0 = torch.addcmul(line.e0(height), line.e0_se, straight[:, :1])
        return dict(zip(self.pair, (e0, height), strict=True)), (line.emax_se * line.e0_se).log()[:, 0]

    def _in_groups(self, straight: Tensor, x: Tensor, value: Parameter) -> tuple[Blocks, Tensor]:
        arms, family, groups, zero = self.arms, self.form.family, self.form.groups, x.new_zeros(())
        weight = family.weighted(torch.ones_like(arms["working"]), arms, value)
        y, weighted_x, variance = net_response(arms, value), weight * x, family.working_variance(value)
        sums = [
            self.members @ each / variance for each in (weight, weighted_x * x, weighted_x, weight * y, weighted_x * y)
        ]
        own = Quadratic(sums[0], sums[1], sums[2], (sums[3], sums[4]))
        first, second = (value(f"{name}_sd") if name in self.varied else zero for name in self.pair)

        priors = (zero, arms["emax_mean"]), (arms["e0_precision"], arms["emax_precision"])
        shared, log_jacobian = own.of_shared((first, second)).with_prior(*priors).at(straight[:, :1], straight[:, 1:2])
        found = dict(zip(self.pair, (arms["e0_mean"] + shared[0], shared[1]), strict=True))
        noise = dict(zip(self.varied, straight[:, 2 : self.count].split(len(groups.labels), 1), strict=False))
        scores, of_scores = own.of_scores(shared, (first, second)).at(*(noise.get(name, zero) for name in self.pair))
        for name, sd, score in zip(self.pair, (first, second), scores, strict=True):
            if name in groups.centred:
                found[groups.block(name)] = found[name] + sd * score
                of_scores = of_scores + len(groups.labels) * sd.log()[:, 0]
            elif name in self.varied:
                found[groups.block(name)] = score
        return found, log_jacobian + of_scores
