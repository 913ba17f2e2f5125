"""A formula's factors, such as `log(dose + 1)`. Their syntax trees are walked here, and nothing in them is run."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from ppl_models.core import InputError, unknown, whole_number
from ppl_models.data.columns import fold, label

ELEMENTWISE: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")},
    **{"minimum": np.minimum, "pmin": np.minimum, "maximum": np.maximum, "pmax": np.maximum},
}
OPERATORS: dict[type, Callable[..., np.ndarray]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
    ast.USub: np.negative, ast.UAdd: np.positive, ast.And: np.logical_and, ast.Or: np.logical_or,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip
CATEGORY = ("C", "factor")
# Those that learn from the data: formulaic's name, the arguments that a user may give, and ours.
NATURAL = "cr", ("df", "knots"), {"constraints": "center"}
FITTED: dict[str, tuple[str, tuple[str, ...], Mapping[str, str]]] = {
    "center": ("center", (), {}),
    "scale": ("scale", (), {}),
    "poly": ("poly", ("degree", "raw"), {}),
    "bs": ("bs", ("df", "knots", "degree"), {"extrapolation": "extend"}),
    "ns": NATURAL,
    "cr": NATURAL,
}
FUNCTIONS = ("I", *CATEGORY, *ELEMENTWISE, *FITTED)
MAX_BASIS = 50
States = dict[str, dict[str, object]]  # what each call has learnt, such as its knots


@dataclass(frozen=True)
class Factor:
    text: str
    is_column: bool
    _quoted: list[str] = field(default_factory=list, compare=False)

    @cached_property
    def _tree(self) -> ast.expr:
        def stand_in(match: re.Match[str]) -> str:
            self._quoted.append(match[1])
            return f"_quoted_{len(self._quoted) - 1}"

        code = re.sub(r"`([^`]*)`", stand_in, f"`{self.text}`" if self.is_column else self.text)
        return ast.parse(code, mode="eval").body

    @property
    def is_category(self) -> bool:
        return isinstance(self._tree, ast.Call) and self._function(self._tree) in CATEGORY

    @property
    def sole_column(self) -> str | None:
        """If it is a column as it stands, or one that is only called a category."""
        tree = self._tree
        return self._column(self._parts(tree)[0] if self.is_category else tree)

    @cached_property
    def columns(self) -> list[str]:
        """Finding them refuses all that is not allowed."""

        def within(node: ast.expr) -> list[str]:
            name = self._column(node)
            return [name] if name else [each for part in self._parts(node) for each in within(part)]

        if not (found := list(dict.fromkeys(within(self._tree)))):
            raise InputError(f"In the formula, {self.text} names no column.")
        return found

    def _column(self, node: ast.expr) -> str | None:
        if not (isinstance(node, ast.Name | ast.Attribute) and re.fullmatch(r"[\w.]+", name := ast.unparse(node))):
            return None
        return self._quoted[int(match[1])] if (match := re.fullmatch(r"_quoted_(\d+)", name)) else name

    def _function(self, node: ast.Call) -> str:
        if (name := ast.unparse(node.func).removeprefix("np.")) not in FUNCTIONS:
            raise unknown("function in the formula:", name, FUNCTIONS)
        return name

    def _parts(self, node: ast.expr) -> list[ast.expr]:
        """Those that stand for values of the rows."""
        match node:
            case ast.Constant(value=int() | float() | str()):
                return []
            case ast.UnaryOp(op=op) if type(op) in OPERATORS:
                return [node.operand]
            case ast.BinOp(op=op) if type(op) in OPERATORS:
                return [node.left, node.right]
            case ast.BoolOp():
                return node.values
            case ast.Compare(ops=[test], comparators=[right]) if type(test) in OPERATORS:
                return [node.left, right]
            case ast.Call() if self._function(node) in FITTED and node.args:
                self._options(node)
                return node.args[:1]
            case ast.Call():
                name = self._function(node)
                count = ELEMENTWISE[name].nin if name in ELEMENTWISE else 1
                if len(node.args) == count and not node.keywords:
                    return node.args
                hint = " A category's first level is set by `reference` (--reference)." if name in CATEGORY else ""
                raise InputError(f"In {self.text}, {name} takes {count} argument{'s' * (count > 1)}.{hint}")
        raise InputError(f"In the formula, {self.text} cannot be read. Use columns, numbers, arithmetic and functions.")

    def _options(self, node: ast.Call) -> dict[str, object]:
        name = self._function(node)
        allowed = FITTED[name][1]
        given = dict(zip([*allowed, "a further argument"], node.args[1:], strict=False))
        options: dict[str, object] = {}
        for key, value in (given | {str(each.arg): each.value for each in node.keywords}).items():
            if key not in allowed:
                raise unknown(f"argument of {name}:", key, allowed)
            text = ast.unparse(value).title() if key == "raw" else ast.unparse(value).removeprefix("c")  # R's spellings
            try:
                literal = ast.literal_eval(text)
                options[key] = np.sort(np.array(literal, float).ravel()).tolist() if key == "knots" else literal
            except ValueError, SyntaxError, TypeError:
                raise InputError(f"In {self.text}, {key} must be written out in numbers.") from None
            if key in ("df", "degree"):
                whole_number(f"In {self.text}, {key}", literal, 2 if FITTED[name] is NATURAL else 1, MAX_BASIS)
        return options

    def evaluate(self, values: Mapping[str, np.ndarray], states: States) -> np.ndarray:
        """Labels or numbers for each row, or a basis (row, column). A call that has no state yet learns one."""

        def numbers(node: ast.expr) -> np.ndarray:
            if (found := of(node)).dtype == object or found.ndim > 1:
                raise InputError(f"In {self.text}, arithmetic meets labels or a basis where it needs numbers.")
            return found.astype(float)

        def of(node: ast.expr) -> np.ndarray:
            if name := self._column(node):
                return values[name]
            parts = self._parts(node)
            match node:
                case ast.Constant(value=value):
                    return np.array(value, object if isinstance(value, str) else float)
                case ast.Compare(ops=[ast.Eq() | ast.NotEq() as test]) if object in [of(each).dtype for each in parts]:
                    return OPERATORS[type(test)](*(_folded(of(part)) for part in parts))
                case ast.BoolOp(op=op):
                    return reduce(OPERATORS[type(op)], map(numbers, parts))
                case ast.Compare(ops=[op]) | ast.BinOp(op=op) | ast.UnaryOp(op=op):
                    return OPERATORS[type(op)](*map(numbers, parts))
                case ast.Call() if self._function(node) in FITTED:
                    return self._fitted(node, numbers(parts[0]), states.setdefault(self.text + ast.unparse(node), {}))
                case ast.Call() if self._function(node) in ELEMENTWISE:
                    return ELEMENTWISE[self._function(node)](*map(numbers, parts))
            return of(parts[0])

        with np.errstate(all="ignore"):
            return of(self._tree)

    def _fitted(self, node: ast.Call, x: np.ndarray, state: dict[str, object]) -> np.ndarray:
        from formulaic.transforms import TRANSFORMS

        if not np.isfinite(x).all():
            return x  # and so the row is named
        (name, _, ours), options = FITTED[self._function(node)], self._options(node)
        columns = np.max([1, options.get("df", 0), options.get("degree", 0)])
        if not state and len(np.unique(x)) <= columns:
            raise InputError(f"{self.text} needs more than the {len(np.unique(x))} different values that it has.")
        try:
            found = TRANSFORMS[name](x, **options, **ours, _state=state)
        except (ValueError, TypeError, np.linalg.LinAlgError) as error:
            raise InputError(f"{self.text} cannot be computed: {error}") from None
        return np.column_stack(list(found.values())) if isinstance(found, Mapping) else np.array(found)


def _folded(cells: np.ndarray) -> np.ndarray:
    spelled = {cell: fold(label(cell)) for cell in set(cells.ravel().tolist())}
    return np.array([spelled[cell] for cell in cells.ravel().tolist()], object).reshape(cells.shape)
