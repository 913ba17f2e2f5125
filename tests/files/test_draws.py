"""Anyone's draws. The fixtures are real output of CmdStan and NumPyro for `go_no_go.stan` and its like."""

import gzip
import json
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pymc as pm
import pyro
import pyro.distributions as dist
import pytest
import torch
from arviz_base import from_dict

import ppl_models as ppl

FIXTURES = Path(__file__).parents[1] / "fixtures"
NAMES = {"beta[0]": "efficacy", "beta[1]": "mechanism", "beta[2]": "toxicity"}


def test_cmdstan_and_numpyro_against_the_reference(go_no_go):
    sets = {name: sorted(FIXTURES.glob(f"cmdstan_{name}*")) for name in ("sample", "advi", "pathfinder")}
    comparison = ppl.agree({"ours": go_no_go.leading, "numpyro": FIXTURES / "numpyro.nc", **sets}, rename=NAMES)
    assert [comparison.verdicts[name] for name in ("sample", "numpyro", "advi")] == ["agrees", "agrees", "differs"]
    assert [comparison.fits[name].size for name in sets] == [8_000, 4_000, 1_000]  # no warm-up, and not ADVI's mean
    assert comparison.fits["advi"].diagnostics["r_hat"] is None
    assert "p[Compound 42]" in comparison.agreements["sample"].left_out


def test_the_command_guards_a_sampler(command, tmp_path):
    reference, chains = FIXTURES / "numpyro.nc", FIXTURES / "cmdstan_sample_*.csv.gz"
    assert command("agree", reference, chains, "--out", tmp_path, "--strict")[0] == 0
    status, output, _ = command("agree", reference, FIXTURES / "cmdstan_advi.csv.gz", "--out", tmp_path, "--strict")
    assert (status, "too small" in output) == (1, True)
    assert json.loads((tmp_path / "results.json").read_text())["engines"]["cmdstan_advi"]["verdict"] == "differs"


def test_tables_trees_and_arrays_are_the_same_draws(tmp_path):
    theta = np.random.default_rng(0).normal(size=(4, 500, 2))
    table = pd.DataFrame(
        {"chain": np.tile(range(4), 500), "draw": 0, "b[0]": theta[..., 0].T.ravel(), "b[1]": theta[..., 1].T.ravel()}
    )
    table.to_csv(tmp_path / "draws.csv", sep=";", decimal=",")
    (tree := from_dict({"posterior": {"theta": theta, "theta_log__": theta}})).to_netcdf(tmp_path / "tree.nc")
    sets = {
        "array": {"theta": theta},
        "table": table,
        "file": tmp_path / "draws.csv",
        "tree": tree,
        "netcdf": arviz.from_netcdf(tmp_path / "tree.nc"),
    }
    for fit in ppl.agree(sets, rename={"b": "theta"}).fits.values():
        assert list(fit.draws) == ["theta[0]", "theta[1]"]
        np.testing.assert_allclose(fit.draws["theta[1]"], theta[..., 1])


def test_pyros_mcmc_is_read():
    torch.manual_seed(0)
    mcmc = pyro.infer.MCMC(
        pyro.infer.NUTS(lambda: pyro.sample("x", dist.Normal(torch.zeros(2), 1))), 100, 50, disable_progbar=True
    )
    mcmc.run()
    comparison = ppl.agree({"wide": {"x": np.random.default_rng(0).normal(0, 3, (4, 1_000, 2))}, "pyro": mcmc})
    assert (comparison.verdicts["pyro"], comparison.fits["pyro"].diagnostics["divergences"]) == ("differs", 0)


