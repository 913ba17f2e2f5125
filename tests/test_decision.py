import numpy as np
import pytest

import ppl_models as ppl
from ppl_models.core import Outline

EMAX = ppl.Emax(dose="dose", response="response")


@pytest.fixture(scope="module")
def decide(example):
    """On the bundled trial, integration gives P(ed50 < 10) = 0.963 and P(ed50 < 6) = 0.399."""
    return lambda **rule: ppl.fit(**example("dose_response") | {"decision": rule}).decisions["compound"]


@pytest.mark.parametrize(
    ("go", "stop", "decision"),
    [
        ("P(ed50 < 10) >= 0.8", None, "go"),
        ("P(ed50 < 6) >= 0.8", None, "no-go"),
        ("P(ed50 < 10) >= 0.8 and mean(emax) > 2", None, "no-go"),
        ("median(ed50) <= 7 AND mean(hill) > 1", "mean(emax) < 0.5", "go"),
        ("P(ed50 < 6) >= 0.8", "P(ed50 < 6) < 0.2", "consider"),
        ("P(ed50 < 6) >= 0.8", "P(ed50 < 6) < 0.5", "no-go"),
        ("P(ed50 < 10) >= 0.8", "mean(emax) < 2", "undecided"),
        ("P(ed50 < 6) >= 0.3993", None, "undecided"),
        ("median(ed50) < 6.301", None, "undecided"),
        ("P(ed50 < 6) >= 0.3993 or P(ed50 < 10) >= 0.8", None, "go"),
        ("P(ed50 < 6) >= 0.3993 or mean(emax) > 2", None, "undecided"),
        ("mean(emax) > 0 or mean(emax) > 2 and mean(hill) > 9", None, "go"),
        ("(mean(emax) > 0 or mean(emax) > 2) and mean(hill) > 9", None, "no-go"),
        ("P(6 <= ed50 < 10) > 0.5 and P(6 <= ed50 < 10) < 0.6", None, "go"),
        ("P((effect[20] - effect[3]) / effect[20] > 0.3) > 0.9", None, "go"),
        ("mean(emax / e0) > 0", None, "undecided"),
    ],
)
def test_the_table_of_decisions(decide, go, stop, decision):
    call = decide(go=go, stop=stop, better="higher")
    assert call.decision == decision
    assert (call.reason is None) == (decision != "undecided")


def test_the_value_is_the_first_statistic(decide):
    assert decide(go="P(ed50 < 10) >= 0.8", better="higher").value == pytest.approx(0.9633, abs=0.005)


def test_potency_alone_is_no_reason_to_go():
    def call(emax, better):
        rule = ppl.Decision(go="P(ed50 < 100) >= 0.8", better=better)
        return ppl.fit(EMAX, ppl.simulate_emax(emax=emax, seed=1), decision=rule, seed=1).decisions["compound"]

    assert (call(0, "higher").decision, "inactive" in call(0, "higher").reason) == ("undecided", True)
    assert (call(-1, "higher").decision, call(-1, "higher").value > 0.99) == ("no-go", True)
    assert call(-1, "lower").decision == "go"


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("P(ed50 < 10) >= 0.8", "`better`"),
        ("median(ed90_top) < 3", "`better`"),
        ("mean(emxa) > 0", "Did you mean 'emax'"),
        ("mean(p) > 0.5", "no candidate"),
        ("P(emax > 0) >= 80", "not a probability"),
        ("(mean(emax) > 0 or mean(e0) > 0", "cannot be read"),
        ("P(emax) > 0.5", "not an event"),
        ("mean(emax > 0) > 0.5", "not an amount"),
        ("P(emax > 0 and 3) > 0.5", "between two comparisons"),
        ("P(1 > 0) > 0.5", "names no quantity"),
        ("P(emax ** 2 > 0) > 0.5", "is missing"),
        ("P(emax.__class__ > 0) > 0.5", "Unknown quantity"),
        ("(" * 900 + "mean(emax) > 0" + ")" * 900, "cannot be read"),
        ("P(" + "(" * 900 + "emax > 0" + ")" * 900 + ") > 0.5", "limit"),
        ("mean(emax) > 0 and", "cannot be read"),
        ("__import__('os').system('true')", "cannot be read"),
        ("", "cannot be read"),
    ],
)
def test_bad_rules_are_refused(rule, cause):
    with pytest.raises(ppl.InputError, match=cause):
        ppl.fit(EMAX, ppl.simulate_emax(seed=1), decision=rule)


@pytest.mark.parametrize("name", ["p[A and B]", "dose (mg/kg)", "<b>x", "age>65", "1) age", "CD4/CD8", "a:b", "2020"])
def test_names_in_rules_stay_whole(name):
    outline = Outline("", [], {}, {name: "linear", "x": "linear"})
    draws = {name: np.arange(10.0)[None], "x": np.ones((1, 10))}
    rule = ppl.Decision(go=f"P({name} < 1.5e0) >= .2 and mean({name}) > 4 and mean(2 * `{name}` - x) > 7.9")
    call = rule.decide(outline, draws, lambda _: 0)["compound"]
    assert (call.decision, call.value) == ("go", 0.2)


def test_the_exercise():
    assert ppl.probability_from_interval("ed50 < 6", 4.2, 2.1, 8.5) == pytest.approx(0.84, abs=0.005)
    assert ppl.probability_from_interval("x > 1.959964", 0, -1.959964, 1.959964, positive=False) == pytest.approx(0.025)
    assert np.isclose(ppl.probability_from_interval("ed50 < -1", 4.2, 2.1, 8.5), 0)


def test_a_groups_potency_is_guarded_by_that_groups_effect():
    frame = ppl.simulate_emax(seed=1).assign(study=["a", "b", "c"] * 8)
    problem = EMAX.replace(group="study", parameterisation="centred").bind(frame)
    draws = {name: np.ones((4, 100)) for name in problem.outline.scales} | {"emax[c]": -np.ones((4, 100))}
    calls = [
        ppl.Decision(go=f"median(ed50[{group}]) < 2", better="higher").decide(problem.outline, draws, np.std)
        for group in "ac"
    ]
    assert [call["compound"].decision for call in calls] == ["go", "no-go"]
    with pytest.raises(ppl.InputError, match="`better`"):
        ppl.Decision(go="median(log_ed50[c]) < 2").quantities(problem.outline)


def test_a_target_in_the_worse_direction_is_refused():
    with pytest.raises(ppl.InputError, match="a fall is negative"):
        ppl.fit(
            EMAX.replace(target_effect=3),
            ppl.simulate_emax(seed=1),
            decision={"go": "mean(emax) < 0", "better": "lower"},
        )
