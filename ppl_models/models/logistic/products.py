"""The torch declaration's sum, for outcomes of 0 or 1. One log of a product costs a quarter of a sum of logs."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

LOG2_E = math.log2(math.e)


def binary_log_likelihood(x: Tensor, events: Tensor, trials: Tensor) -> Callable[[Tensor], Tensor]:
    # A row's outcome has probability sigmoid(± logit). A row of padding becomes zero, and so counts one half.
    signed = (x * (2 * events - trials)).mT.contiguous()
    padding = math.log(2) * (1 - trials).sum(1)
    return lambda coefficients: (padding + _SumLogSigmoid.apply(coefficients, signed))[:, None]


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
