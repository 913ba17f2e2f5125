"""A saved fit, opened again without sampling."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, islice
from os import PathLike
from pathlib import Path

import numpy as np

from ppl_models.checks.diagnostics import Doubt
from ppl_models.core import InputError, Keys, Note, Record
from ppl_models.engines import ENGINES
from ppl_models.files import stored_fits
from ppl_models.files.analysis import Analysis, load, stated_keys
from ppl_models.files.folder import ANALYSIS_FILE, FITS, RESULTS
from ppl_models.files.stored_fits import Stored
from ppl_models.fits import Fit, warn_unless_trusted
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.regression import Regression
from ppl_models.preparing import prepare
from ppl_models.results.matching import as_sample
from ppl_models.results.quantities import Quantities
from ppl_models.results.sample import Origin
from ppl_models.specs import model_of

MOST_TRIED = 256
OWN_DIAGNOSTICS = ("acceptance", "divergences", "converged", "elbo")


def load_fit(folder: str | PathLike[str], engine: str | None = None) -> Fit:
    """The fit that `save`, `fit` or `compare` wrote to this folder: the yardstick's, or that of another `engine`.

    A folder from 0.1.0 needs the data that its analysis file names. A custom model's code is not stored, so its fit
    comes back with its draws, diagnostics and decisions, but cannot predict.
    """
    if not isinstance(folder, str | PathLike):
        raise InputError(f"A saved fit is named by its folder, not by a {type(folder).__name__}.")
    path = Path(folder)
    archive = path if path.suffix == ".npz" and path.is_file() else path / FITS
    if archive.exists():
        with stored_fits.reading(archive):
            fit = _fit_of(stored_fits.read(archive, engine))
    elif (path / RESULTS).exists():
        with stored_fits.reading(path):
            fit = _from_its_draws(path, engine)
    else:
        raise InputError(f"{path} is no folder that a fit was saved to: it has no {FITS} and no {RESULTS}.")
    warn_unless_trusted(fit)
    return fit


def _fit_of(stored: Stored, problem: Regression | None = None) -> Fit:
    record, rule, outline = stored.record, stored.rule, stored.outline
    if stored.analysis and not problem:
        problem = _problem(stored.analysis, stored.table, stored.wanted, stored.parameters)
    if problem:
        outline, draws = problem.outline, Quantities.of(problem, record.values)
        draws = draws.changed(stored.further) if stored.further else draws
    else:
        assert outline
        known = dict(zip(outline.parameters, record.values, strict=True)) | stored.further
        draws = Quantities(known, outline.scales, outline.moving, None, outline.aliases)
    origin = Origin(problem, outline, rule, stored.seed, record, ENGINES.get(stored.engine), stored.options)
    fit = Fit(stored.engine, draws, record.sampler, stored.seconds, record.divergences, origin, (), stored.doubts)
    fit.review.recorded_notes, fit.review.recorded_calls = stored.notes, stored.decisions
    return fit


def _problem(analysis: Analysis, table: object, wanted: Sequence[str], parameters: Collection[str]) -> Regression:
    """With the priors that were defaults as defaults again, unless this version's would be others."""
    candidates, stated = analysis.candidate_values(), analysis.model
    problem, again = (
        prepare(model, table, candidates, analysis.decision, also=wanted)[0]
        for model in (stated, analysis.without_defaults())
    )
    assert isinstance(problem, Regression) and isinstance(again, Regression)
    problem = again if again.priors.explicit == problem.priors.explicit else problem
    if isinstance(curve := problem.mean, Curve) and curve.groups.labels:  # in the coordinates that were sampled
        centred = tuple(name for name in curve.groups.varied if f"{name}_z[{curve.groups.labels[0]}]" not in parameters)
        problem = replace(problem, mean=curve.centring(centred))
    return problem


def _from_its_draws(folder: Path, engine: str | None) -> Fit:
    """As 0.1.0 and `agree` leave it."""
    results = json.loads((folder / RESULTS).read_bytes())
    if "study" in results:
        raise InputError(f"{folder} holds a study ({results['study']}), and no fit.")
    names = [name for name, each in results["engines"].items() if each["draws_file"]]
    name = stored_fits.chosen(engine, sorted(names, key=lambda each: each != results["reference"]))
    entry = results["engines"][name]
    draws = as_sample(Fit, name, folder / Path(entry["draws_file"]).name, ())
    if not entry["trusted"]:
        draws.known_doubts = draws.doubted() or [Doubt("diagnostics", "it was not trusted when it was made")]
    if not (folder / ANALYSIS_FILE).exists():
        return draws
    analysis = load(folder / ANALYSIS_FILE)
    try:
        problem = _problem(analysis, analysis.table(), (), draws.draws)
    except InputError as error:
        raise InputError(
            f"This folder is from 0.1.0, and needs the data that its {ANALYSIS_FILE} names. {error}"
        ) from None
    if results["data_sha256"] not in _digests(problem):
        raise InputError(f"{analysis.data} is not the table that was fitted: its values have changed since.")
    return _fit_of(_as_stored(draws, problem, analysis, results), problem)


def _digests(problem: Regression) -> Iterator[str]:
    """Categories with a `reference` are hashed first. The saved file gives every one that, whichever had it before."""
    yield problem.table.digest()
    named, table = problem.model.reference, problem.table.as_given()
    subsets = (each for size in range(len(named)) for each in combinations(named, size))
    for subset in islice(subsets, MOST_TRIED):
        earlier = problem.model.replace(reference={name: named[name] for name in subset}, where={}, priors={})
        with suppress(InputError):
            yield model_of(stated_keys(earlier)).bind(table).table.digest()


def _as_stored(draws: Fit, problem: Regression, analysis: Analysis, results: Keys) -> Stored:
    """Its decisions are made anew, since 0.1.0 did not follow up a failed check."""
    entry, rule = results["engines"][draws.engine], analysis.decision
    own = {key: value for key in OWN_DIAGNOSTICS if (value := entry["diagnostics"].get(key)) is not None}
    record = Record(np.array([draws.draws[name] for name in problem.outline.parameters]), own, sampler=draws.sampler)
    found = Stored(draws.engine, record, results["seed"], entry["seconds"], analysis.options, {}, rule)
    notes = [Note(**each) for each in results["notes"]] if draws.engine == results["reference"] else None
    return replace(found, doubts=draws.doubted(), notes=notes)
