"""A Bayesian linear layer for any torch model (Blundell et al. 2015, Weight uncertainty in neural networks)."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from ppl_models.backends.threads import one_thread
from ppl_models.core import InputError, UntrustedFitWarning, summarise, unknown, whole_number
from ppl_models.numerics.noise import Noise

# The negative log likelihood of each element, from a model's output and targets of the same shape.
Loss = Callable[[Tensor, Tensor], Tensor]
Numbers = float | Sequence[float] | np.ndarray | Tensor
BIASES = ("point", "bayesian", None)


class GaussianWeights(nn.Module):
    """Independent normal weights, each with a normal prior of its own."""

    prior_mean: Tensor
    prior_sd: Tensor

    def __init__(self, shape: tuple[int, ...], prior_mean: Numbers, prior_sd: Numbers) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.empty(shape).uniform_(-0.1, 0.1))
        self.rho = nn.Parameter(torch.empty(shape).uniform_(-4, -3))
        self.noise: Tensor | None = None  # set while a whole model is sampled
        for name, given in (("prior_mean", prior_mean), ("prior_sd", prior_sd)):
            try:
                self.register_buffer(name, torch.as_tensor(given).to(self.mean).expand(shape).clone())
            except RuntimeError:
                raise InputError(f"{name} does not fit weights of shape {shape}.") from None
        if not (self.prior_mean.isfinite().all() and self.prior_sd.isfinite().all() and (self.prior_sd > 0).all()):
            raise InputError("A prior's mean must be finite, and its sd finite and positive.")

    @property
    def sd(self) -> Tensor:
        return softplus(self.rho)

    def forward(self, draws: int | None = None) -> Tensor:
        shape = self.mean.shape if draws is None else (draws, *self.mean.shape)
        return self.mean + self.sd * (self.mean.new_empty(shape).normal_() if self.noise is None else self.noise)

    def kl(self) -> Tensor:
        mean, sd = (self.mean - self.prior_mean) / self.prior_sd, self.sd / self.prior_sd
        return ((mean**2 + sd**2 - 1) / 2 - sd.log()).sum()


class BayesianLinear(nn.Module):
    """`nn.Linear` with a distribution over each weight.

    The priors broadcast to the weights' shape, (out_features, in_features). `bias` is "point", "bayesian" or None.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int = 1,
        prior_mean: Numbers = 0.0,
        prior_sd: Numbers = 1.0,
        bias: Literal["point", "bayesian"] | None = "point",
        bias_prior_mean: Numbers = 0.0,
        bias_prior_sd: Numbers = 2.5,
    ) -> None:
        super().__init__()
        if bias not in BIASES:
            raise unknown("kind of bias", bias, BIASES)
        self.weight = GaussianWeights((out_features, in_features), prior_mean, prior_sd)
        self.bias: nn.Parameter | GaussianWeights | None = None
        if bias == "point":
            self.bias = nn.Parameter(torch.zeros(out_features))
        if bias == "bayesian":
            self.bias = GaussianWeights((out_features,), bias_prior_mean, bias_prior_sd)

    def forward(self, x: Tensor, draws: int | None = None) -> Tensor:
        """One draw of the weights; or `draws` of them at once, along a new first dimension of rows (row, in)."""
        weight = self.weight(draws)
        bias = self.bias(draws) if isinstance(self.bias, GaussianWeights) else self.bias
        output = x @ weight.mT
        if bias is None:
            return output
        return output + (bias[:, None] if bias.dim() == 2 and output.dim() > 2 else bias)

    def kl(self) -> Tensor:
        """The KL divergence from the prior, in closed form."""
        return kl(self)

    def extra_repr(self) -> str:
        return "out_features={}, in_features={}".format(*self.weight.mean.shape)


def _random_weights(model: nn.Module) -> list[GaussianWeights]:
    found = [module for module in model.modules() if isinstance(module, GaussianWeights)]
    if not found:
        raise InputError("The model has no BayesianLinear layer.")
    return found


def kl(model: nn.Module) -> Tensor:
    """The KL term of every Bayesian layer in a model."""
    return torch.stack([weights.kl() for weights in _random_weights(model)]).sum()


@contextmanager
def _sampled(model: nn.Module, noise_of: Callable[[int], Tensor]) -> Iterator[None]:
    """Give the model's layers these draws: `noise_of(count)` has a row for each of `count` weights."""
    layers = _random_weights(model)
    sizes = [weights.mean.numel() for weights in layers]
    for weights, noise in zip(layers, noise_of(sum(sizes)).split(sizes), strict=True):
        weights.noise = noise.T.reshape(-1, *weights.mean.shape).to(weights.mean)
    try:
        yield
    finally:
        for weights in layers:
            weights.noise = None


@dataclass(frozen=True)
class Training:
    losses: list[float]  # the negative ELBO per row, at each step
    converged: bool


def cross_entropy(logits: Tensor, outcomes: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, outcomes, reduction="none")


