"""Priors from their text. It is parsed, never run."""

import math
import re
from collections.abc import Mapping

from ppl_models.core.errors import InputError, unknown
from ppl_models.core.priors import NUMBER, HalfNormal, LogNormal, Normal, Prior, Range, Stated, StudentT
from ppl_models.core.shared_priors import Beta, Gamma, MetaAnalytic, Mixture, OnLink, Uniform

FAMILIES: dict[str, type[Prior | Range]] = {
    **{each.family: each for each in (Normal, LogNormal, HalfNormal, StudentT, Uniform, Beta, Gamma, MetaAnalytic)},
    "range": Range,
}
WEIGHTED = re.compile(rf"\s*({NUMBER})\s*[*×]?\s*([a-z][\w-]*\s*\((?:[^()]|\([^()]*\))*\))\s*(?:[,+]|$)", re.IGNORECASE)
MIXTURE = "mixture(0.8 * normal(1, 0.1), 0.2 * normal(1, 1))"
MOST_BRACKETS = 50


def parse_number(text: str) -> float:
    """A number, or `log(number)`."""
    text = text.strip().replace("−", "-")
    logged = re.fullmatch(rf"log\s*\(\s*({NUMBER})\s*\)", text)
    if logged and float(logged[1]) > 0:
        return math.log(float(logged[1]))
    if re.fullmatch(NUMBER, text) and math.isfinite(float(text)):
        return float(text)
    raise InputError(f"{text!r} is neither a number nor the log of a positive one.")


def parse_prior(given: object) -> Stated:
    """A prior from its text, such as `normal(0, 2.5)`. A bare number fixes the parameter."""
    if isinstance(given, Prior | Range):
        return given.plain if isinstance(given, Prior) else given
    if (text := str(given)).count("(") > MOST_BRACKETS:
        raise InputError(f"A prior has at most {MOST_BRACKETS} brackets.")
    if WEIGHTED.match(text):
        return _mixture(text)
    if not (call := re.fullmatch(r"\s*([\w-]+)\s*\((.*)\)\s*", text, re.DOTALL)):
        return parse_number(text)
    name, inside = call[1].lower().replace("-", "_"), call[2]
    if name in ("log", "logit") and "(" in inside:
        return OnLink(name, parse_prior(inside))  # type: ignore[arg-type]
    if name in ("log", "mixture"):
        return parse_number(text) if name == "log" else _mixture(inside)
    if name not in FAMILIES:
        raise unknown("prior family", call[1], [*FAMILIES, "mixture"])
    arguments = [argument.rpartition("=") for argument in inside.split(",")]
    plain = [parse_number(value) for key, _, value in arguments if not key]
    named = {key.strip(): parse_number(value) for key, _, value in arguments if key}
    try:
        return FAMILIES[name](*plain, **named)
    except TypeError:
        raise InputError(f"{given!r} should be {call[1]}({', '.join(FAMILIES[name].__match_args__)}).") from None


def _mixture(text: str) -> Mixture:
    parts = list(WEIGHTED.finditer(text))
    if not parts or "".join(part[0] for part in parts) != text:
        raise InputError(f"{text!r} cannot be read. Write a mixture like {MIXTURE}.")
    return Mixture([float(part[1]) for part in parts], [parse_prior(part[2]) for part in parts])  # type: ignore[misc]


def parse_priors(given: object) -> dict[str, Stated]:
    if not isinstance(given, Mapping):
        raise InputError(f"`priors` must map each parameter's name to its prior, not be {given!r}.")
    priors = {}
    for name, prior in given.items():
        try:
            priors[str(name)] = parse_prior(prior)
        except InputError as error:
            raise InputError(f"The prior of {name!r}: {error}") from None
    return priors
