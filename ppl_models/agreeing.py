"""Verdicts on anyone's draws."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from ppl_models.checks.diagnostics import on_scale, quietly
from ppl_models.core.errors import InputError, UntrustedFitWarning, listed, unknown
from ppl_models.core.problem import Scale
from ppl_models.core.tolerances import Tolerances
from ppl_models.files.draws import read_draws
from ppl_models.results.comparison import Comparison
from ppl_models.results.fit import Fit

SCALES = ("linear", "log", "logit")


def agree(
    draws: Mapping[str, Any],
    reference: str | None = None,
    *,
    rename: Mapping[str, str] | None = None,
    scales: Mapping[str, str] | None = None,
    tolerances: Tolerances | Mapping[str, float] | None = None,
) -> Comparison:
    """Judge sets of draws against one of them, by default the first.

    A set is a `Fit`; a mapping of arrays (chain, draw, ...); a table; the result of PyMC, Pyro or
    NumPyro; or the path of a netCDF, CmdStan or table file. `rename` maps a quantity or a whole vector to
    another name, in every set. `scales` overrides the scale on which a quantity is compared.
    """
    if not isinstance(draws, Mapping) or len(draws) < 2:
        raise InputError("Give two or more sets of draws, each under a name.")
    reference = next(iter(draws)) if reference is None else reference
    if reference not in draws:
        raise unknown("reference", reference, draws)
    fits = _renamed({name: _as_fit(name, source) for name, source in draws.items()}, rename or {})
    yardstick = fits[reference]
    for name, fit in fits.items():
        if not fit.draws.keys() & yardstick.draws.keys():
            raise InputError(
                f"{name} shares no quantity with {reference}: it has {listed(fit.draws)}, against "
                f"{listed(yardstick.draws)}. Match them with `rename` (--rename)."
            )
    chosen = _scales([yardstick, *fits.values()], scales or {})
    fits = {name: replace(fit, scales={each: chosen[each] for each in fit.draws}) for name, fit in fits.items()}

    comparison = Comparison(fits, reference, Tolerances.of(tolerances), repeatable=False)
    # An approximation may be the reference for another, but a sampler must have converged to be one.
    if yardstick.sampler and not fits[reference].trusted:
        comparison.reference = None
        comparison.no_yardstick = f"The reference, {reference}, cannot be trusted: {'; '.join(fits[reference].doubts)}."
        warnings.warn(comparison.no_yardstick, UntrustedFitWarning, stacklevel=2)
    return comparison


def _as_fit(name: str, source: Any) -> Fit:
    if isinstance(source, Fit):
        return replace(source, engine=name)
    try:
        found = read_draws(source)
    except InputError as error:
        raise InputError(f"The draws {name!r}: {error}") from None
    return Fit(name, found.draws, {}, found.sampler, divergences=found.divergences)


def _renamed(fits: dict[str, Fit], rename: Mapping[str, str]) -> dict[str, Fit]:
    def new_name(name: str) -> str:
        stem, bracket, rest = name.partition("[")
        return rename.get(name) or rename.get(stem, stem) + bracket + rest

    known = {part for fit in fits.values() for name in fit.draws for part in (name, name.partition("[")[0])}
    for name in rename.keys() - known:
        raise unknown("quantity to rename:", name, sorted(known))
    result = dict(fits)
    for engine, fit in fits.items():
        draws = {new_name(name): values for name, values in fit.draws.items()}
        if len(draws) < len(fit.draws):
            raise InputError(f"`rename` gives two quantities of {engine} the same name.")
        if draws.keys() != fit.draws.keys() or any(draws[name] is not fit.draws[name] for name in draws):
            scales = {new_name(name): scale for name, scale in fit.scales.items()}
            result[engine] = replace(fit, draws=draws, scales=scales, origin=None)
    return result


def _scales(fits: list[Fit], stated: Mapping[str, Any]) -> dict[str, Scale]:
    """As stated; or else as a model declares; or else the scale on which the first set is least skewed."""
    names = list(dict.fromkeys(name for fit in fits for name in fit.draws))
    for name, scale in stated.items():
        if name not in names:
            raise unknown("quantity in `scales`:", name, names)
        if scale not in SCALES:
            raise unknown("scale", scale, SCALES)
    chosen: dict[str, Any] = {}
    for name in names:
        having = [fit for fit in fits if name in fit.draws]
        low, high = min(fit.draws[name].min() for fit in having), max(fit.draws[name].max() for fit in having)
        possible: list[Any] = list(SCALES[: 1 + (low > 0) + (low > 0 and high < 1)])
        declared = [fit.scales[name] for fit in having if name in fit.scales]
        if name in stated and stated[name] not in possible:
            raise InputError(f"{name!r} runs from {low:g} to {high:g}, so it has no {stated[name]} scale.")
        if name in stated or (declared and declared[0] in (*possible, None)):
            chosen[name] = stated.get(name) or declared[0]
        else:
            values = having[0].draws[name].ravel()[:20_000]
            skews = [np.nan_to_num(abs(quietly(stats.skew, on_scale(values, scale)))) for scale in possible]
            chosen[name] = possible[int(np.argmin(skews))]
    return chosen
