"""Expressions mean what the same arithmetic means in Python."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppl_models as ppl
from ppl_models.language.events import evaluate, parse

A, B, C = np.random.default_rng(1).normal(size=(3, 2, 50))
DRAWS = {"a": A, "b[1]": B, "log(c d)": C}
SIGNS = {"+": (1, np.add), "-": (1, np.subtract), "*": (2, np.multiply), "/": (2, np.divide)}


def joined(left, sign, right, space):
    """With no more brackets than precedence needs. Each side is its text, its value and how tightly it binds."""
    binding, function = SIGNS[sign]
    texts = f"({left[0]})" if left[2] < binding else left[0], f"({right[0]})" if right[2] <= binding else right[0]
    with np.errstate(all="ignore"):
        return f"{space}{sign}{space}".join(texts), function(left[1], right[1]), binding


LEAVES = st.sampled_from([*((name, value, 3) for name, value in DRAWS.items()), ("2.5e-1", 0.25, 3), ("-a", -A, 3)])
AMOUNTS = st.recursive(
    LEAVES,
    lambda part: st.builds(joined, part, st.sampled_from([*SIGNS]), part, st.sampled_from(["", " "])),
    max_leaves=8,
)


@given(AMOUNTS)
def test_arithmetic_keeps_its_precedence(amount):
    found = evaluate(parse(f"{amount[0]} + a", DRAWS, event=False), DRAWS.__getitem__)
    np.testing.assert_array_equal(found, amount[1] + A)


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("a > 0 or b[1] > 0 and log(c d) > 0", (A > 0) | ((B > 0) & (C > 0))),
        ("(a > 0 OR b[1] > 0) and log(c d) > 0", ((A > 0) | (B > 0)) & (C > 0)),
        ("(a - b[1]) / 2 >= log(c d)", (A - B) / 2 >= C),
        ("-1 < A <= 0.5", (A > -1) & (A <= 0.5)),
    ],
)
def test_events(text, truth):
    np.testing.assert_array_equal(evaluate(parse(text, DRAWS, event=True), DRAWS.__getitem__), truth)


def test_a_name_that_could_be_arithmetic_is_never_guessed():
    draws = {"x": A, "y": B, "x/y": C, "x - y": A - B}

    def value(text):
        return evaluate(parse(text, draws, event=False), draws.__getitem__)

    for text, truth in {"x/y": C, "1 + `x/y`": 1 + C, "1 + x / y": 1 + A / B, "2 * x - y": 2 * A - B}.items():
        np.testing.assert_array_equal(value(text), truth)
    with pytest.raises(ppl.InputError, match="one name or arithmetic"):
        value("1 + x/y")


def test_any_dose_can_be_asked_of_a_fit_afterwards():
    model = ppl.Emax(dose="dose", response="response", target_effect=1)
    fit = ppl.fit(model, ppl.simulate_emax(seed=1), seed=1)
    emax, ed50, hill = (fit.draws[name] for name in ("emax", "ed50", "hill"))
    low, high = (emax / (1 + (ed50 / dose) ** hill) for dose in (3, 7.5))
    assert fit.probability("effect[7.5] - effect[3] > 0.3") == np.mean(high - low > 0.3)
    assert fit.probability("effect[3] / effect[7.5] < 0.5 or ed50 > 9") == np.mean((low / high < 0.5) | (ed50 > 9))
    assert fit.probability("effect[3] - effect[0] > 0.25") == np.mean(low > 0.25)
    assert "effect[3]" not in fit.draws
    with pytest.warns(ppl.ExtrapolationWarning, match="Dose 500"):
        fit.probability("effect[500] > 1")
    with pytest.raises(ppl.InputError, match="undefined in"):
        fit.probability("target_dose - target_dose > 1")
