"""One engine on one problem with one seed, and all that is measured of it."""

import math
from dataclasses import asdict

import numpy as np

from ppl_models.backends.nutpie_runs import seconds_to_compile
from ppl_models.backends.threads import one_thread
from ppl_models.checks.agreement import Agreement
from ppl_models.checks.diagnostics import kl_bound
from ppl_models.checks.distances import distances
from ppl_models.engines import NUTS
from ppl_models.report.words import explain
from ppl_models.results.pairing import Judge
from ppl_models.results.sample import Sample
from ppl_models.results.verdicts import Verdicts
from ppl_models.running.panel import LOPSIDED
from ppl_models.running.run import Request, Run, Task
from ppl_models.studies.benchmarks.entries import Entry
from ppl_models.studies.benchmarks.reference import Reference, decided
from ppl_models.studies.isolation import limited

Row = dict[str, object]


def measure(task: Task[Sample], entry: Entry, reference: Reference, judge: Judge, limit: float | None) -> Row:
    """It runs as in `compare`, and so draws more while its verdict is open, unless its budget fixes the draws."""
    engine, yardstick = entry.engine, reference.sample()
    engine.module()  # an import is no part of its time
    in_pymc = engine == NUTS or (engine.backend == "torch" and "pyro" not in task.problem.outline.backends)
    compiled = seconds_to_compile(task.problem) if in_pymc else 0
    with limited(limit):
        run = Run(engine, task, Request.of(entry.options))
        if run.request.settles:
            run.settle(judge.tolerances)
    while yardstick and (growth := judge.between(run.fit, yardstick).growth):
        worth_growing = (run.fit.trusted or not run.fit.sampler) and run.fit.ess <= LOPSIDED * reference.facts.ess
        with limited(limit and limit - run.seconds):
            if not (worth_growing and run.grow(1.5 * growth)):
                break

    fit, tally = run.fit, run.tally
    row: Row = {"seconds": max(run.seconds - tally.compiling, 0), "compile_seconds": compiled + tally.compiling}
    row |= {"draws": fit.size, **_own_diagnostics(fit, engine.is_method)}
    if tally.evaluations:  # a method's own are not seen
        row |= {"evaluations": tally.evaluations, "gradients": tally.gradients}
    if not yardstick:
        message = f"There is no reference. {reference.facts.objection}"
        return row | {"verdict": "inconclusive", "trusted": fit.trusted and not engine.is_method, "message": message}
    verdicts = Verdicts({"reference": yardstick, engine.name: fit}, "reference", None, judge)
    agreement = verdicts.agreements[engine.name]
    row |= {"verdict": agreement.verdict, "message": explain(verdicts, engine.name)}
    row["trusted"] = fit.trusted and (agreement.verdict == "agrees" or not engine.is_method)
    return row | _gaps(agreement) | _against(fit, reference) | _distances(fit, yardstick, task.seed)


def _own_diagnostics(fit: Sample, is_method: bool) -> Row:
    """What the method itself would tell its user: without a reference, and without our survey of the posterior."""
    assert fit.origin
    log_ratios, passed = fit.origin.record.log_ratios, not fit.doubted("diagnostics")
    found: Row = {name: fit.diagnostics[name] for name in ("elbo", "pareto_k", "r_hat", "divergences")}
    if not fit.sampler:
        return found if log_ratios is None else found | {"passed": passed, "weights_kl": float(kl_bound(log_ratios))}
    if is_method and fit.draws.shape[0] == 1:  # these may be an approximation's, of which R-hat says nothing
        return {"ess": fit.ess}
    return found | {"passed": passed, "ess": fit.ess}


def _gaps(agreement: Agreement) -> Row:
    if not agreement.gaps:
        return {}
    largest = agreement.gaps[0]
    marginal, joint = (next((gap.size for gap in agreement.gaps if gap.joint == kind), None) for kind in (False, True))
    found = {"gap": largest.size, "gap_error": largest.error / largest.tolerance}
    return {**found, "marginal_gap": marginal, "joint_gap": joint}


def _against(fit: Sample, reference: Reference) -> Row:
    """A decision flips only if both sides make one."""
    ours, theirs, elbo = decided(fit), reference.facts.decisions, fit.diagnostics["elbo"]
    flips = [ours[subject] != theirs[subject] for subject in ours if subject in theirs]
    kl = math.nan if elbo is None else np.maximum(reference.facts.log_evidence - elbo, 0)
    return {"kl": kl, "flips": any(flips) if flips else None}


@one_thread()
def _distances(fit: Sample, yardstick: Sample, seed: int) -> Row:
    """Over the parameters, on the scales on which they are compared."""
    names = [name for name in fit.parameters if name in yardstick.draws]
    if not names:
        return {}
    ours, theirs = (np.array([side.draws.margin(name).values.ravel() for name in names]) for side in (fit, yardstick))
    found = distances(ours, theirs, np.random.default_rng(seed))
    return asdict(found) if found else {}
