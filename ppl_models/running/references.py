"""What a user adds to a comparison of engines: a reference made elsewhere, and a choice of quantities."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ppl_models.checks.diagnostics import IMPOSSIBLE, Doubt
from ppl_models.checks.words import describe_gap
from ppl_models.core import InputError, Record, listed
from ppl_models.core.elements import stem
from ppl_models.engines import HMC, METROPOLIS
from ppl_models.results import matching
from ppl_models.results.pairing import Judge
from ppl_models.results.quantities import derive
from ppl_models.results.sample import Sample
from ppl_models.running.run import BULK_DRAWS, Request, Task, first_trusted

DUMMY_SHAPE = (4, 257)  # of draws on which to try the user's functions; few vectors have such a length


def chosen_quantities[Kind: Sample](task: Task[Kind], quantities: object) -> list[str] | None:
    """It tries the derived quantities too, so that a slip in one is refused before any engine runs."""
    dummy, known = np.random.default_rng(0).uniform(size=DUMMY_SHAPE), task.problem.outline.scales
    derived = derive(task.derived, dict.fromkeys(known, dummy)) if task.derived else {}
    names = matching.quantities_named(quantities)
    return matching.elements_of(
        names and [*(task.problem.outline.aliases.get(name, name) for name in names), *derived], [*known, *derived]
    )


def reference_fit[Kind: Sample](
    task: Task[Kind], source: object, rename: Mapping[str, str], chosen: Sequence[str]
) -> Kind | None:
    """A sampler's draws of every parameter are checked and used as an engine's are. Others are only compared with."""
    if source is None:
        if rename:
            raise InputError("`rename` changes the names of a `reference`, and none was given.")
        return None
    outline = task.problem.outline
    read = matching.as_sample(task.kind, "reference", source, {*map(stem, [*outline.parameters, *chosen]), *rename})
    fit = matching.aligned(matching.renamed([read], rename)[0], outline.scales)
    if not fit.draws.keys() & outline.scales.keys():
        raise InputError(
            f"The reference shares no quantity with the model: it has {listed(fit.draws)}, against "
            f"{listed(outline.scales)}. Match them with `rename`."
        )
    fit = matching.detached(fit, fit.draws.changed({}, outline.scales))
    if fit.sampler and fit.draws.keys() >= set(outline.parameters):
        record = Record(np.stack([fit.draws[name] for name in outline.parameters]))
        if task.survey.is_possible(record):
            whole = replace(task.answer(record), divergences=fit.divergences, known_doubts=fit.known_doubts or None)
            return checked(replace(whole, files=fit.files), task)
        fit.known_doubts = [IMPOSSIBLE]
    fit = matching.with_derived(fit, task.derived)
    if lacking := [name for name in chosen if name not in fit.draws]:
        raise InputError(f"The reference has no {listed(lacking)}, which `quantities` asks for.")
    return fit


def checked[Kind: Sample](reference: Kind, task: Task[Kind]) -> Kind:
    """Draws of another model pass every diagnostic. So before they decide anything, a short run checks them."""
    if reference.challenge(task.survey):
        return reference
    run = first_trusted(task, METROPOLIS, Request({}, BULK_DRAWS))
    run = run if run.trusted else first_trusted(task, HMC, Request({}, BULK_DRAWS // 2))
    shared = [name for name in run.draws.parameters if name in reference.draws]
    agreement = Judge(quantities=shared).between(reference, run) if run.trusted else None
    if agreement and agreement.verdict == "differs":
        gap = describe_gap(agreement.culprits[0])
        reference.known_doubts = [Doubt("dispute", f"it is not this model's posterior: against {run.engine}, {gap}")]
    return reference
