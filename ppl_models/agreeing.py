"""Verdicts on anyone's draws."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from ppl_models.checks.agreement import Tolerances
from ppl_models.checks.diagnostics import on_scale
from ppl_models.core import InputError, Scale, UntrustedFitWarning, listed, quietly, unknown
from ppl_models.core.elements import stem
from ppl_models.fits import Comparison, Fit
from ppl_models.results.matching import aligned, as_sample, elements_of, quantities_named, renamed, with_derived
from ppl_models.results.pairing import Judge
from ppl_models.results.quantities import Derived, Quantities

SCALES: tuple[Scale, ...] = ("linear", "log", "logit")


def agree(
    draws: Mapping[str, object],
    reference: str | None = None,
    *,
    rename: Mapping[str, str] | None = None,
    quantities: Sequence[str] | None = None,
    derived: Derived | None = None,
    scales: Mapping[str, Scale] | None = None,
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
    wanted = {*map(stem, quantities), *rename} if quantities else ()
    read = renamed([as_sample(Fit, name, source, wanted) for name, source in draws.items()], rename)
    names, fits = next(fit.draws for fit in read if fit.engine == reference), {}
    for fit in read:
        try:
            fits[fit.engine] = with_derived(aligned(fit, names), derived)
        except InputError as error:
            raise InputError(f"The draws {fit.engine!r}: {error}") from error.__cause__
    for name, fit in fits.items():
        if not fit.draws.keys() & fits[reference].draws.keys():
            raise InputError(
                f"{name} shares no quantity with {reference}: it has {listed(fit.draws)}, against "
                f"{listed(names)}. Match them with `rename` (--rename)."
            )
    chosen = elements_of(quantities and [*quantities, *(derived or {})], fits[reference].draws)
    scale_of = _scales([fit.draws for fit in (fits[reference], *fits.values())], scales or {})
    fits = {name: replace(fit, draws=fit.draws.changed({}, scale_of)) for name, fit in fits.items()}

    # An approximation may be the reference for another, but a sampler must have converged to be one.
    objection = None
    if fits[reference].sampler and (doubts := fits[reference].doubts):
        objection = f"The reference, {reference}, cannot be trusted: {'; '.join(doubts)}."
        warnings.warn(objection, UntrustedFitWarning, stacklevel=2)
    return Comparison(fits, reference, objection, Judge(tolerances, chosen))


def _scales(sets: list[Quantities], stated: Mapping[str, Scale]) -> dict[str, Scale]:
    """As stated; or else as a model declares; or else the scale on which the first set is least skewed."""
    names = list(dict.fromkeys(name for draws in sets for name in draws))
    for scale in stated.values():
        if scale not in SCALES:
            raise unknown("scale", scale, SCALES)
    stated = {each: scale for name, scale in stated.items() for each in elements_of([name], names, "scales") or ()}
    chosen: dict[str, Scale] = {}
    for name in names:
        having = [draws for draws in sets if name in draws]
        ends = np.array([quietly(end, draws[name]) for draws in having for end in (np.nanmin, np.nanmax)])
        low, high = ends.min(), ends.max()
        allowed = {"linear": True, "log": low > 0, "logit": low > 0 and high < 1}
        possible = [scale for scale in SCALES if allowed[str(scale)]]
        declared = [draws.stated_scales[name] for draws in having if name in draws.stated_scales]
        if name in stated and stated[name] not in possible:
            raise InputError(f"{name!r} runs from {low:g} to {high:g}, so it has no {stated[name]} scale.")
        if name in stated or (declared and declared[0] in (*possible, None)):
            chosen[name] = stated.get(name) or declared[0]
        else:
            values = having[0][name].ravel()[:20_000]
            skews = [np.nan_to_num(abs(quietly(stats.skew, on_scale(values, scale)))) for scale in possible]
            chosen[name] = possible[int(np.argmin(skews))]
    return chosen
