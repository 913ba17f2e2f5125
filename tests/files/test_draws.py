"""Anyone's draws. The fixtures are real output of CmdStan and NumPyro for `go_no_go.stan` and its like."""

import json
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch

import ppl_models as ppl

FIXTURES = Path(__file__).parents[1] / "fixtures"
NAMES = {"beta[0]": "efficacy", "beta[1]": "mechanism", "beta[2]": "toxicity"}


def test_cmdstan_and_numpyro_against_the_reference(go_no_go):
    sets = {name: sorted(FIXTURES.glob(f"cmdstan_{name}*")) for name in ("sample", "advi", "pathfinder")}
    comparison = ppl.agree({"ours": go_no_go.leading, "numpyro": FIXTURES / "numpyro.nc", **sets}, rename=NAMES)
    assert [comparison.verdicts[name] for name in ("sample", "numpyro", "advi")] == ["agrees", "agrees", "differs"]
    assert [comparison.fits[name].size for name in sets] == [8_000, 4_000, 1_000]  # no warm-up, and not ADVI's mean
    assert comparison.fits["advi"].diagnostics["r_hat"] is None
    assert "p[Compound 42]" in comparison.unshared["sample"]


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
    from arviz_base import from_dict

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
        ("missing.nc", "cannot be read"),
        (3, "does not hold draws"),
    ],
)
def test_bad_draws_are_refused(other, cause):
    with pytest.raises(ppl.InputError, match=cause):
        ppl.agree({"a": {"x": np.random.default_rng(0).normal(size=2_000)}, "b": other})
