"""Writing a comparison: the report, results.json, the draws and the analysis file."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl_models.core.provenance import versions
from ppl_models.files.analysis import Analysis
from ppl_models.files.folder import ANALYSIS_FILE, RESULTS, Folder, file_name

if TYPE_CHECKING:
    from ppl_models.decision import Call
    from ppl_models.results.comparison import Comparison

FORMAT = 1
REPORT = "report.html"


def draws_files(engines: Iterable[str]) -> dict[str, str]:
    files: dict[str, str] = {}
    for engine in engines:
        stem = file_name(engine)
        while f"{stem}.nc".casefold() in map(str.casefold, files.values()):
            stem += "_"
        files[engine] = f"{stem}.nc"
    return files


def save(comparison: Comparison, path: Path, inputs: Iterable[Path], analysis: Analysis | None) -> Path:
    from ppl_models.files.netcdf import write_draws
    from ppl_models.report import comparison_page, html

    fit = comparison.leading
    folder = Folder(path, [*inputs, *comparison.sources])
    with folder.writing() as draft:
        (draft / REPORT).write_text(html.document(comparison_page.full(comparison)), encoding="utf-8")
        write_json(as_json(comparison), draft / RESULTS)
        for engine, name in draws_files(comparison.fits).items():
            write_draws(comparison.fits[engine], draft / name)
        if comparison.repeatable and fit and fit.origin and fit.review.problem:
            run = (
                {"engine": fit.engine, "options": dict(fit.origin.options)}
                if comparison.engines is None
                else {"engines": comparison.engines}
            )
            settings = {"seed": fit.origin.seed, "decision": fit.origin.rule, "tolerances": comparison.tolerances}
            problem = fit.review.problem
            model, data = problem.resolved_model(), problem.table.as_given
            Analysis.write(
                model,
                data,
                problem.candidates,
                analysis,
                run | settings | {"defaults": problem.default_texts()},
                draft,
                folder,
            )
    return path / REPORT


def files_written(engines: Iterable[str]) -> list[str]:
    return [REPORT, RESULTS, ANALYSIS_FILE, *draws_files(engines).values()]


def write_json(content: dict[str, Any], path: Path) -> None:
    """Strict JSON at full precision, in which what is not finite is null."""

    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [strict(each) for each in value]
        value = value.item() if isinstance(value, np.generic) else value
        return None if isinstance(value, float) and not math.isfinite(value) else value

    whole = {"format": FORMAT, **content, "versions": versions()}
    path.write_text(json.dumps(strict(whole), indent=1, allow_nan=False) + "\n", encoding="utf-8")


def _calls(calls: dict[str, Call]) -> dict[str, Any]:
    return {
        subject: {"decision": call.decision, "value": call.value, "reason": call.reason}
        for subject, call in calls.items()
    }


def _engine(comparison: Comparison, name: str) -> dict[str, Any]:
    from ppl_models.checks.diagnostics import KEYS
    from ppl_models.report.words import draws_to_settle, explain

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
        "decisions": _calls(fit.calls) if fit else {},
        "gaps": [asdict(gap) for gap in agreement.gaps],
        "not_compared": list(agreement.left_out),
    }


def as_json(comparison: Comparison) -> dict[str, Any]:
    fit = comparison.leading
    content = {
        "reference": comparison.reference,
        "decisions": _calls(comparison.decisions),
        "notes": [asdict(note) for note in comparison.notes],
        "engines": {name: _engine(comparison, name) for name in comparison.verdicts},
        "evidence": comparison.evidence and asdict(comparison.evidence),
        "tolerances": dict(comparison.tolerances),
        "seed": fit and fit.origin and fit.origin.seed,
    }
    checks: dict[str, Any] = dict.fromkeys(
        ["data_sha256", "baseline", "predictive_checks", "loo", "default_priors", "other_priors", "power_scaling"]
    )
    if fit and (review := fit.review).problem:
        baseline, sensitivity = review.baseline, review.sensitivity
        checks |= {
            "data_sha256": review.problem.data_hash(),
            "baseline": baseline
            and {
                "method": baseline.method,
                "quantities": baseline.table.to_dict("index"),
                "separated": baseline.separated,
            },
            "predictive_checks": [asdict(check) for check in review.predictive],
            "loo": review.loo and asdict(review.loo),
            "default_priors": sensitivity and sensitivity.moves.to_dict("index"),
            "other_priors": {
                words: each and {"moves": each.moves.to_dict("index"), "decision_changes": list(each.changed)}
                for words, each in review.sensitivities.items()
            },
            "power_scaling": None if review.power_scaling is None else review.power_scaling.to_dict("index"),
        }
    return content | checks
