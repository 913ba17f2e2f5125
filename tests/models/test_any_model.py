"""One declaration is enough: for a yardstick, a second sampler, verdicts and the checks of the model."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

import ppl_models as ppl
from ppl_models.backends.tracing import WORTH_TRACING, Traced
from ppl_models.running import run
from tests import posteriors, posteriors_pymc, processes
from tests.models.test_custom import EFFECT, ERROR, schools_in_pymc, schools_in_pyro
from tests.regressions import DATA, in_pymc, in_pyro, posterior
from tests.test_fits import copied

LIBRARIES = ["pyro", pytest.param("pymc", marks=pytest.mark.slow)]
REGRESSIONS = {"pyro": ppl.Custom(in_pyro), "pymc": ppl.Custom(pymc=in_pymc)}


def assert_two_samplers_and_verdicts(comparison):
    witnesses = [comparison.verdicts[name] for name, fit in comparison.fits.items() if fit.is_witness]
    assert set(witnesses) == {"reference", "agrees"}
    assert comparison.failures == {}
    assert 0 <= comparison.diagnostics("torch-vi")["kl"] < comparison.diagnostics("torch-vi:mean-field")["kl"] + 0.01
    assert "Do the two samplers agree? Yes" in str(comparison)


@pytest.mark.slow
@pytest.mark.parametrize("library", ["pyro", "pymc"])
@pytest.mark.parametrize("name", [model.__name__ for model in posteriors.MODELS])
def test_each_published_posterior_in_either_library_alone(shared, name, library):
    published = json.loads((shared / "posteriors" / f"{name}.json").read_text())
    module, convert = (
        (posteriors, posteriors.as_tensors) if library == "pyro" else (posteriors_pymc, posteriors_pymc.as_arrays)
    )
    comparison = ppl.compare(ppl.Custom(**{library: getattr(module, name)}), convert(published["data"]), seed=1)
    assert_two_samplers_and_verdicts(comparison)
    for quantity, true in published["reference"].items():
        figures = comparison.leading.figures[quantity]
        assert figures["mean"] == pytest.approx(true["mean"], abs=0.06 * true["sd"])
        assert figures["sd"] == pytest.approx(true["sd"], rel=0.08)
    if library == "pyro":
        ours, theirs = (comparison.diagnostics(engine)["elbo"] for engine in ("torch-vi", "pyro-svi"))
        assert theirs == pytest.approx(ours, abs=0.05)


@pytest.mark.slow
def test_a_latent_gaussian_process_gets_the_same_answer_from_either_library_alone():
    x, data = processes.X, processes.DATA
    pyros = ppl.compare(ppl.Custom(processes.in_pyro), data, seed=1)
    pymcs = ppl.compare(ppl.Custom(pymc=processes.in_pymc), data, seed=1)
    for comparison in (pyros, pymcs):
        assert "Do the two samplers agree? Yes" in str(comparison)
        assert comparison.verdicts["torch-vi:mean-field"] == "differs"
    for name, figures in pyros.leading.figures.items():
        assert pymcs.leading.figures[name]["mean"] == pytest.approx(figures["mean"], abs=0.08 * figures["sd"])
    # This `f` is compiled, since NumPy cannot take its graph whole.
    draws = {name: values[0, -1] for name, values in pymcs.leading.draws.items()}
    covariance = draws["height"] ** 2 * np.exp(-((x[:, None] - x) ** 2) / (2 * draws["length"] ** 2))
    f = np.linalg.cholesky(covariance + 1e-8 * np.eye(10)) @ [draws[f"f_rotated_[{at}]"] for at in range(10)]
    assert [draws[f"f[{at}]"] for at in range(10)] == pytest.approx(f, abs=1e-5)


@pytest.mark.slow
def test_a_nuts_that_labours_is_relieved_unless_it_was_named_or_nothing_can_replace_it(monkeypatch):
    monkeypatch.setattr(run, "LABOURED", 0)
    assert ppl.compare(REGRESSIONS["pymc"], DATA, seed=1).reference == "torch-metropolis"
    assert ppl.compare(REGRESSIONS["pymc"], DATA, seed=1, engines=["pymc-nuts", "laplace"]).reference == "pymc-nuts"
    monkeypatch.setattr("ppl_models.engines.torch_hmc.warm_up", None)
    comparison = ppl.compare(REGRESSIONS["pymc"], DATA, seed=1)
    assert (comparison.reference, comparison.verdicts["torch-hmc"]) == ("pymc-nuts", "failed")


def counties_in_pyro(county, y):
    mu, tau = pyro.sample("mu", dist.Normal(0, 10)), pyro.sample("tau", dist.HalfNormal(1))
    with pyro.plate("county", 85):
        level = pyro.sample("level", dist.Normal(mu, tau))
    with pyro.plate("house", len(y)):
        pyro.sample("y", dist.Normal(level[county], 0.75), obs=torch.tensor(y))


def counties_in_pymc(county, y):
    with pm.Model(coords={"county": [f"county {at}" for at in range(85)]}) as model:
        level = pm.Normal("level", pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 1), dims="county")
        pm.Normal("y", level[pm.Data("index", county)], 0.75, observed=y)
    return model


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [ppl.Custom(counties_in_pyro), ppl.Custom(pymc=counties_in_pymc)], ids=["pyro", "pymc"]
)
def test_85_groups_match_integration(model):
    random = np.random.default_rng(0)
    county = np.r_[np.arange(85), random.choice(85, 834, p=random.dirichlet(np.ones(85)))]
    y = random.normal(random.normal(1.5, 0.33, 85)[county], 0.75)
    comparison = ppl.compare(model, {"county": county, "y": y}, seed=1)
    assert_two_samplers_and_verdicts(comparison)

    sizes, taus = np.bincount(county), np.linspace(0.01, 1, 200)
    normals = (stats.multivariate_normal(np.zeros(85), 100 + np.diag(tau**2 + 0.75**2 / sizes)) for tau in taus)
    mass = np.exp([each.logpdf(np.bincount(county, y) / sizes) for each in normals]) * stats.halfnorm.pdf(taus)
    mean, tau = np.average(taus, weights=mass), comparison.leading.figures["tau"]
    assert tau["mean"] == pytest.approx(mean, abs=0.06 * tau["sd"])
    assert tau["sd"] == pytest.approx(np.average((taus - mean) ** 2, weights=mass) ** 0.5, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("library", ["pyro", "pymc"])
def test_the_centred_schools_are_in_trouble_in_either_library_alone(library):
    model = (
        ppl.Custom(schools_in_pyro(centred=True))
        if library == "pyro"
        else ppl.Custom(pymc=schools_in_pymc(centred=True))
    )
    with pytest.warns(ppl.UntrustedFitWarning, match="diverged"):
        comparison = ppl.compare(model, engines=["torch-vi"], seed=2)
    assert set(comparison.verdicts.values()) == {"inconclusive"}
    assert comparison.fits["torch-metropolis"].size < 2**19


@pytest.mark.slow
def test_bambis_model_matches_least_squares_and_its_mean_for_each_row_is_left_out():
    import bambi

    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=200), "arm": np.tile(["a", "b"], 100)})
    frame["y"] = random.normal(2 * frame["x"] + (frame["arm"] == "b"))
    (model := bambi.Model("y ~ x + arm", frame)).build()
    comparison = ppl.compare(ppl.Custom(pymc=model.backend.model), seed=1)
    assert_two_samplers_and_verdicts(comparison)
    _, slope, arm = np.linalg.lstsq(np.column_stack([np.ones(200), frame["x"], frame["arm"] == "b"]), frame["y"])[0]
    draws = comparison.leading.draws
    assert (draws["x"].mean(), draws["arm[b]"].mean()) == pytest.approx((slope, arm), abs=0.01)
    assert len(draws) < 10


def test_coords_name_the_elements_too(tmp_path):
    model = ppl.Custom(schools_in_pyro(), posteriors_pymc.eight_schools_noncentered(8, EFFECT, np.array(ERROR)))
    fit = ppl.fit(model, engine="torch-vi", decision="P(theta[G] > 0) >= 0.5", seed=1, check=False)
    assert fit.draws["theta[G]"] is fit.draws["theta[6]"]
    assert fit.probability("theta[G] > 0") == fit.probability("theta[6] > 0") == fit.calls["compound"].value
    assert "theta[6] (G)" in str(fit)
    np.testing.assert_array_equal(fit.to_arviz().posterior["theta"].sel(school="G"), fit.draws["theta[6]"])
    fit.save(tmp_path)
    stored = ppl.agree({"here": fit, "stored": tmp_path / "torch-vi.nc"})
    assert (stored.verdicts["stored"], stored.fits["stored"].parameters) == ("agrees", fit.parameters)


def test_a_large_deterministic_is_left_out_unless_it_is_asked_for():
    def model():
        pyro.deterministic("mean", pyro.sample("x", dist.Normal(0, 1)) * torch.arange(200))

    def draws(keep=(), **more):
        return ppl.fit(ppl.Custom(model, keep=keep), engine="laplace", seed=1, draws=100, check=False, **more).draws

    assert list(draws()) == ["x"]
    for kept in (draws(["mean"]), draws(decision="P(mean[3] > 0) >= 0.5")):
        np.testing.assert_allclose(kept["mean[3]"], 3 * kept["x"])


@pytest.mark.parametrize("library", LIBRARIES)
def test_loo_is_that_of_refitting_without_each_row(library):
    x, y = DATA.values()

    def held_out(row):
        rest, design = posterior(np.delete(x, row), np.delete(y, row)), np.array([1, x[row]])
        return stats.norm.logpdf(y[row], design @ rest.mean, (1 + design @ rest.cov @ design) ** 0.5)

    fit = copied(ppl.fit(REGRESSIONS[library], DATA, seed=1))
    assert fit.review.loo.elpd == pytest.approx(sum(map(held_out, range(len(x)))), abs=0.15)
    assert len(fit.review.predictive) > 4


def test_rows_are_scored_one_by_one_under_to_event_and_masked_ones_are_not():
    y = torch.tensor([0.1, -0.4, np.nan, 1.2, 0.3, 0.8, -1])

    def model(together):
        x = pyro.sample("x", dist.Normal(0, 1))
        if together:
            pyro.sample("y", dist.Normal(x, 1).expand([6]).to_event(1), obs=y[~y.isnan()])
        else:
            with pyro.plate("row", 7), pyro.poutine.mask(mask=~y.isnan()):
                pyro.sample("y", dist.Normal(x, 1), obs=y)

    first, second = (ppl.fit(ppl.Custom(model), together, seed=1) for together in (True, False))
    assert first.review.loo.rows == second.review.loo.rows == 6
    assert first.review.loo.elpd == pytest.approx(second.review.loo.elpd, abs=0.1)
    assert second.review.predictive
    assert second.notes == []


def counts_in_pyro(x, y):
    rate = (pyro.sample("a", dist.Normal(0, 3)) + pyro.sample("b", dist.Normal(0, 1)) * torch.tensor(x)).exp()
    with pyro.plate("row", len(x)):
        pyro.sample("y", dist.Poisson(rate), obs=torch.tensor(y, dtype=torch.float32))


def counts_in_pymc(x, y):
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pm.Normal("a", 0, 3) + pm.Normal("b") * x), observed=y)
    return model


def counts(fault, seed):
    random, x = np.random.default_rng(seed), np.linspace(-1, 1, 120)
    factors = {
        "none": 1,
        "spread": random.gamma(3, 1 / 3, 120),
        "zeros": random.random(120) > 0.1,
        "bend": np.exp(-(x**2)),
    }
    return {"x": x, "y": random.poisson(np.exp(2 + x / 2) * factors[fault])}


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("fault", "found"), [("spread", "spread of the"), ("zeros", "share of zeros"), ("bend", "bend")]
)
def test_each_planted_misfit_of_a_users_model_is_caught(library, fault, found):
    model = ppl.Custom(counts_in_pyro) if library == "pyro" else ppl.Custom(pymc=counts_in_pymc)
    fit = ppl.fit(model, counts(fault, 1), engine="laplace", seed=1)
    assert any(check.failed and found in check.what for check in fit.review.predictive)
    assert [note.kind for note in fit.notes] == ["misfit"]


def test_rounding_and_censoring_are_no_misfit():
    values = torch.as_tensor(np.r_[0, np.random.default_rng(0).normal(size=60).round(2)])

    def model(limit):
        normal = dist.Normal(pyro.sample("mu", dist.Normal(0, 1)), 1)
        pyro.sample("y", normal.expand([int((values < limit).sum())]).to_event(1), obs=values[values < limit])
        if censored := (values >= limit).sum():
            pyro.factor("censored", censored * (1 - normal.cdf(torch.tensor(limit))).log())

    rounded, censored = (ppl.fit(ppl.Custom(model), limit, engine="laplace", seed=1) for limit in (9.0, 0.2))
    assert (rounded.notes, censored.notes, censored.review.predictive) == ([], [], [])
    assert rounded.review.predictive


@pytest.mark.slow
def test_a_sound_model_seldom_gets_a_misfit():
    fits = (
        ppl.fit(ppl.Custom(counts_in_pyro), counts("none", seed), engine="laplace", seed=seed) for seed in range(30)
    )
    assert sum(bool(fit.notes) for fit in fits) <= 2


def test_a_trace_gives_the_functions_answers_for_any_number_of_points():
    target = ppl.Custom(in_pyro).bind(DATA).target()
    points = torch.as_tensor(np.random.default_rng(0).normal(size=(1, 2, 150)))
    before = target.with_gradient(points)
    for _ in range(WORTH_TRACING):
        target.with_gradient(points[..., :2])
    assert target.gradient.__wrapped__.replay is not None
    for count in (1, 64, 150):
        torch.testing.assert_close(
            target.with_gradient(points[..., :count]), tuple(each[..., :count] for each in before)
        )


def test_a_function_that_a_trace_would_get_wrong_is_not_replayed():
    traced = Traced(lambda points: (torch.as_tensor(np.sin(points.numpy())),), 1)
    for seed in range(WORTH_TRACING + 2):
        points = torch.as_tensor(np.random.default_rng(seed).normal(size=(1, 1, 3)))
        torch.testing.assert_close(traced(points)[0], points.sin())


@pytest.mark.parametrize("flattened", [False, True])
def test_a_replay_that_spares_repeats_gives_the_functions_values(flattened):
    """A view cannot be taken of a result that is no longer written out, and then nothing is spared."""
    y = torch.linspace(-2, 2, 500, dtype=torch.float64)[:, None]

    def mixture(points):
        each = points[0].T[:, None].expand(-1, 500, -1)  # (point, row, component)
        shares = each.log_softmax(2).view(-1).view(each.shape) if flattened else each.log_softmax(2)
        return ((shares - (y / each.exp()) ** 2 + each.log_softmax(1)).logsumexp(2).sum(1)[None],)

    traced, points = Traced(mixture, 500), torch.randn(1, 3, 100, generator=torch.Generator().manual_seed(0)).double()
    for _ in range(WORTH_TRACING):
        found = traced(points)
    assert traced.replay.code.count("_once(") == (0 if flattened else 2)
    np.testing.assert_allclose(found[0], mixture(points)[0], rtol=1e-12)
