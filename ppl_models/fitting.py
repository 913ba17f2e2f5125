"""Fitting one data set with one engine."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ppl_models.core import whole_number
from ppl_models.engines import Chosen, engine_named
from ppl_models.preparing import choose_seed, prepare
from ppl_models.problem import Model

if TYPE_CHECKING:
    from ppl_models.fits import Fit


def fit(
    model: Model,
    data: object = None,
    *,
    engine: Chosen | None = None,
    seed: int | None = None,
    candidates: object = None,
    decision: object = None,
    draws: int | None = None,
    check: bool = True,
    progress: Callable[[str], None] | None = None,
    **options: object,
) -> Fit:
    """Fit a model with one engine.

    With no `engine` it is `torch-metropolis`, or else the first of `torch-hmc` and `pymc-nuts` that can be trusted. A
    sampler runs until it is trusted and precise, unless `draws` fixes its length; an untrusted fit warns. A `Method`
    is trusted only if it agrees with such a sampler. With `check=False`, diagnostics wait until they are asked for.
    Other keywords are the engine's own options.
    """
    chosen, seed = engine_named(engine) if engine else None, choose_seed(seed)
    draws = None if draws is None else whole_number("draws", draws, 16, 10**8)
    problem, rule = prepare(model, data, candidates, decision)

    # Torch loads only now, so that bad input does not wait for it.
    from ppl_models.fits import Fit, warn_unless_trusted
    from ppl_models.running.panel import on_trial
    from ppl_models.running.run import Request, Task, first_trusted

    request = Request.of({**options, "draws": draws}, check)
    task = Task(Fit, problem, rule, seed, progress, data=data)
    result = on_trial(task, chosen, request) if chosen and chosen.is_method else first_trusted(task, chosen, request)
    if check:
        result.review.follow_up(progress)
        warn_unless_trusted(result)
    return result
