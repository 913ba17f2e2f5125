"""The logistic model in torch, less the binomial coefficients. Each column of `coefficients` is one point."""

from torch import Tensor
from torch.nn.functional import logsigmoid


def log_likelihood(coefficients: Tensor, x: Tensor, events: Tensor, trials: Tensor) -> Tensor:
    """events × log p + failures × log(1 - p), where log(1 - p) = log p - logit."""
    logits = x @ coefficients
    failures = trials - events
    return trials.mT @ logsigmoid(logits) - failures.mT @ logits
