"""Training any Pyro guide to its optimum, and drawing from it.

Nothing is known of its parameters' units. So each has a gain on Adam's step, which grows while the parameter
travels one way, and shrinks while it only shakes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyro
import torch
from pyro.infer import ELBO, SVI
from torch import Tensor

from ppl_models.backends.pyro_target import Store, private_pyro
from ppl_models.engines.engine import Approximation, Source
from ppl_models.engines.gaussian_draws import CHAINS, WEIGHTED_DRAWS
from ppl_models.numerics.levelling import has_levelled

RATE, LARGEST_STEP = 0.01, 0.1  # the second is relative to a parameter's size, if that is above 1
WINDOW, AVERAGED = 25, 150  # steps
STRAIGHT, SHAKY = 0.8, 0.3  # how far a parameter got in a window, as a share of its path
Program = Callable[[], object]


@dataclass
class Pace:
    parameter: Tensor
    gain: Tensor
    moved: Tensor
    path: Tensor

    @classmethod
    def of(cls, parameter: Tensor) -> Pace:
        return cls(parameter.data, torch.ones_like(parameter), torch.zeros_like(parameter), torch.zeros_like(parameter))

    def stretch_step(self, before: Tensor) -> None:
        step = (self.gain * (self.parameter - before)).nan_to_num(0, 0, 0)
        self.parameter.copy_(before + step)
        self.moved, self.path = self.moved + step, self.path + step.abs()

    def retune(self) -> None:
        straightness = self.moved.abs() / self.path
        gain = self.gain.where(~(straightness > STRAIGHT), 2 * self.gain).where(~(straightness < SHAKY), self.gain / 2)
        self.gain = gain.minimum(LARGEST_STEP / RATE * self.parameter.abs().clamp(min=1))
        self.moved, self.path = torch.zeros_like(gain), torch.zeros_like(gain)


def train(model: Program, guide: Program, loss: ELBO | Callable[..., Tensor], steps: int) -> tuple[bool, list[float]]:
    """Returns whether the ELBO levelled off, and its trace. The store ends with the average of the last steps."""
    svi = SVI(model, guide, pyro.optim.Adam({"lr": RATE, "betas": (0.9, 0.95)}), loss)  # type: ignore[attr-defined]
    guide()
    paces = [Pace.of(parameter) for _, parameter in pyro.get_param_store().named_parameters()]
    trace: list[float] = []

    def step() -> list[Tensor]:
        before = [pace.parameter.clone() for pace in paces]
        trace.append(-svi.step())
        for pace, old in zip(paces, before, strict=True):
            pace.stretch_step(old)
        return before

    level = not paces
    while len(trace) < steps - AVERAGED and not level:
        for _ in range(WINDOW):
            step()
        for pace in paces:
            pace.retune()
        level = len(trace) >= 8 * WINDOW and has_levelled(trace[-max(len(trace) // 2, 8 * WINDOW) :])
        if max(trace[-4 * WINDOW :]) == -math.inf and len(trace) >= 4 * WINDOW:  # it reaches beyond the support
            return False, trace
    averages = [torch.zeros_like(pace.parameter) for pace in paces]
    for _ in range(count := min(AVERAGED, steps) if paces else 0):
        averages = [average + each / count for average, each in zip(averages, step(), strict=True)]
    for pace, average in zip(paces, averages, strict=True):
        pace.parameter.copy_(average)
    return level, trace


def source_of_guide(
    propose: Callable[[int], tuple[Tensor, Tensor]],
    store: Store,
    random: np.random.Generator,
    level: bool,
    trace: list[float],
) -> Source:
    """`propose` gives so many draws (parameter, draw), with log p - log q at the first of them."""

    def draw(count: int) -> Approximation:
        with private_pyro(int(random.integers(2**63)), store), torch.no_grad():
            values, log_ratios = propose(CHAINS * math.ceil(count / CHAINS))
        log_ratios = log_ratios[None, :WEIGHTED_DRAWS].nan_to_num(-math.inf, -math.inf, -math.inf)
        bound, chains = log_ratios.mean(1), values.unflatten(1, (CHAINS, -1))[None]
        return Approximation(chains, level & bound.isfinite(), bound, log_ratios, trace, {"steps": len(trace)})

    return draw
