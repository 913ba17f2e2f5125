"""L-BFGS for a batch of independent problems (Nocedal and Wright 2006, chapter 7).

`torch.optim.LBFGS` would treat the batch as one problem, with one step length and one curvature for all.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

MEMORY = 12
TOLERANCE = 1e-6  # on the gain that a further step promises


@dataclass(frozen=True)
class Optimum:
    position: Tensor
    converged: Tensor
    trace: list[float]  # of the first problem


def dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


def maximise(objective: Callable[[Tensor], tuple[Tensor, Tensor]], start: Tensor, iterations: int) -> Optimum:
    """`objective` maps rows (problem, variable) to their values (problem, 1) and gradients."""
    position = start
    value, gradient = objective(position)
    history: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=MEMORY)
    scale = 1 / gradient.abs().amax(-1, keepdim=True).clamp(min=1)
    length, trace = torch.ones_like(value), [value[0]]
    converged = torch.zeros_like(value, dtype=torch.bool)

    for _ in range(iterations):
        direction = ascent_direction(gradient, history, scale)
        slope = dot(gradient, direction)
        converged |= (slope < TOLERANCE) & (gradient.abs().amax(-1, keepdim=True) < 0.02)
        if (converged | (length < 1e-12)).all():
            break
        # A problem whose step fails stays where it is, and tries a shorter one next time.
        step = length * direction
        new_value, new_gradient = objective(position + step)
        finite = new_value.isfinite() & new_gradient.isfinite().all(-1, keepdim=True)
        better = finite & (new_value >= value + 1e-4 * length * slope)
        step, change = step.where(better, 0), (gradient - new_gradient).where(better, 0)
        curvature = dot(step, change)
        informative = curvature > 1e-14
        history.append((step, change, (1 / curvature).where(informative, 0)))
        scale = (curvature / dot(change, change)).where(informative, scale)
        position, value, gradient = position + step, new_value.where(better, value), gradient - change
        length = (length / 4).where(~better, 1)
        trace.append(value[0])
    return Optimum(position, (converged & value.isfinite())[:, 0], torch.cat(trace).tolist())


def ascent_direction(gradient: Tensor, history: deque[tuple[Tensor, Tensor, Tensor]], scale: Tensor) -> Tensor:
    """The gradient times the inverse curvature that recent steps have shown: the two-loop recursion."""
    direction, shares = gradient, []
    for step, change, weight in reversed(history):
        shares.append(weight * dot(step, direction))
        direction = direction - shares[-1] * change
    direction = scale * direction
    for step, change, weight in history:
        direction = direction + (shares.pop() - weight * dot(change, direction)) * step
    return direction
