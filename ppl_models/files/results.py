"""Writing a comparison: the report, results.json, the draws and the analysis file."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ppl_models.checks.diagnostics import KEYS, Doubt
from ppl_models.core.provenance import versions
from ppl_models.decision import Call
from ppl_models.engines import ENGINES
from ppl_models.files import netcdf, stored_fits
from ppl_models.files.analysis import Analysis, Recipe
from ppl_models.files.folder import FITS, REPORT, RESULTS, Folder, draws_files
from ppl_models.report import comparison_page, html, shapes
from ppl_models.report.words import draws_to_settle, explain
from ppl_models.results.sample import Sample
from ppl_models.results.verdicts import Verdicts
from ppl_models.running.following import FollowUp
from ppl_models.running.review import DEFAULTS, Review

FORMAT = 1
CHECKS = (
    "data_sha256",
    "baseline",
    "predictive_checks",
    "loo",
    "performance",
    "default_priors",
    "other_priors",
    "power_scaling",
)
Json = dict[str, object]


def save(
    comparison: Verdicts, review: Review | None, path: Path, inputs: Iterable[Path], source: Analysis | None
) -> Path:
    folder = Folder(path, [*inputs, *(file for fit in comparison.fits.values() for file in fit.files)])
    with folder.writing() as draft:
        (draft / REPORT).write_text(html.document(comparison_page.full(comparison, review)), encoding="utf-8")
        write_json(_as_json(comparison, review), draft / RESULTS)
        for engine, name in draws_files(comparison.fits).items():
            netcdf.write_draws(comparison.fits[engine], draft / name)
        _write_fits(comparison, review, draft / FITS)
        if review and (recipe := _recipe(comparison, review)):
            recipe.write(folder, draft, source)
    return path / REPORT


def _write_fits(comparison: Verdicts, review: Review | None, path: Path) -> None:
    """Draws that were made elsewhere have nothing to keep but themselves."""
    in_order = sorted(comparison.fits.items(), key=lambda pair: pair[1] is not comparison.leading)
    if review and review.fit.origin:
        findings = {in_order[0][0]: {"notes": review.notes, "decisions": comparison.decisions}}
        if dissenters := comparison.dissenters:
            findings[in_order[0][0]]["doubts"] = [Doubt("dispute", f"{dissenters[0]} differs, and is trusted too")]
        stored_fits.write({name: fit for name, fit in in_order if fit.origin}, findings, path)


def _recipe(comparison: Verdicts, review: Review) -> Recipe | None:
    """None if no analysis file could make the comparison again."""
    problem, origin = review.problem, review.fit.origin
    if not (problem and origin and origin.engine) or comparison.handed_in or comparison.judge.quantities:
        return None
    if any(name not in ENGINES for name in comparison.verdicts):  # the user's own code
        return None
    if comparison.engines is None:
        run: Json = {"engine": origin.engine.name, "options": dict(origin.options)}
    elif len(review.fit.draws) == len(origin.outline.scales):  # the user derived no further quantity
        run = {"engines": comparison.engines}
    else:
        return None
    run |= {"seed": origin.seed, "decision": origin.rule, "tolerances": comparison.judge.tolerances}
    model, defaults = problem.model.resolved(problem.priors), problem.priors.default_texts()
    return Recipe(model, problem.table.as_given, defaults, origin.outline.candidates, run)


def write_json(content: Json, path: Path) -> None:
    """Strict JSON at full precision, in which what is not finite is null."""

    def strict(value: object) -> object:
        if isinstance(value, dict):
            return {key: strict(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [strict(each) for each in value]
        value = value.item() if isinstance(value, np.generic) else value
        return None if isinstance(value, float) and not math.isfinite(value) else value

    whole = {"format": FORMAT, **content, "versions": versions()}
    path.write_text(json.dumps(strict(whole), indent=1, allow_nan=False) + "\n", encoding="utf-8")


def _calls(calls: Mapping[str, Call]) -> Json:
    return {name: {key: vars(call)[key] for key in ("decision", "value", "reason")} for name, call in calls.items()}


def _engine(comparison: Verdicts, name: str) -> Json:
    agreement, fit = comparison.agreements[name], comparison.fits.get(name)
    return {
        "verdict": agreement.verdict,
        "message": explain(comparison, name),
        "trusted": bool(fit and fit.trusted),
        "seconds": fit and fit.seconds,
        "draws": fit and fit.size,
        "draws_file": draws_files(comparison.fits).get(name),
        "draws_to_settle": draws_to_settle(comparison, name),
        "diagnostics": comparison.diagnostics(name) if fit else dict.fromkeys([*KEYS, "kl"]),
        "quantities": fit.figures if fit else {},
        "weights": fit.weights if fit else {},
        "decisions": _calls(fit.calls) if fit else {},
        "gaps": [asdict(gap) for gap in agreement.gaps],
        "not_compared": list(agreement.left_out),
    }


def _as_json(comparison: Verdicts, review: Review | None) -> Json:
    notes, changed = review.notes if review else [], shapes.effect_of_weights(comparison, review)
    return {
        "reference": comparison.reference,
        "cheapest": comparison.cheapest,
        "decisions": _calls(comparison.decisions),
        "notes": [asdict(note) for note in notes],
        "engines": {name: _engine(comparison, name) for name in comparison.verdicts},
        "evidence": comparison.evidence and asdict(comparison.evidence),
        "shapes": _shapes(review.fit) if review else {},
        "bayes_factor": review and review.fit.bayes_factor,
        "weights_change_the_answer": {name: said for name, (said, _) in changed.items()},
        "follow_up": _follow_up(review.follow_up()) if review else None,
        "tolerances": dict(comparison.judge.tolerances),
        "seed": review and review.fit.origin and review.fit.origin.seed,
        **_checks(review),
    }


def _shapes(fit: Sample) -> Json:
    return {
        name: {"weight": each.weight, "log_evidence": each.log_evidence, "quantities": fit.shapes[name].figures}
        for name, each in (fit.origin.record.shapes if fit.origin else {}).items()
    }


def _follow_up(found: FollowUp | None) -> Json | None:
    if not found:
        return None
    keys, figures = {mend.key: mend.value for mend in found.mends}, found.fit.figures if found.fit else {}
    outcome = {"mended": found.mended, "obstacle": found.obstacle, "decisions": _calls(found.calls)}
    return {"keys": keys, "priors_left_out": list(found.lost), **outcome, "quantities": figures}


def _checks(review: Review | None) -> Json:
    if not (review and review.fit.origin):
        return dict.fromkeys(CHECKS)
    fit, loo, defaults = review.baseline, review.loo, review.sensitivities.get(DEFAULTS)
    classical = fit and {"method": fit.method, "quantities": fit.table.to_dict("index"), "separated": fit.separated}
    return {
        "data_sha256": review.problem and review.problem.table.digest(),
        "baseline": classical,
        "predictive_checks": [asdict(check) for check in review.predictive],
        "loo": loo and loo.figures | {"rows_used": loo.rows},  # format 1 has both
        "performance": review.performance,
        "default_priors": defaults and defaults.moves.to_dict("index"),
        "other_priors": {
            words: each and {"moves": each.moves.to_dict("index"), "decision_changes": list(each.changed)}
            for words, each in review.sensitivities.items()
        },
        "power_scaling": None if review.power_scaling is None else review.power_scaling.to_dict("index"),
    }
