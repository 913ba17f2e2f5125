"""What a user adds to a comparison of engines: a reference made elsewhere, and a choice of quantities."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ppl_models.core.draws import Draws
from ppl_models.core.errors import InputError, listed
from ppl_models.core.tolerances import Tolerances
from ppl_models.engines import YARDSTICKS
from ppl_models.fitting import FIRST_DRAWS, Task, first_trusted
from ppl_models.report.words import describe_gap
from ppl_models.results.derived import derive, with_derived
from ppl_models.results.fit import Fit
from ppl_models.results.matching import aligned, as_fit, elements_of, quantities_named, renamed
from ppl_models.results.pairing import judge_pair

NAME = "reference"
DUMMY_SHAPE = (4, 257)  # of draws on which to try the user's functions; few vectors have such a length


def chosen_quantities(task: Task, quantities: Any) -> list[str] | None:
    """It tries the derived quantities too, so that a slip in one is refused before any engine runs."""
    dummy = np.random.default_rng(0).uniform(size=DUMMY_SHAPE)
    derived = derive(task.derived, dict.fromkeys(task.problem.scales, dummy)) if task.derived else {}
    names = quantities_named(quantities)
    return elements_of(names and [*names, *derived], [*task.problem.scales, *derived])


def reference_fit(
    task: Task, source: Any, rename: Mapping[str, str] | None, chosen: Sequence[str] | None
) -> Fit | None:
    """A sampler's draws of every parameter are checked and used as an engine's are. Others are only compared with."""
    if source is None:
        if rename:
            raise InputError("`rename` changes the names of a `reference`, and none was given.")
        return None
    problem, rename = task.problem, rename or {}
    (fit,) = renamed([as_fit(NAME, source, [*problem.parameters, *(chosen or ())], rename)], rename)
    fit = aligned(fit, problem.scales)
    if not fit.draws.keys() & problem.scales.keys():
        raise InputError(
            f"The reference shares no quantity with the model: it has {listed(fit.draws)}, against "
            f"{listed(problem.scales)}. Match them with `rename`."
        )
    doubts = fit.doubts if fit.origin else fit.known_doubts
    if fit.sampler and fit.draws.keys() >= set(problem.parameters):
        raw = Draws(torch.as_tensor(np.stack([fit.draws[name] for name in problem.parameters]))[None])
        if task.survey.is_possible(raw):
            whole = replace(task.as_fit(NAME, raw, {}), divergences=fit.divergences, known_doubts=doubts or None)
            whole.dispute = _dispute(whole, task) if whole.trusted else None
            return whole
        doubts = ["some of its draws lie where the model has no density"]
    scales = {name: problem.scales.get(name, "linear") for name in fit.draws}
    fit = with_derived(replace(fit, scales=scales, origin=None, known_doubts=doubts), task.derived)
    if lacking := [name for name in chosen or () if name not in fit.draws]:
        raise InputError(f"The reference has no {listed(lacking)}, which `quantities` asks for.")
    return fit


def _dispute(reference: Fit, task: Task) -> str | None:
    """Draws of another model pass every diagnostic. So before they decide anything, a short run checks them."""
    check = first_trusted(task, YARDSTICKS[0], FIRST_DRAWS["torch"])
    agreement = judge_pair(reference, check, check.parameters, Tolerances()) if check.trusted else None
    if agreement and agreement.verdict == "differs":
        return f"it is not this model's posterior: against {check.engine}, {describe_gap(agreement.culprits[0])}"
    return None
