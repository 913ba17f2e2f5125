"""Giving sets of draws from different sources the same names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from ppl_models.core import InputError, unknown
from ppl_models.core.elements import by_stem, matching_names, stem
from ppl_models.data.draws import files_of, read_draws
from ppl_models.results.quantities import Derived, Quantities, derive
from ppl_models.results.sample import Sample


def as_sample[Kind: Sample](kind: type[Kind], name: str, source: object, wanted: Collection[str]) -> Kind:
    """`wanted` are the quantities to keep, should there be too many."""
    if isinstance(source, kind):
        return replace(source, engine=name)
    try:
        found = read_draws(source, wanted)
    except InputError as error:
        raise InputError(f"The draws {name!r}: {error}") from None
    declared = found.parameters and [each for each in found.parameters if each in found.draws]
    draws = Quantities(found.draws, declared=declared)
    return kind(name, draws, found.sampler, divergences=found.divergences, files=files_of(source))


def detached[Kind: Sample](fit: Kind, draws: Quantities) -> Kind:
    """With draws that its model would not know. What only the model could tell of them is kept."""
    return replace(fit, draws=draws, origin=None, known_doubts=fit.doubted() if fit.origin else fit.known_doubts)


def with_derived[Kind: Sample](fit: Kind, functions: Derived | None) -> Kind:
    return replace(fit, draws=fit.draws.changed(derive(functions, fit.draws))) if functions else fit


def renamed[Kind: Sample](fits: Sequence[Kind], rename: Mapping[str, str]) -> list[Kind]:
    """`rename` maps elements and whole vectors."""
    if not (isinstance(rename, Mapping) and all(isinstance(name, str) for name in (*rename, *rename.values()))):
        raise InputError(f"`rename` must map old names to new ones, not be {rename!r}.")

    def new_name(name: str) -> str:
        return rename.get(name) or rename.get(stem(name), stem(name)) + name.removeprefix(stem(name))

    known = {part for fit in fits for name in fit.draws for part in (name, stem(name))}
    for name in rename.keys() - known:
        raise unknown("quantity to rename:", name, sorted(known))
    return [_with_names(fit, {name: new_name(name) for name in fit.draws}) for fit in fits]


def aligned[Kind: Sample](fit: Kind, names: Iterable[str]) -> Kind:
    """With these names for its vectors' elements, where they match."""
    changes = matching_names(fit.draws, names)
    return _with_names(fit, {name: changes.get(name, name) for name in fit.draws})


def _with_names[Kind: Sample](fit: Kind, new: Mapping[str, str]) -> Kind:
    if all(old == name for old, name in new.items()):
        return fit
    if len(set(new.values())) < len(new):
        raise InputError(f"`rename` gives two quantities of {fit.engine} the same name.")
    return detached(fit, fit.draws.renamed(new))


def quantities_named(quantities: object) -> list[str] | None:
    if quantities is None:
        return None
    names = [quantities] if isinstance(quantities, str) else quantities
    if not (isinstance(names, Collection) and len(names) and all(isinstance(name, str) for name in names)):
        raise InputError(f"`quantities` must list at least one name, not be {quantities!r}.")
    return list(names)


def elements_of(
    quantities: Sequence[str] | None, known: Collection[str], option: str = "quantities"
) -> list[str] | None:
    """The chosen quantities, with each vector's elements in its place."""
    if quantities is None:
        return None
    arrays = by_stem(known) | {name: [name] for name in known}
    for name in quantities:
        if name not in arrays:
            raise unknown(f"quantity in `{option}`:", name, arrays)
    return list(dict.fromkeys(element for name in quantities for element in arrays[name]))
