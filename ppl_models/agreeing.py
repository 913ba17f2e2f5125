"""Verdicts on anyone's draws."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from ppl_models.checks.diagnostics import on_scale, quietly
from ppl_models.core.errors import InputError, UntrustedFitWarning, listed, unknown
from ppl_models.core.problem import Scale
from ppl_models.core.tolerances import Tolerances
from ppl_models.files.draws import files_of
from ppl_models.results.comparison import Comparison
from ppl_models.results.derived import Derived, derive
from ppl_models.results.fit import Fit
from ppl_models.results.matching import aligned, as_fit, elements_of, quantities_named, renamed

SCALES = ("linear", "log", "logit")


def agree(
    draws: Mapping[str, Any],
    reference: str | None = None,
    *,
    rename: Mapping[str, str] | None = None,
    quantities: Sequence[str] | None = None,
    derived: Derived | None = None,
    scales: Mapping[str, str] | None = None,
    tolerances: Tolerances | Mapping[str, float] | None = None,
) -> Comparison:
    """Judge sets of draws against one of them, by default the first.

    A set is a `Fit`; a mapping of arrays (chain, draw, ...); a table; the result of PyMC, Pyro or
    NumPyro; or the path of a netCDF, zarr, CmdStan or table file. `rename` maps a quantity or a whole vector to
    another name, in every set. `quantities` chooses what is compared, and `derived` adds functions of the draws.
    `scales` overrides the scale on which a quantity is compared.
    """
    if not isinstance(draws, Mapping) or len(draws) < 2 or not all(isinstance(name, str) for name in draws):
        raise InputError("Give two or more sets of draws, each under a name.")
    reference = next(iter(draws)) if reference is None else reference
    if reference not in draws:
        raise unknown("reference", reference, draws)
    quantities, rename, tolerances = quantities_named(quantities), rename or {}, Tolerances.of(tolerances)
    read = renamed([as_fit(name, source, quantities, rename) for name, source in draws.items()], rename)
    names = next(fit.draws for fit in read if fit.engine == reference)
    fits = {fit.engine: _extended(aligned(fit, names), derived) for fit in read}
    for name, fit in fits.items():
        if not fit.draws.keys() & fits[reference].draws.keys():
            raise InputError(
                f"{name} shares no quantity with {reference}: it has {listed(fit.draws)}, against "
                f"{listed(names)}. Match them with `rename` (--rename)."
            )
    chosen = elements_of(quantities and [*quantities, *(derived or {})], fits[reference].draws)
    scale_of = _scales([fits[reference], *fits.values()], scales or {})
    fits = {name: replace(fit, scales={each: scale_of[each] for each in fit.draws}) for name, fit in fits.items()}

    comparison = Comparison(fits, reference, tolerances, repeatable=False, quantities=chosen, handed_in=True)
    comparison.sources = [path for source in draws.values() for path in files_of(source)]
    # An approximation may be the reference for another, but a sampler must have converged to be one.
    if fits[reference].sampler and (doubts := fits[reference].doubts):
        comparison.reference, comparison.stand_in = None, reference
        comparison.no_yardstick = f"The reference, {reference}, cannot be trusted: {'; '.join(doubts)}."
        warnings.warn(comparison.no_yardstick, UntrustedFitWarning, stacklevel=2)
    return comparison


def _extended(fit: Fit, derived: Derived | None) -> Fit:
    if not derived:
        return fit
    try:
        return replace(fit, draws={**fit.draws, **derive(derived, fit.draws)})
    except InputError as error:
        raise InputError(f"The draws {fit.engine!r}: {error}") from error.__cause__


def _scales(fits: list[Fit], stated: Mapping[str, Any]) -> dict[str, Scale]:
    """As stated; or else as a model declares; or else the scale on which the first set is least skewed."""
    names = list(dict.fromkeys(name for fit in fits for name in fit.draws))
    for scale in stated.values():
        if scale not in SCALES:
            raise unknown("scale", scale, SCALES)
    stated = {each: scale for name, scale in stated.items() for each in elements_of([name], names, "scales") or ()}
    chosen: dict[str, Any] = {}
    for name in names:
        having = [fit for fit in fits if name in fit.draws]
        ends = np.array([quietly(end, fit.draws[name]) for fit in having for end in (np.nanmin, np.nanmax)])
        low, high = ends.min(), ends.max()
        possible: list[Any] = list(SCALES) if low > 0 and high < 1 else ["linear", "log"] if low > 0 else ["linear"]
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
