"""A model formula such as `y ~ a * b + log(c)`. Formulaic expands its operators into terms, and evaluates nothing."""

import re
from dataclasses import dataclass
from functools import lru_cache

from ppl_models.core import InputError
from ppl_models.data.transforms import Factor

MAX_LENGTH, MAX_EXPANSION = 5_000, 10_000
SIGNS = r"[~+*:/(^]"  # without one, a text can only be a column's name
QUOTED = r"`[^`]*`|'[^']*'|\"[^\"]*\""
AS_IN_R = {"^": "**", "&": " and ", "|": " or "}  # in Python's syntax, with R's precedence
Term = tuple[Factor, ...]  # their product


@dataclass(frozen=True)
class Formula:
    outcome: str | None
    terms: tuple[Term, ...]

    @property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for factor in self.factors for column in factor.columns))


def term_name(term: Term) -> str:
    return ":".join(factor.text for factor in term)


@lru_cache(maxsize=64)
def parse_formula(text: str) -> Formula:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    bare = re.sub(QUOTED, "_", text)
    if bare.count("~") != 1:
        raise InputError(f"The formula {text!r} needs one ~, as in 'outcome ~ a * b + log(c)'.")
    if re.search(r"(?<![\w.)])\.(?![\w.])", bare):
        raise InputError("A formula cannot have `.`. Name the columns, or leave out both `formula` and `predictors`.")
    if re.search(r"(?<![\w.])\([^()]*\|", bare) and "I(" not in bare:
        raise InputError("A formula has no random effects such as (1 | g). A dose-response model takes a `group`.")
    code = re.sub(rf"({QUOTED})|\^|&+|\|+", lambda match: match[1] or AS_IN_R[match[0][0]], text)
    try:
        parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED)
        if _most_terms(parser.get_ast(code)) > MAX_EXPANSION:
            raise InputError(f"The formula expands to over {MAX_EXPANSION:,} products, which is the limit.")
        sides = parser.get_terms(code)
        left, right = (sides.lhs, sides.rhs) if hasattr(sides, "lhs") else ([], sides.root)
        formula = Formula(_outcome([*map(_factors, left)]), _terms([*map(_factors, right)]))
        formula.columns  # noqa: B018 - refuses what is not allowed
    except (FormulaicError, SyntaxError, RecursionError, OverflowError, MemoryError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        advice = "Arithmetic and comparisons go inside I(), and an unusual name in backticks"
        raise InputError(f"The formula {text!r} cannot be read: {cause.partition('. (tip')[0]}. {advice}.") from None
    return formula


def _most_terms(node: object) -> float:
    """A bound, since expanding a high power or a long product could take hours."""
    if not hasattr(node, "operator") or not hasattr(node, "args"):
        return 1.0
    symbol, sizes = node.operator.symbol, [*map(_most_terms, node.args)]
    if symbol == "**":
        if sizes[0] == 1:
            raise InputError(f"In a formula, a power crosses terms. For a square, write I({node.args[0]}^2).")
        if not str(node.args[1]).isdigit():
            raise InputError("In a formula, a power must be a whole number.")
        return sizes[0] ** min(int(str(node.args[1])), 64)
    return sum(sizes) + (sizes[0] * sizes[1] if symbol in ("*", ":") else 0)


def _factors(term: object) -> Term:
    """None for the intercept."""
    found = [(each.expr, each.eval_method.value) for each in getattr(term, "factors", ())]
    if found == [("1", "literal")]:
        return ()
    for text in [text for text, kind in found if kind == "literal"]:
        raise InputError(f"In the formula, {text} stands alone. Put arithmetic inside I(), as in I(dist / 100).")
    return tuple(Factor(text, kind == "lookup") for text, kind in found)


def _outcome(left: list[Term]) -> str | None:
    if not left:
        return None
    if len(left) > 1 or len(left[0]) != 1 or not left[0][0].is_column:
        raise InputError("Left of ~ stands the outcome's column alone. For counts, name their `trials` as well.")
    return left[0][0].text


def _terms(right: list[Term]) -> tuple[Term, ...]:
    if () not in right:
        raise InputError("A formula keeps its intercept. To do without, fix it among the priors, as intercept = 0.")
    return tuple(sorted(filter(None, right), key=len))
