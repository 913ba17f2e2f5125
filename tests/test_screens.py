"""A long table gives each compound what it would get alone."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special

import ppl_models as ppl
from ppl_models.specs.many_tables import of_long_table

EMAX = ppl.Emax(dose="dose", response="response")
RULE = {"go": "P(effect[8] > 0.3) >= 0.9", "better": "higher"}
pytestmark = pytest.mark.usefixtures("untrusted_is_fine")


def compounds(count, n=lambda at: 24):
    """Each with doses of its own, and with its rows among the others'."""
    tables = []
    for at in range(count):
        doses = np.array([0, 1, 3, 10, 30, 100]) * (1 + at / 7)
        tables.append(ppl.simulate_emax(n(at), doses=doses, emax=at % 2, sigma=0.15, seed=at).assign(compound=f"c{at}"))
    table = pd.concat(tables, ignore_index=True).sample(frac=1, random_state=1)
    random = np.random.default_rng(1)
    table["age"], table["sex"] = random.normal(50, 9, len(table)), random.choice(["f", "m"], len(table))
    return table.assign(
        events=random.binomial(20, special.expit(table["response"])), n=20, se=0.1, alive=table["age"] > 50
    )


@pytest.mark.parametrize(
    "model",
    [
        EMAX.replace(covariates=["age", "sex"]),
        EMAX.replace(se="se", comparator="1"),
        EMAX.replace(family="student-t", covariates="log(age)"),
        ppl.DoseResponse(dose="dose", events="events", trials="n", covariates=["sex"]),
        ppl.Logistic(outcome="alive", predictors=["response", "sex"]),
    ],
)
def test_cutting_a_long_table_gives_each_tables_own_arrays(model):
    table = compounds(12, lambda at: 18 + 3 * at).drop(columns=[] if model.outcome_keys.se else "se")
    table["dose"] = table["dose"].mask((table["dose"] > 99) & bool(model.outcome_keys.se), 1)
    tables = of_long_table(model, table, "compound", None, ())
    assert (len(tables.batches) <= 4, tables.errors) == (True, {})
    for alike in tables.batches:
        for at, position in enumerate(alike.positions):
            alone = model.bind(table[table["compound"] == tables.labels[position]])
            for name, array in alike.problem.take([at]).rows.items():
                np.testing.assert_allclose(1.0 * array, 1.0 * alone.rows[name], atol=1e-9)


def test_no_table_is_read_alone_unless_it_is_unusual(monkeypatch):
    bind, calls = ppl.Emax.bind, []
    monkeypatch.setattr(ppl.Emax, "bind", lambda *arguments: calls.append(1) or bind(*arguments))
    assert len(of_long_table(EMAX, compounds(200).drop(columns="se"), "compound", None, ()).batches) == 1
    assert len(calls) == 2


@pytest.mark.parametrize("model", [EMAX, ppl.DoseResponse(dose="dose", response="response", shapes=["emax", "linear"])])
def test_each_compound_gets_its_own_fit_and_a_bad_one_its_own_message(model):
    table, model = compounds(9).drop(columns="se").astype({"response": object}), model.replace(target_effect=0.5)
    of = {at: table["compound"] == f"c{at}" for at in range(9)}
    table.loc[table.index[of[5]][0], "response"] = "n.d."
    table.loc[of[6], "response"], table.loc[of[7], "dose"] = 1.0, 5.0
    table.loc[table.index[of[8]][0], "dose"] = -1
    found = ppl.fit_many(model, table, by="compound", decision=RULE, seed=1, ess=2_000).set_index("compound")
    for at in range(4):
        alone, rows = ppl.fit(model, table[of[at]], decision=RULE, seed=1), found.loc[f"c{at}"].set_index("quantity")
        assert set(rows["decision"]) == {alone.decisions["compound"].decision}
        assert set(rows.index) == set(alone.draws)
        for name in [name for name in alone.draws if name.startswith(("effect", "ed90_", "target_m"))]:
            assert rows.loc[name, "mean"] == pytest.approx(
                alone.figures[name]["mean"], abs=0.12 * alone.figures[name]["sd"] + 0.002
            )
    for at, cause in {5: "'n.d.' is not a number", 6: "is constant", 7: "one dose only", 8: "never negative"}.items():
        assert cause in found.loc[f"c{at}", "message"]
        assert (found.loc[f"c{at}", "decision"], found.loc[f"c{at}", "trusted"]) == ("undecided", False)


