import numpy as np
import pytest

import ppl_models as ppl
from tests.exact import emax_posterior, scipy_priors

EMAX, LOGISTIC = ppl.Emax(dose="dose", response="response"), ppl.Logistic(outcome="success")
pytestmark = pytest.mark.usefixtures("untrusted_is_fine")


def test_tables_of_any_size_and_units_match_integration():
    frames = [ppl.simulate_emax(n, e0=10 * n, sigma=0.2, seed=n) for n in (24, 17, 100, 31)]
    frames.insert(2, ppl.simulate_emax(20, doses=[0, 3, 10, 30], sigma=0.2, seed=1))
    table = ppl.fit_many(EMAX, iter(frames), seed=1, ess=4_000)
    assert list(table.columns) == ["dataset", "quantity", "mean", "sd", "median", "lower", "upper", "ess", "trusted"]
    assert table["trusted"].all()
    assert table["dataset"].is_monotonic_increasing
    for at, frame in enumerate(frames):
        rows = table[table["dataset"] == at].set_index("quantity")
        truth = emax_posterior(frame.dose, frame.response, scipy_priors(EMAX.bind(frame)))[0]
        assert (rows.loc[list(truth), "ess"] >= 4_000).all()
        assert f"effect[{frame.dose.max():g}]" in rows.index
        assert rows.loc["emax", "mean"] == pytest.approx(truth["emax"][0], abs=0.1 * truth["emax"][1])
        np.testing.assert_allclose(
            np.log(rows.loc["ed50", ["lower", "upper"]].astype(float)), truth["ed50"][2:], atol=0.3 * truth["ed50"][1]
        )


@pytest.mark.parametrize("engine", ["torch-metropolis", "torch-vi", "torch-vi:mean-field", "pyro-svi", "pymc-nuts"])
def test_every_engine_gives_its_single_fits(engine):
    frames = [ppl.simulate_logistic(n, seed=n) for n in (70, 120)]
    table = ppl.fit_many(LOGISTIC, frames, engine=engine, seed=1, ess=2_000, quantities=["toxicity"])
    for row, frame in zip(table.itertuples(), frames, strict=True):
        alone = ppl.fit(LOGISTIC, frame, engine=engine.replace("pyro-svi", "torch-vi"), seed=1).figures["toxicity"]
        assert row.mean == pytest.approx(alone["mean"], abs=0.1 * alone["sd"])
        assert row.sd == pytest.approx(alone["sd"], rel=0.1)


def test_a_seed_repeats_a_batch():
    frames = [ppl.simulate_emax(seed=seed) for seed in range(40)]
    assert ppl.fit_many(EMAX, frames, seed=1).equals(ppl.fit_many(EMAX, frames, seed=1))


def test_untrusted_fits_are_marked_and_warn(example):
    with pytest.warns(ppl.UntrustedFitWarning, match="1 of 1"):
        table = ppl.fit_many(
            example("dose_response")["model"], [ppl.simulate_emax(seed=1)], "torch-vi:mean-field", seed=1
        )
    assert not table["trusted"].any()


@pytest.mark.parametrize("bad", [{"dose": -1.0}, {"response": 1.0}])
def test_a_bad_table_is_named(bad):
    frames = [ppl.simulate_emax(seed=seed) for seed in range(3)]
    with pytest.raises(ppl.InputError, match="Data set 2: "):
        ppl.fit_many(EMAX, [*frames[:2], frames[2].assign(**bad)])


def test_one_name_never_stands_for_two_contrasts():
    frame = ppl.simulate_logistic(60, seed=1).assign(site=["a", "b", "c"] * 20)
    with pytest.raises(ppl.InputError, match=r"Data set 1: The reference level of 'site'"):
        ppl.fit_many(LOGISTIC, [frame, frame[frame.site != "a"]])