def test_of_hundreds_of_parameters_the_worst_comes_first(tmp_path):
    ours, theirs = np.random.default_rng(0).normal(size=(2, 4, 1_000, 200))
    theirs[..., 137] += 1
    comparison = ppl.agree({"../a": {"w": ours}, "..:a": {"w": theirs}})
    assert comparison.gaps()["quantity"][0] == "w[137]"
    assert "w[137]" in comparison.save(tmp_path / "out").read_text()
    assert sorted(path.name for path in tmp_path.rglob("*.nc")) == ["a.nc", "a_.nc"]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"y": np.zeros(99)}, "shares no quantity.*--rename"),
        ({"x": np.zeros((1_000, 4))}, r"4 draws each.*\(chain, draw\)"),
        ({"x": np.full(99, np.nan)}, "not numbers"),
        ({"x": np.zeros((5_000, 8))}, "5,000 chains of 8 draws"),
        (pd.DataFrame({"x": range(99), ".log_weight": range(99)}), "unequal weights"),
        (pd.DataFrame({"x": [*range(98), "many"]}), "row 98: 'many' is not a number"),
        (pd.DataFrame({".chain": 1, ".draw": np.repeat(range(50), 2), "x": range(100)}), "several rows have the same"),
        ("missing.nc", "cannot be read"),
        (3, "does not hold draws"),
    ],
)
def test_bad_draws_are_refused(other, cause):
    with pytest.raises(ppl.InputError, match=cause):
        ppl.agree({"a": {"x": np.random.default_rng(0).normal(size=2_000)}, "b": other})


def read(source, **options):
    reference = {"x": np.random.default_rng(0).normal(size=(4, 500))}
    return ppl.agree({"reference": reference, "read": source}, **options).fits["read"]


@pytest.mark.parametrize(
    ("name", "kept"), [("sample_1", 0.05), ("sample_1", 0.9), ("sample_2", 0.5), ("advi", 0.9), ("pathfinder", 0.5)]
)
def test_a_cmdstan_file_that_was_cut_off_is_refused(tmp_path, name, kept):
    text = gzip.decompress((FIXTURES / f"cmdstan_{name}.csv.gz").read_bytes())
    (tmp_path / "cut.csv").write_bytes(text[: int(kept * len(text))])
    with pytest.raises(ppl.InputError, match=r"cut.csv: it has [\d,]+ rows, fewer than the [\d,]+ that its header"):
        read(tmp_path / "cut.csv")


def test_stans_names_count_from_zero_in_every_form(tmp_path):
    expected = ["x", "beta[0]", "beta[1]", "m[1,0]", "t:2[0]", "z[0,real]"]
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 6)))
    raw = values.set_axis(["x", "beta.1", "beta.2", "m.2.1", "t:2.1", "z.1.real"], axis=1).assign(lp__=0)
    header = "# stan_version_major = 2\n# method = laplace\n#   draws = 40\n"
    (tmp_path / "raw.csv").write_text(header + raw.to_csv(index=False))
    of_r = values.set_axis(["x", "beta[1]", "beta[2]", "m[2, 1]", "t:2[1]", "z[1,real]"], axis=1).assign(
        **{".chain": 1}
    )
    assert list(read(tmp_path / "raw.csv").draws) == list(read(of_r).draws) == expected


def test_a_vector_is_matched_by_position_if_one_side_only_numbers_it():
    x = np.random.default_rng(0).normal([0, 10, 20], 1, (4, 500, 3))
    labelled = from_dict({"posterior": {"x": x}}, dims={"x": ["city"]}, coords={"city": ["Oslo", "Bern", "Lima"]})
    from_one = pd.DataFrame({f"x[{at + 1}]": x[..., at].ravel() for at in (2, 0, 1)})
    sets = {"labelled": labelled, "array": {"x": x}, "from one": from_one, "reordered": labelled.isel(city=[2, 1, 0])}
    for fit in ppl.agree(sets).fits.values():
        assert [round(fit.figures[f"x[{city}]"]["mean"]) for city in ("Oslo", "Bern", "Lima")] == [0, 10, 20]