def test_the_screen_misses_few_of_the_misfits_that_a_fit_alone_finds():
    def planted(at):
        table = ppl.simulate_emax(36, doses=[0, 1, 3, 10, 30, 100], sigma=0.15, seed=at)
        faults = [
            0,
            0.9 * (table.index == at % 36),
            -0.5 * (table["dose"] == 100),
            table["dose"] / 200 * np.cos(table.index),
        ]
        return table.assign(response=table["response"] + faults[at % 4], compound=at)

    tables, model = [planted(at) for at in range(48)], EMAX.replace(priors={"hill": 1.5})
    found = ppl.fit_many(model, pd.concat(tables), by="compound", seed=1).groupby("compound")["notes"].first()
    alone = np.array(
        [any(each.failed for each in ppl.fit(model, x, seed=1, draws=4_000).review.predictive) for x in tables]
    )
    assert alone.sum() > 25
    assert (found.str.contains("misfit") != alone).sum() <= 3  # those whose p-value lies at the threshold


def test_a_wild_well_makes_no_confident_hit():
    tables = [ppl.simulate_emax(emax=0, sigma=0.05, seed=at).assign(compound=at) for at in range(2)]
    tables[1].loc[23, "response"] = 6
    rule = "mean(effect[32]) > 0.5"
    found = ppl.fit_many(EMAX, pd.concat(tables), by="compound", decision=rule, seed=1).drop_duplicates("compound")
    assert (found["statistic"].iloc[1] > 0.5, found["decision"].tolist()) == (True, ["no-go", "undecided"])
    assert "student-t" in found["reason"].iloc[1]


def test_notes_that_need_no_check_are_each_compounds_own():
    short, full = ppl.simulate_emax(doses=[0, 0.5, 1, 2], seed=1), ppl.simulate_emax(seed=1)
    single = ppl.simulate_emax(8, seed=1)
    table = pd.concat([short, full, single], keys=["short", "full", "single"], names=["compound"]).reset_index(0)
    rule = {"go": "P(ed50 < 10) > 0.8 and mean(effect[8]) > 0", "better": "higher"}
    notes = ppl.fit_many(EMAX, table, by="compound", decision=rule, seed=1).groupby("compound")["notes"].first()
    assert (set(notes["short"].split(", ")), notes["full"]) == ({"unidentified", "extrapolation"}, "")
    assert "unreplicated" in notes["single"]


def test_each_candidate_has_a_call_at_each_site_and_separation_is_noted():
    table = pd.concat(
        [ppl.simulate_logistic(15, seed=4).assign(site=1), ppl.simulate_logistic(300, seed=1).assign(site=2)]
    )
    candidates = {
        name: {"efficacy": sign, "mechanism": 1, "toxicity": -sign} for name, sign in {"A": 1, "B": -1}.items()
    }
    found = ppl.fit_many(ppl.Logistic(outcome="success"), table, by="site", candidates=candidates, seed=1)
    calls = found.dropna(subset="decision")
    assert calls[["site", "quantity", "decision"]].to_numpy().tolist()[2:] == [[2, "p[A]", "go"], [2, "p[B]", "no-go"]]
    assert ["separation" in each for each in calls["notes"]] == [True, True, False, False]


