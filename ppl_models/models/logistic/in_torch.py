"""The logistic model's torch declaration at speed, and its derived quantities."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from ppl_models.backends.target import Target
from ppl_models.backends.torch_parts import Blocks, Device, as_tensors
from ppl_models.data.rows import Arrays, moments
from ppl_models.models.in_torch import InTorch
from ppl_models.models.logistic import torch_model
from ppl_models.models.logistic.linear import Linear
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Priors

TILE = 256  # rows at a time, so that their logits stay in the processor's cache
FACTORS = 8  # in one product, which in single precision soon overflows
LOG2_E = math.log2(math.e)

# Of the coefficients, and of whether single precision will do. It errs by about 1e-5 nats, which no sampler can feel.
Tile = Callable[[Tensor, bool], Tensor]


class LinearInTorch(InTorch):
    def __init__(self, mean: Linear, observed: Observed, priors: Priors, log_concave: bool, device: Device) -> None:
        super().__init__(observed, priors, device)
        self.mean, self.candidates, self.terms = mean, mean.candidates, mean.encoder.terms
        self.log_concave = log_concave

    @cached_property
    def _tiles(self) -> tuple[Tensor, list[Tile]]:
        """The binomial coefficients, and the rest of each tile's log likelihood."""
        data = as_tensors(self.mean.declared(self.observed), self.device)
        split = [data[name].split(TILE, 1) for name in ("x", "events", "trials")]
        return data["log_ways"], list(map(_log_likelihood_of, *split, strict=True))

    def log_likelihood(self, blocks: Blocks, single: bool = False) -> Tensor:
        total, tiles = self._tiles
        for tile in tiles:
            total = total + tile(blocks["coefficients"], single)
        return total[:, 0]

    def target(self) -> Target:
        self._tiles  # noqa: B018 - made outside an engine's inference mode, so that gradients can use them
        plain = self.priors.target(self.log_likelihood, self.observed.length, unimodal=self.log_concave)
        means, sds = moments(self.observed.rows["x"], self.observed.rows["weight"][..., None])
        if self.mean.encoder.families or not (self.mean.centred or (abs(means) < 30 * sds).all()):  # terms may cancel
            return plain
        quicker = self.priors.target(partial(self.log_likelihood, single=True), plain.terms, plain.unimodal)
        return replace(plain, rounder=quicker)

    def linear(self, blocks: Blocks, rows: Arrays) -> Tensor:
        x = self.observed.with_intercept(rows["x"], self.mean.centred)
        return torch.as_tensor(x, device=self.device) @ blocks["coefficients"]

    def derive(self, blocks: Blocks) -> dict[str, Tensor]:
        points = np.vstack([np.zeros(len(self.terms)), self.mean.candidate_matrix])
        intercept, *logits = self.linear(blocks, {"x": points[None]}).unbind(1)
        _, *slopes = blocks["coefficients"].unbind(1)
        risks = {f"p[{name}]": logit.sigmoid() for name, logit in zip(self.candidates, logits, strict=True)}
        odds_ratios = {f"odds_ratio[{term}]": slope.exp() for term, slope in zip(self.terms, slopes, strict=True)}
        return {"intercept": intercept, **risks, **odds_ratios}

    def true_means(self, blocks: Blocks) -> dict[str, float]:
        rows, derived = self.observed.population or self.observed.rows, self.derive(blocks)
        risks = self.linear(blocks, rows).sigmoid().mean(-1)[0].numpy()
        overall = {f"P({self.observed.family.outcome.name})": float(np.average(risks, weights=rows["weight"][0]))}
        return overall | {f"p[{name}]": float(derived[f"p[{name}]"].mean()) for name in self.candidates}


def _log_likelihood_of(x: Tensor, events: Tensor, trials: Tensor) -> Tile:
    """For outcomes of 0 or 1 the declaration's sum of logs is the log of one product, at a quarter of the cost."""
    if trials.max() > 1:
        return lambda coefficients, _: torch_model.log_likelihood(coefficients, x, events, trials)
    # A row's outcome has probability sigmoid(± logit). A row of padding becomes zero, and so counts one half.
    signed = pad((x * (2 * events - trials)).mT, (0, -x.shape[1] % FACTORS)).contiguous()
    padding, in_base_2 = math.log(2) * (signed.shape[-1] - trials.sum(1)), (signed.mT * -LOG2_E).float().contiguous()
    fits_single = bool(in_base_2.abs().amax(1).log10().nan_to_num(0, 99, 0).abs().max() < 20)

    def log_likelihood(coefficients: Tensor, single: bool) -> Tensor:
        if single and fits_single and not coefficients.requires_grad:
            inverses = (in_base_2 @ coefficients.float()).exp2_().add_(1)
            total = inverses.unflatten(1, (-1, FACTORS)).prod(2).log_().sum(1).neg_()
            if total.isfinite().all():
                return (padding + total)[:, None]
        return (padding + _SumLogSigmoid.apply(coefficients, signed))[:, None]

    return log_likelihood


class _SumLogSigmoid(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, coefficients: Tensor, signed: Tensor) -> Tensor:
        inverses = (coefficients.mT @ (signed * -LOG2_E)).exp2_().add_(1)  # 1 / probability; exp2 is the quicker
        context.inverses, context.signed = inverses, signed
        total = inverses.prod(-1).log_().neg_()
        overflowed = total.isinf()
        if overflowed.any():
            points = overflowed.any(0)
            total[:, points] = logsigmoid(coefficients.mT[:, points] @ signed).sum(-1)
        return total

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor, None]:
        return context.signed @ (1 - 1 / context.inverses).mT * upstream[0][:, None], None
