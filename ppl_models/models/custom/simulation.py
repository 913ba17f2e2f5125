"""Trials of the user's own model: a truth from its prior, and outcomes from that truth."""

import numpy as np
import torch
from torch import Tensor

from ppl_models.core import InputError
from ppl_models.data.rows import Arrays
from ppl_models.models.custom.calling import cannot_simulate, running
from ppl_models.models.custom.outcomes import replaced
from ppl_models.models.custom.problem import CustomProblem

MOST_ROUNDS = 200


def simulate(problem: CustomProblem, count: int, random: np.random.Generator) -> tuple[Tensor, CustomProblem]:
    """Truths (dataset, parameter, 1), and a batch with the outcomes of each.

    A draw to which the model gives no density, such as one that breaks an ordering, is replaced by another.
    """
    truths, outcomes = torch.zeros(0, len(problem.outline.parameters), 1, dtype=torch.float64), list[Arrays]()
    for _ in range(MOST_ROUNDS):
        if drawn := problem.first.outcomes.from_prior(count, int(random.integers(2**62))):
            flat = [drawn[name].reshape(len(drawn[name]), -1) for name in problem.first.shapes]
            values = torch.as_tensor(np.hstack(flat, dtype=float))[..., None]
            batch = problem.with_outcomes({name: drawn[name] for name in problem.first.outcomes.observed})
            possible = _has_density(batch, values)
            truths = torch.cat([truths, values[possible]])
            outcomes.append({name: array[possible.numpy()] for name, array in batch.outcomes.items()})
        if len(truths) >= count:
            joined = {name: np.concatenate([each[name] for each in outcomes])[:count] for name in outcomes[0]}
            return truths[:count], problem.with_outcomes(joined)
    raise cannot_simulate("next to none of its prior's draws meet its own constraints")


@torch.no_grad()
def _has_density(batch: CustomProblem, values: Tensor) -> Tensor:
    target = batch.target()
    points = target.unconstrain(values)
    same = torch.isclose(target.constrain(points), values, rtol=1e-6, atol=1e-9).all(1)
    return (same & target.log_density(points).isfinite())[:, 0]


def users_data(trial: CustomProblem) -> object:
    """The first data set of a batch, in the form in which the user gave theirs."""
    return replaced(trial.data, trial.first.outcomes.observed, trial.first_outcomes)


def check(problem: CustomProblem, for_a_method: bool) -> None:
    """Raise an InputError now if the model cannot be simulated."""
    problem.first.outcomes.require_a_prior()
    if not problem.first.outcomes.observed:
        raise cannot_simulate("it has no observed variable")
    truths, trials = simulate(problem, 16, np.random.default_rng(0))
    if for_a_method and problem.data is not None:
        _check_users_data(trials.take([0]), truths[0, :, 0])


def _check_users_data(trial: CustomProblem, truth: Tensor) -> None:
    """A method is handed data and not a density. So the model of those data must be the one that made them."""
    point, side = trial.first.point(truth), trial.first
    with running("simulated data's"):
        simulated = side.observing(trial.first_outcomes).log_densities(point)
        declared = side.given(users_data(trial)).log_densities(point)
    for name, term in simulated.items():
        if not np.isclose(term, declared.get(name, np.nan), rtol=1e-3, atol=1e-3):
            raise InputError(
                f"The distribution of {name!r} is itself computed from the outcomes, as lags or a prior at their mean "
                "would be. A Method would then be asked for another posterior than the one that is simulated. Give "
                "what is computed from them as an entry of its own."
            )
