"""A saved fit comes back whole, and its commands give what Python does."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest

import ppl_models as ppl
from ppl_models.engines.engine import Engine

FIXTURES = Path(__file__).parents[1] / "fixtures"
TRIAL = ppl.simulate_emax(seed=1).assign(age=np.arange(24.0) % 7 + 20, study=["a", "b", "c"] * 8)
WILD = TRIAL.assign(response=TRIAL["response"] + 30 * (TRIAL.index == 3))
DOSES, RULE = {"dose": "dose", "response": "response"}, {"go": "P(effect[5] > 0.2) > 0.9", "better": "higher"}
ARCHIVE = ppl.simulate_logistic(120, seed=1).assign(site=pd.Categorical(["z", "NA", "z"] * 40, ["z", "NA"]))
CASES = {
    "formula": (
        ppl.Logistic(formula="success ~ ns(efficacy, 3) + site * toxicity"),
        ARCHIVE,
        {"candidates": ARCHIVE[:1]},
    ),
    "approximation": (
        ppl.Logistic(outcome="success"),
        ARCHIVE,
        {"engine": "torch-vi", "decision": "mean(toxicity) < 0"},
    ),
    "averaged": (ppl.DoseResponse(**DOSES, shapes=["emax", "quadratic"]), TRIAL, {"decision": RULE}),
    "grouped": (
        ppl.Emax(**DOSES, group="study", varying=["e0"], covariates="log(age)", priors={"ed50": 5, "hill": 1}),
        TRIAL,
        {},
    ),
    "mended": (ppl.Emax(**DOSES, priors={"hill": 1, "ed50": "range(2, 20)"}), WILD, {"decision": RULE}),
}


def forbid_engines(monkeypatch):
    monkeypatch.setattr(Engine, "start", lambda *_: pytest.fail("an engine ran"))


@pytest.mark.filterwarnings("ignore::ppl_models.MisfitWarning")
@pytest.mark.parametrize("name", CASES)
def test_a_fit_comes_back_whole(name, tmp_path, monkeypatch, untrusted_is_fine):
    model, table, keys = CASES[name]
    fit = ppl.fit(model, table, seed=1, **keys)
    fit.save(tmp_path / "out")
    (tmp_path / "out" / "analysis-data.parquet").unlink()
    forbid_engines(monkeypatch)
    again = ppl.load_fit((tmp_path / "out").rename(tmp_path / "moved"))
    pd.testing.assert_frame_equal(again.summary(), fit.summary())
    pd.testing.assert_frame_equal(again.predict(table[:3], "observation"), fit.predict(table[:3], "observation"))
    for part in ("decisions", "notes", "diagnostics", "doubts", "weights", "bayes_factor", "engine", "seconds"):
        assert getattr(again, part) == getattr(fit, part)
    assert str(again) == str(fit)
    assert again.problem.priors.default_texts() == fit.problem.priors.default_texts()


def test_each_engine_of_a_comparison_opens(go_no_go, tmp_path):
    go_no_go.save(tmp_path)
    assert ppl.load_fit(tmp_path).engine == go_no_go.reference
    assert ppl.load_fit(tmp_path, "pyro-svi").reweighted().equals(go_no_go.fits["pyro-svi"].reweighted())
    with pytest.raises(ppl.InputError, match="Did you mean 'pyro-svi'"):
        ppl.load_fit(tmp_path, "pyro_svi")


def test_a_custom_fit_comes_back_without_its_code(tmp_path):
    def model():
        pyro.deterministic("twice", 2 * pyro.sample("mu", dist.Normal(1, 1)))

    fit = ppl.fit(ppl.Custom(pyro=model), seed=1, decision="P(twice - mu > 0) > 0.8")
    again = ppl.load_fit(fit.save(tmp_path).parent)
    assert (again.figures, again.decisions, again.trusted) == (fit.figures, fit.decisions, True)
    with pytest.raises(ppl.InputError, match="built-in model"):
        again.predict({"x": 1})


def test_a_folder_from_0_1_0_opens_with_its_own_data_only(tmp_path, monkeypatch):
    forbid_engines(monkeypatch)
    folder = shutil.copytree(FIXTURES / "format_1", tmp_path / "old")
    fit = ppl.load_fit(folder)
    assert (fit.decisions["Compound 42"].decision, [note.kind for note in fit.notes]) == (
        "no-go",
        ["separation", "prior-sensitive"],
    )
    assert fit.predict({"efficacy": 1.8, "mechanism": 1, "toxicity": 1.2})["mean"].item() == pytest.approx(
        0.4493188857479156
    )
    data = folder / "analysis-data.parquet"
    pd.read_parquet(data)[1:].to_parquet(data)
    with pytest.raises(ppl.InputError, match="not the table that was fitted"):
        ppl.load_fit(folder)
    data.unlink()
    with pytest.raises(ppl.InputError, match="needs the data"):
        ppl.load_fit(folder)


def test_a_folder_without_stored_fits_opens_whichever_category_had_a_reference(tmp_path):
    table = ARCHIVE.assign(site=["b", "a", "c"] * 40, lab=["x", "y"] * 60)
    fit = ppl.fit(ppl.Logistic(outcome="success", reference={"lab": "y"}), table, seed=1)
    fit.save(tmp_path).with_name("fits.npz").unlink()
    assert ppl.load_fit(tmp_path).figures == fit.figures


def test_what_is_no_saved_fit_is_refused_and_a_pickle_is_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    with pytest.raises(ppl.InputError, match="no folder that a fit was saved to"):
        ppl.load_fit(tmp_path)
    np.savez(tmp_path / "fits.npz", about=np.array([Trap()]))
    for _ in range(2):
        with pytest.raises(ppl.InputError, match="damaged"):
            ppl.load_fit(tmp_path)
        (tmp_path / "fits.npz").write_bytes((tmp_path / "fits.npz").read_bytes()[:100])
    assert not (tmp_path / "sprung").exists()


def test_the_commands_on_a_dose_response_fit(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRIAL.to_csv("trial.csv", index=False)
    flags = ["--model", "emax", "--dose", "dose", "--response", "response", "--seed", 1]
    assert command("fit", "trial.csv", *flags, "--covariates", "poly(age, 2)", "--out", "out")[0] == 0
    Path("new.csv").write_text("name;dose;age\n=A1;2,5;22\nfar;99;22\n")
    fit, (status, output, errors) = ppl.load_fit("out"), command("predict", "out", "new.csv")
    printed = pd.read_csv(io.StringIO(output))
    assert (status, printed["name"].tolist(), "1 of the rows lie outside" in errors) == (0, ["'=A1", "far"], True)
    assert printed.loc[0, "upper"] == pytest.approx(fit.predict({"dose": 2.5, "age": 22})["upper"].item())
    assert command("predict", "out", "new.csv", "--out", "new.csv")[0] == 2
    assert command("predict", "out", "new.csv", "--out", "out")[0] == 0
    assert Path("out/predictions.csv").read_text() == output

    assert f"{fit.probability('effect[3] > 0.25'):.4f}" in command("probability", "out", "effect[3] > 0.25")[1]
    trial = ["--dose", "2,4", "--better", "higher"]
    assert f"{fit.assurance(2, 10, better='higher'):.1%}" in command("assurance", "out", *trial, "--n", "10,20")[1]
    assert str(fit.sample_size(4, 0.9, better="higher")) in command("assurance", "out", *trial, "--target", 0.9)[1]

    look = [*flags, "--go", "mean(effect[2]) > 0.2", "--trials", 50]
    python = ppl.interim(ppl.Emax(**DOSES), TRIAL, n=48, decision="mean(effect[2]) > 0.2", trials=50, seed=1)
    assert str(python) in command("interim", "trial.csv", *look, "--n", 48, "--out", "look")[1]
    assert str(python) in command("interim", "look/analysis.toml")[1]
    status, _, errors = command("design", "trial.csv", *look, "--covariates", "age", "--truth", "out", "--out", "out")
    assert (status, "their own input" in errors) == (2, True)


def test_the_commands_on_a_risk_model(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ppl.simulate_logistic(200, seed=1).to_csv("archive.csv", index=False)
    (others := ppl.simulate_logistic(200, seed=2)).to_csv("others.csv", index=False)
    for name, formula in {"less": "success ~ efficacy", "more": "success ~ efficacy * toxicity"}.items():
        assert command("fit", "archive.csv", "--model", "logistic", "--formula", formula, "--out", name)[0] == 0
    assert [line.split()[0] for line in command("compare-models", "less", "more")[1].splitlines()[1:3]] == [
        "more",
        "less",
    ]
    auc = ppl.load_fit("more").performance(others)["auc"]
    assert f"{auc['held out']:.3f}" in command("performance", "more", "--held-out", "others.csv")[1]
    assert f"{auc['leave-one-out']:.3f}" in Path("more/report.html").read_text()