def train(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    *,
    optimiser: Literal["lbfgs", "adam"] = "lbfgs",
    steps: int = 2_000,
    rate: float = 0.05,
    draws: int = 512,
    loss: Loss = cross_entropy,
    weight_decay: float = 0.0,
) -> Training:
    """Maximise the ELBO of a model that holds Bayesian layers, in place.

    By default the noise is `draws` fixed quasi-random points, and L-BFGS runs until it converges. With
    "adam", each step at this `rate` takes one fresh draw and the last step is kept, so the answer is noisy.
    `weight_decay` is the precision of a normal prior on every parameter outside the Bayesian layers.
    """
    if optimiser not in ("lbfgs", "adam"):
        raise unknown("optimiser", optimiser, ("lbfgs", "adam"))
    if len(x) != len(y) or not (x.isfinite().all() and y.isfinite().all()):
        counts = f"they have {len(x)} and {len(y)}"
        raise InputError(f"x and y must be finite and have as many rows as each other; {counts}.")
    if loss is cross_entropy and not ((y == 0) | (y == 1)).all():
        raise InputError("The outcomes must be 0 or 1. For another kind of outcome, give a `loss`.")
    steps, targets = whole_number("steps", steps, 1, 10**8), y.reshape(len(y), -1)

    def objective(model: nn.Module, x: Tensor) -> Tensor:
        output = model(x)
        if output.shape[-2:] != targets.shape:
            shape = tuple(output.shape[-2:])
            raise InputError(f"The model's output has shape {shape}, but y has {tuple(targets.shape)}.")
        layers = [each for each in model.modules() if isinstance(each, BayesianLinear)]
        bayesian = {id(parameter) for layer in layers for parameter in layer.parameters()}
        squares = sum(each.square().sum() for each in model.parameters() if id(each) not in bayesian)
        fit = loss(output, targets.to(output).expand_as(output)).sum(-1).mean()
        return fit + (kl(model) + weight_decay * squares / 2) / len(x)

    with one_thread() if x.numel() < 100_000 else nullcontext():
        if optimiser == "adam":
            return _adam(model, lambda: objective(model, x), steps, rate)
        # Single precision cannot resolve the last steps, and dropout would make the objective random.
        precise = copy.deepcopy(model).double().eval()
        inputs = x.double() if x.is_floating_point() else x
        noise = Noise(np.random.default_rng(0), torch.device("cpu"))
        with _sampled(precise, lambda count: _fixed_noise(noise, count, whole_number("draws", draws, 2, 2**20))):
            result = _lbfgs(precise, lambda: objective(precise, inputs), steps)
    model.load_state_dict(precise.state_dict())
    if not result.converged:
        warnings.warn(f"Training did not converge in {steps:,} steps.", UntrustedFitWarning, stacklevel=2)
    return result


def _fixed_noise(noise: Noise, weights: int, draws: int) -> Tensor:
    return noise.even_normal(weights, draws) if 8 * weights <= draws else noise.normal(weights, draws)


def _adam(model: nn.Module, objective: Callable[[], Tensor], steps: int, rate: float) -> Training:
    adam, losses = torch.optim.Adam(model.parameters(), rate), []
    for _ in range(steps):
        adam.zero_grad()
        (value := objective()).backward()
        adam.step()
        losses.append(value.item())
    return Training(losses, converged=False)


def _lbfgs(model: nn.Module, objective: Callable[[], Tensor], steps: int) -> Training:
    free = [parameter for parameter in model.parameters() if parameter.requires_grad]
    limits = {"max_iter": steps, "max_eval": steps, "tolerance_grad": 1e-8, "tolerance_change": 1e-12}
    lbfgs = torch.optim.LBFGS(free, line_search_fn="strong_wolfe", **limits)  # type: ignore[arg-type]
    losses: list[float] = []

    def evaluate() -> Tensor:
        lbfgs.zero_grad()
        (value := objective()).backward()
        losses.append(value.item())
        return value

    lbfgs.step(evaluate)
    return Training(losses, converged=len(losses) < steps and bool(evaluate().isfinite()))


@torch.no_grad()
def predict(
    model: nn.Module, x: Tensor, draws: int = 4_000, link: Callable[[Tensor], Tensor] = torch.sigmoid
) -> Tensor:
    """Predictive draws of shape (draw, row, output), from one pass in evaluation mode."""
    modes = {module: module.training for module in model.modules()}
    try:
        with _sampled(model.eval(), lambda count: torch.randn(count, draws, device=x.device)):
            return link(model(torch.atleast_2d(x)))
    finally:
        for module, mode in modes.items():
            module.training = mode


def summary(draws: Tensor, threshold: float = 0.5) -> pd.DataFrame:
    """For each row and output of `predict`: mean, sd, median, 95% interval and the share at or above a threshold."""
    columns = draws.detach().reshape(len(draws), -1).double().cpu().numpy().T
    rows = [summarise(column) | {"at_least_threshold": (column >= threshold).mean()} for column in columns]
    sizes = (*draws.shape[1:], 1, 1)[:2]
    return pd.DataFrame(rows, pd.MultiIndex.from_product([range(size) for size in sizes], names=["row", "output"]))