def test_the_command_writes_the_table_and_its_analysis_repeats(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = compounds(6)[["compound", "dose", "response"]].replace({"c1": "=c1"})
    table.loc[table["compound"] == "c2", "response"] = np.nan
    table.to_csv("wells.csv", index=False)
    flags = ["--model", "emax", "--dose", "dose", "--response", "response", "--go", RULE["go"], "--by", "compound"]
    status, output, _ = command("fit", "wells.csv", *flags, "--seed", 1, "--out", "a")
    assert (status, "How many are a go? 3 of 6" in output, "c2: No row is complete" in output) == (0, True, True)
    assert command("fit", "a/analysis.toml", "--out", "b", "--strict")[0] == 1
    assert (tmp_path / "a/screen.csv").read_text() == (tmp_path / "b/screen.csv").read_text()
    calls = pd.read_csv("a/screen.csv").groupby("compound")["decision"].first()
    assert calls[["'=c1", "c2", "c4"]].tolist() == ["go", "undecided", "no-go"]
    assert json.loads((tmp_path / "a/results.json").read_text())["decisions"] == calls.value_counts().to_dict()
    assert "many data sets" in command("compare", "a/analysis.toml", "--out", "c")[2]


def test_a_potent_compound_without_its_controls_is_not_called_inactive():
    wells = ppl.simulate_emax(36, doses=[0, 1, 2, 4, 8, 16], ed50=0.02, sigma=0.1, seed=1)
    table = pd.concat([wells.assign(compound=np.where(wells["dose"], "potent", "DMSO")), wells.assign(compound="own")])

    def calls(model, table):
        return ppl.fit_many(model, table, by="compound", decision=RULE, seed=1).groupby("compound").first()

    found = calls(EMAX, table)
    assert found.loc[["potent", "own"], "decision"].tolist() == ["undecided", "go"]
    assert "those of 'DMSO' are not shared" in found.loc["potent", "message"]
    assert calls(EMAX.replace(priors={"e0": 0}), table).loc["potent", ["decision", "notes"]].tolist() == ["go", ""]
    assert calls(EMAX, table[table["compound"] != "DMSO"])["notes"].to_dict() == {"own": "", "potent": "extrapolation"}
    assert "lowest dose is 1" in ppl.fit(EMAX, wells[wells["dose"] > 0], decision=RULE, seed=1).notes[0].message


def test_naming_quantities_loses_no_candidates_call():
    table = pd.concat(ppl.simulate_logistic(seed=at).assign(site=at) for at in range(2))
    candidates = {
        name: {"efficacy": sign, "mechanism": 1, "toxicity": -sign} for name, sign in {"A": 1, "B": -1}.items()
    }
    model = ppl.Logistic(outcome="success")
    found = ppl.fit_many(model, table, by="site", candidates=candidates, quantities="efficacy", seed=1)
    assert found["decision"].fillna("").tolist() == ["", "go", "no-go"] * 2


def test_compounds_on_plates_of_their_own_are_all_fitted():
    tables = [ppl.simulate_emax(48, seed=at).assign(compound=at) for at in range(3)]
    table = pd.concat(
        each.assign(plate=[f"P{2 * at}"] * 24 + [f"P{2 * at + 1}"] * 24) for at, each in enumerate(tables)
    )
    model = EMAX.replace(covariates="plate")
    found = ppl.fit_many(model, table, by="compound", decision=RULE, seed=1).groupby("compound").first()
    assert found["decision"].tolist() == ["go"] * 3
    assert found["notes"].str.contains("own-reference").tolist() == [False, True, True]
    of_e0 = ppl.fit_many(model, table, by="compound", quantities="e0", seed=1)
    assert of_e0["trusted"].tolist() == [True, False, False]


def test_labels_as_people_type_them():
    labels = [" abc", "abc", "ABC", "caf\u00e9", "cafe\u0301", "007", "7", None, " "]
    table = pd.concat([ppl.simulate_emax(seed=at).assign(compound=each) for at, each in enumerate(labels)])
    with pytest.raises(ppl.InputError, match="'compound' has no value in"):
        ppl.fit_many(EMAX, table, by="compound")
    found = ppl.fit_many(EMAX.replace(drop_incomplete=True), table, by="compound", quantities="e0", seed=1)
    assert found["compound"].tolist() == ["abc", "ABC", "caf\u00e9", "007", "7"]
    assert found["notes"].str.contains("like-label").tolist() == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"by": "compound", "quantities": "ed5O"}, "^Unknown quantity"), ({"by": ["compound", "sex"]}, "one column")],
)
def test_a_mistake_in_the_call_is_blamed_on_no_compound(keys, words):
    with pytest.raises(ppl.InputError, match=words):
        ppl.fit_many(EMAX, compounds(3).drop(columns="se"), **keys)
