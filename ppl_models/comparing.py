"""Fitting one data set with several engines, and judging each."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from ppl_models.backends.nutpie_runs import compiling_worker
from ppl_models.checks.agreement import Tolerances
from ppl_models.core import UntrustedFitWarning
from ppl_models.engines import DEFAULT_ENGINES, NUTS, Chosen, engines_named
from ppl_models.engines.engine import Job
from ppl_models.models.averaged import as_compiled
from ppl_models.preparing import choose_seed, prepare
from ppl_models.problem import Model

if TYPE_CHECKING:
    from ppl_models.fits import Comparison
    from ppl_models.results.quantities import Derived


def compare(
    model: Model,
    data: object = None,
    *,
    engines: Sequence[Chosen] | Chosen | None = None,
    seed: int | None = None,
    candidates: object = None,
    decision: object = None,
    tolerances: Tolerances | Mapping[str, float] | None = None,
    quantities: Sequence[str] | None = None,
    derived: Derived | None = None,
    reference: object = None,
    rename: Mapping[str, str] | None = None,
    progress: Callable[[str], None] | None = None,
    parallel: bool = False,
) -> Comparison:
    """Fit a model with several engines, by default six, and judge each against the yardstick.

    An engine is a name, a `Guide` or a `Method`. The default adds `torch-hmc` if it lacks two trusted samplers.
    A yardstick is added if none is asked for, unless a `reference` is given: any draws that `agree` reads, with
    their names changed by `rename`. `quantities` chooses what is compared, and `derived` adds functions of the draws.
    An engine that raises costs only its own row. With `parallel`, NUTS compiles in a second process, so a script
    needs an `if __name__ == "__main__"` guard.
    """
    asked = [] if engines is None else engines_named(engines)
    seed, tolerances = choose_seed(seed), Tolerances.of(tolerances)
    problem, rule = prepare(model, data, candidates, decision, quantities)
    for engine in asked:
        engine.require(problem)
    asked = asked or [engine for engine in DEFAULT_ENGINES if engine.backend in problem.outline.backends]

    apart = parallel and NUTS in asked and len(asked) > 1 and not problem.is_code
    with compiling_worker(as_compiled(problem)) if apart else nullcontext() as worker:
        # Torch loads only now, so that neither bad input nor the worker waits for it.
        from ppl_models.fits import Comparison, Fit
        from ppl_models.results.pairing import Judge
        from ppl_models.running.panel import Panel
        from ppl_models.running.references import chosen_quantities, reference_fit
        from ppl_models.running.run import Task

        task = Task(Fit, problem, rule, seed, progress, derived, data)
        judge = Judge(tolerances, chosen_quantities(task, quantities))
        handed_in = reference_fit(task, reference, rename or {}, judge.quantities or ())
        found = Panel(task, Job(problem, worker=worker), asked, judge, handed_in, 2 if engines is None else 1).run()
    comparison = Comparison(found.fits, found.yardstick, found.no_yardstick, judge, found.failures, found.engines)
    comparison.evidence = comparison.evidence_by(task.survey)
    if comparison.review:
        comparison.review.follow_up(progress)
    if comparison.reference is None:
        warnings.warn(f"There is no yardstick. {comparison.no_yardstick}", UntrustedFitWarning, stacklevel=2)
    return comparison