def test_a_pymc_model_with_coords_agrees_with_its_own_trace_and_advi_is_an_approximation():
    with pm.Model(coords={"c": ["c0", "c1"]}) as model:
        pm.Normal("x", [0, 5], dims="c")
        trace = pm.sample_prior_predictive(20_000, random_seed=1)
        advi = pm.fit(10, progressbar=False, random_seed=1).sample(1_000)
    fit = ppl.fit(ppl.Custom(pymc=model), seed=1)
    comparison = ppl.agree({"fit": fit, "trace": trace["prior"], "advi": advi})
    assert comparison.verdicts == {"fit": "reference", "trace": "agrees", "advi": "differs"}
    assert (comparison.fits["advi"].sampler, comparison.fits["advi"].trusted) == (False, False)


def test_pyros_predictive_leads_with_the_draw():
    def model():
        mu = pyro.sample("mu", dist.Normal(0, 1))
        with pyro.plate("groups", 3):
            pyro.sample("theta", dist.Normal(mu, 1))

    torch.manual_seed(0)
    drawn = pyro.infer.Predictive(model, num_samples=20_000, parallel=True)()
    assert drawn["mu"].shape == (20_000, 1)
    sets = {
        "fit": ppl.fit(ppl.Custom(pyro=model), seed=1),
        "as it is": drawn,
        "one chain": {name: each[None] for name, each in drawn.items()},
    }
    ppl.agree(sets).assert_agrees()


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_chains_are_found_in_an_index_in_zarr_and_in_a_compressed_table(tmp_path):
    x = np.random.default_rng(0).normal(size=(4, 50))
    tree = from_dict({"posterior": {"x": x}})
    frame = tree["posterior"].to_dataset().to_dataframe()
    tree.to_zarr(tmp_path / "draws.zarr")
    frame.assign(**{".log_weight": -3}).to_csv(tmp_path / "draws.csv.gz")
    backwards = frame.sort_index(ascending=[True, False])
    for source in (frame, backwards, tmp_path / "draws.zarr", tmp_path / "draws.csv.gz"):
        draws = read(source).draws
        assert list(draws) == ["x"]
        np.testing.assert_allclose(draws["x"], x)


def test_a_quantity_called_draw_is_kept_and_stans_approximations_are_known():
    x = np.random.default_rng(0).normal(size=100)
    fit = read(pd.DataFrame({"Unnamed: 0": range(100), "log_g__": 0, "lp__": 0, "x": x, "draw": x, "b[2019]": x}))
    assert (list(fit.draws), fit.sampler) == (["x", "draw", "b[2019]"], False)


def test_labels_that_are_numbers_keep_their_order_and_shapes_must_match():
    x = np.random.default_rng(0).normal(np.arange(6).reshape(2, 3), 0.1, (4, 500, 2, 3))
    labelled = from_dict(
        {"posterior": {"x": x, "y": x}}, dims={"x": ["i", "j"], "y": ["i", "j"]}, coords={"i": [1, 2], "j": [2, 3, 1]}
    )
    draws = ppl.agree({"labelled": labelled, "array": {"x": x, "y": x.swapaxes(2, 3)}}).fits["array"].draws
    np.testing.assert_array_equal(draws["x[2,1]"], x[..., 1, 2])
    assert "y[0,0]" in draws


def test_quantities_are_chosen_before_the_limit_applies():
    wide = {"x": np.random.default_rng(0).normal(size=(2, 10)), "log_lik": np.zeros((2, 10, 6_000))}
    with pytest.raises(ppl.InputError, match=r"6,001 quantities.*--quantities"):
        read(wide)
    assert list(read(wide, quantities=["x"]).draws) == ["x"]


def test_a_saved_fit_knows_its_parameters(go_no_go, tmp_path):
    go_no_go.leading.save(tmp_path)
    sets = {"saved": tmp_path / "torch-metropolis.nc", "stan": sorted(FIXTURES.glob("cmdstan_sample*"))}
    ppl.agree(sets, rename=NAMES).assert_agrees()
