"""The binomial log likelihood of a linear predictor, where nearly all of a logistic fit's time goes."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

LOG2_E = math.log2(math.e)


def binomial_log_likelihood(x: Tensor, events: Tensor, trials: Tensor) -> Callable[[Tensor], Tensor]:
    """A function from coefficients (dataset, term, point) to (dataset, point), less the binomial coefficient."""
    if trials.max() > 1:
        failures = (trials - events)[:, None] @ x  # since log(1 - p) = log p - logit
        return lambda beta: (trials[:, None] @ logsigmoid(x @ beta) - failures @ beta)[:, 0]
    # A row's outcome has probability sigmoid(± logit). A row of padding becomes zero, and so counts one half.
    signed = (x * (2 * events - trials)[..., None]).mT.contiguous()
    padding = math.log(2) * (1 - trials).sum(1, keepdim=True)
    return lambda beta: padding + _SumLogSigmoid.apply(beta, signed)


class _SumLogSigmoid(torch.autograd.Function):
    """One log of a product costs a quarter as much as a sum of logs."""

    @staticmethod
    def forward(ctx: Any, beta: Tensor, signed: Tensor) -> Tensor:
        inverses = (beta.mT @ (signed * -LOG2_E)).exp2_().add_(1)  # 1 / probability; exp2 is the quicker
        ctx.inverses, ctx.signed = inverses, signed
        total = inverses.prod(-1).log_().neg_()
        overflowed = total.isinf()
        if overflowed.any():
            points = overflowed.any(0)
            total[:, points] = logsigmoid(beta.mT[:, points] @ signed).sum(-1)
        return total

    @staticmethod
    def backward(ctx: Any, upstream: Any) -> Any:
        return ctx.signed @ (1 - 1 / ctx.inverses).mT * upstream[:, None], None
