from dataclasses import replace

import matplotlib
import numpy as np
import pyro
import pytest
import torch
from arviz_stats import loo

import ppl_models as ppl
from ppl_models.engines.engine import Engine


def plant(monkeypatch, engine, fault):
    """Have one engine's parameter draws pass through `fault`."""
    start = Engine.start

    def faulty(self, *arguments, **options):
        source = start(self, *arguments, **options)
        return (
            (lambda count: replace(raw := source(count), values=fault(raw.values))) if self.name == engine else source
        )

    monkeypatch.setattr(Engine, "start", faulty)


def stuck(values):
    return values[..., :1].expand_as(values)


def test_the_go_no_go_verdicts(go_no_go):
    assert go_no_go.verdicts == {
        "torch-metropolis": "reference",
        "pymc-nuts": "agrees",
        "torch-vi": "agrees",
        "pyro-svi": "agrees",
        "torch-vi:mean-field": "differs",
        "pyro-svi:mean-field": "differs",
    }
    assert go_no_go.notes == []
    assert go_no_go.diagnostics("pyro-svi:mean-field")["kl"] == pytest.approx(0.4712, abs=0.02)
    with pytest.raises(AssertionError, match=r"torch-vi:mean-field: differs. The sd of \w+ is \d+% too small"):
        go_no_go.assert_agrees()


@pytest.mark.parametrize("seed", range(5))
def test_the_decision_is_no_go_for_every_seed(example, seed):
    call = ppl.fit(**example("go_no_go", seed)).decisions["Compound 42"]
    assert (call.decision, call.value) == ("no-go", pytest.approx(0.414, abs=0.005))


def test_a_failure_costs_only_its_row_and_a_yardstick_is_added(example, monkeypatch, tmp_path):
    plant(monkeypatch, "torch-vi", lambda values: 1 / 0)
    comparison = ppl.compare(**example("go_no_go"), engines=["torch-vi", "torch-vi:mean-field"])
    assert comparison.verdicts == {
        "torch-metropolis": "reference",
        "torch-vi:mean-field": "differs",
        "torch-vi": "failed",
    }
    assert "ZeroDivisionError" in comparison.save(tmp_path).read_text()


def test_another_sampler_takes_over_from_an_untrusted_one(example, monkeypatch):
    plant(monkeypatch, "torch-metropolis", stuck)
    comparison = ppl.compare(**example("go_no_go"), engines=["torch-vi"])
    assert comparison.reference == "torch-hmc"
    comparison.assert_agrees()  # Metropolis was only tried as the yardstick
    plant(monkeypatch, "torch-hmc", stuck)
    assert ppl.fit(**example("go_no_go")).engine == "pymc-nuts"


@pytest.mark.parametrize(
    "faults",
    [{"pymc-nuts": lambda values: values + 0.2}, dict.fromkeys(["pymc-nuts", "torch-metropolis", "torch-hmc"], stuck)],
)
def test_without_a_yardstick_nothing_is_concluded(monkeypatch, command, tmp_path, faults, no_worker):
    for engine, fault in faults.items():
        plant(monkeypatch, engine, fault)
    analysis = ppl.example("go_no_go").data.with_name("go_no_go.toml")
    status, output, _ = command(
        "compare", analysis, "--out", tmp_path, "--engines", "torch-metropolis,pymc-nuts,torch-vi"
    )
    assert status == 1
    assert "Compound 42: undecided" in output
    assert output.count(": inconclusive") == 3 + ("torch-hmc" in faults)


@pytest.mark.parametrize(
    "engine", ["torch-metropolis", "torch-hmc", "pymc-nuts", "torch-vi", "pyro-svi", "pyro-svi:flow"]
)
def test_a_seed_repeats_a_fit_and_nothing_global_changes(example, engine):
    pyro.param("mine", torch.tensor(3.0))

    def state():
        store = {name: value.item() for name, value in pyro.get_param_store().items()}
        return (
            store,
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            torch.get_default_dtype(),
            torch.get_num_threads(),
        )

    def draws(name, seed):
        return ppl.fit(**example(name, seed), engine=engine, draws=400, check=False).draws["efficacy"]

    before, first, other, again = (state(), draws("rare_disease", 1), draws("go_no_go", 2), draws("rare_disease", 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert state() == before


def test_the_number_of_threads_does_not_change_the_draws(example):
    alone = ppl.fit(**example("go_no_go")).draws["efficacy"]
    torch.set_num_threads(2)
    try:
        assert np.array_equal(ppl.fit(**example("go_no_go")).draws["efficacy"], alone)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)


def test_a_report_leaves_matplotlib_as_it_was(example, tmp_path):
    with matplotlib.rc_context({"font.size": 23}):
        ppl.fit(**example("dose_response")).save(tmp_path)
        assert matplotlib.rcParams["font.size"] == 23


def test_a_fits_summary_and_tree(example):
    fit = ppl.fit(**example("go_no_go"), draws=4_000)
    values, row = fit.draws["efficacy"], fit.summary().loc["efficacy"]
    assert values.size == pytest.approx(4_000, rel=0.05)
    np.testing.assert_allclose(row[["lower", "median", "upper"]], np.quantile(values, [0.025, 0.5, 0.975]), atol=0.005)
    assert fit.probability("efficacy >= 1.2") == (values >= 1.2).mean()
    tree = fit.to_arviz()
    assert tree["log_likelihood"]["success"].shape == (*values.shape, 250)
    assert tree["observed_data"]["success"].mean() == 0.524
    assert loo(tree).elpd == pytest.approx(fit.review.loo.elpd, abs=0.5)


@pytest.mark.slow
def test_nuts_in_a_second_process_gives_the_same_draws(example, go_no_go):
    apart = ppl.compare(**example("go_no_go"), parallel=True)
    assert np.array_equal(apart.fits["pymc-nuts"].draws["efficacy"], go_no_go.fits["pymc-nuts"].draws["efficacy"])
