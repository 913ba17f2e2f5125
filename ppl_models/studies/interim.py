"""An interim look: how likely each final decision is, given the data so far."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike

import numpy as np
import torch

from ppl_models.backends.threads import one_thread
from ppl_models.core import InputError, UntrustedFitWarning, as_list, percent
from ppl_models.data.rows import Arrays
from ppl_models.engines import METROPOLIS, Chosen
from ppl_models.engines.engine import Engine
from ppl_models.fits import Fit
from ppl_models.fitting import fit
from ppl_models.models.regression import Regression
from ppl_models.models.world import World
from ppl_models.running import following
from ppl_models.specs import BuiltIn
from ppl_models.studies import chunks
from ppl_models.studies.interim_report import InterimStudy
from ppl_models.studies.looks import DECISIONS, calls
from ppl_models.studies.settings import Interim
from ppl_models.studies.stages import completed, extended, subjects_in, to_come
from ppl_models.studies.study import Plan

UNDECIDED = DECISIONS.index("undecided")
MANY_UNTRUSTED = 0.05


@dataclass(frozen=True)
class Outlook:
    """The models that the final call must hold in. The last is the one that the future is drawn from."""

    problems: list[Regression]
    values: np.ndarray  # its draws, as (1, parameter, draw)
    more: int
    doses: Sequence[float]


def interim(
    model: object,
    data: object = None,
    *,
    n: int,
    decision: object = None,
    candidates: object = None,
    doses: Sequence[float] = (),
    engines: Sequence[Chosen] | None = None,
    trials: int = 1_000,
    seed: int | None = None,
    ess: int = 400,
    out: str | PathLike[str] | None = None,
    client: object = None,
    progress: bool = False,
) -> InterimStudy:
    """The predictive probability of each decision once `n` subjects are in, counting those of `data`.

    Each of `trials` completions draws a truth from the posterior so far, simulates the remaining subjects, and fits
    all the data. They are allotted as those so far were, or equally among `doses`. `out` and `client` are as for
    `calibrate`.
    """
    settings = Interim(n=n, doses=as_list(doses), trials=trials, ess=ess)
    if not isinstance(model, BuiltIn):
        raise InputError("An interim look adds subjects to the data, so it needs a built-in model.")
    plan = Plan[Regression].of(model, data, candidates, decision, engines or [METROPOLIS.name], settings.ess)
    if not plan.rule:
        raise InputError("An interim look needs the final `decision` (--go).")
    if (more := settings.n - subjects_in(plan.problem)) < 1:
        raise InputError(f"`n` is the final number of subjects in all, and {settings.n - more:,} are in already.")
    typical = extended(plan.problem, *to_come(plan.problem, more, settings.doses, 1, np.random.default_rng(0)))
    store = chunks.Store(
        out, {"study": InterimStudy.kind, **plan.settings(model), "n": n, "doses": settings.doses}, seed
    )

    with warnings.catch_warnings(action="ignore", category=UntrustedFitWarning):
        so_far = fit(model, data, candidates=candidates, decision=plan.rule, seed=store.seed)
    if obstacle := _obstacle(so_far):
        counts = np.zeros((len(plan.engines), len(so_far.calls), len(DECISIONS)))
        counts[..., UNDECIDED] = settings.trials
        sums = {"decisions": counts, "untrusted": np.zeros(len(counts))}
        return InterimStudy(plan, settings, store.seed, {}, so_far, sums, obstacle)

    source = so_far.review.followed.fit if so_far.review.followed else so_far
    assert source and source.origin and isinstance(source.problem, Regression)
    problems = [plan.problem] if source is so_far else [plan.problem, source.problem]
    work = partial(_run_chunk, plan, Outlook(problems, source.origin.record.points, more, settings.doses), store.seed)
    size = plan.trials_per_chunk(typical)
    (sums,), failures = chunks.run(work, [size], settings.trials, store, client, progress, plan.threaded)
    if (share := sums["untrusted"][0] / settings.trials) > MANY_UNTRUSTED:
        warnings.warn(f"The fits of {percent(share)} of the completions cannot be trusted.", UntrustedFitWarning, 2)
    return InterimStudy(plan, settings, store.seed, failures, so_far, sums, None)


def _obstacle(so_far: Fit) -> str | None:
    """What would leave the final call undecided, whatever data came."""
    if not so_far.trusted:
        raise InputError(f"The fit of the data so far cannot be trusted: {'; '.join(so_far.doubts)}.")
    followed, is_curve = so_far.review.followed, so_far.origin and so_far.origin.outline.benefit
    if followed and followed.obstacle:
        return f"The model fails a check. {followed.words()}"
    return (
        following.ASTRAY
        if is_curve and following.is_astray(followed.checks if followed else so_far.review.predictive)
        else None
    )


@one_thread()
def _run_chunk(
    plan: Plan[Regression], outlook: Outlook, seed: int, chunk: chunks.Chunk
) -> tuple[Arrays, chunks.Failures]:
    random, source = np.random.default_rng(seeds := [seed, chunk.first]), outlook.problems[-1]
    subjects = to_come(source, outlook.more, outlook.doses, chunk.trials, random)
    wholes = [extended(problem, *subjects) for problem in outlook.problems]
    truths = outlook.values[0, :, random.integers(outlook.values.shape[-1], size=chunk.trials), None]
    outcomes = completed(wholes[-1], 0, World(source, torch.as_tensor(truths)), random)

    def decide(engine: Engine) -> Arrays:
        futures = [whole.with_rows(whole.rows | outcomes) for whole in wholes]
        first, *others = (plan.fit_with(engine, each, seeds, partial(calls, plan.rule)) for each in futures)
        decision, failed = first["decision"], first["failed"]
        for other in others:
            decision, failed = np.where(other["decision"] == decision, decision, UNDECIDED), failed | other["failed"]
        return {"decisions": (decision[..., None] == np.arange(len(DECISIONS))).sum(0), "untrusted": failed.sum()}

    return plan.beside_the_first(decide)
