import json
import pickle
from functools import wraps

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ppl_models as ppl
from ppl_models.engines import ENGINES, torch_metropolis
from ppl_models.models.averaged import parts_of, switched_to
from ppl_models.running.averaging import Part
from tests import shapes
from tests.exact import scipy_priors
from tests.models.test_declarations import DECLARATIONS, log_jacobian

UMBRELLA = pd.DataFrame({"dose": [0, 10, 25, 50, 100, 150.0], "y": [0.02, 0.3, 0.66, 1.01, 0.86, 0.31], "se": 0.08})
MODEL = ppl.DoseResponse(dose="dose", response="y", se="se")


@pytest.fixture(scope="module")
def umbrella():
    return ppl.fit(MODEL.replace(target_effect=0.7), UMBRELLA, seed=1)


def assert_integrates(fit, doses, likelihoods, **options):
    doses = np.asarray(doses, float)
    weights, means, sds, log_factor = shapes.averaged(doses, likelihoods, scipy_priors(fit), **options)
    assert (fit.engine, fit.trusted) == ("torch-metropolis", True)
    assert fit.weights == pytest.approx(weights, abs=0.01)
    assert np.log(fit.bayes_factor) == pytest.approx(log_factor, abs=0.05)
    for dose, mean, sd in zip(doses[doses > 0], means, sds, strict=True):
        found = fit.figures[f"effect[{dose:g}]"]
        assert (found["mean"], found["sd"]) == pytest.approx((mean, sd), abs=0.04 * sd)


def test_an_umbrella_matches_integration_and_its_top_dose_is_not_overstated(umbrella):
    assert_integrates(umbrella, UMBRELLA.dose, [(shapes.normal(UMBRELLA.y.values, UMBRELLA.se.values), 0)], points=121)
    assert umbrella.weights["quadratic"] + umbrella.weights["beta"] > 0.99
    assert umbrella.figures["effect[150]"]["lower"] < 0.29 < umbrella.figures["effect[150]"]["upper"]
    assert 50 < umbrella.figures["best_dose"]["median"] < 100


def test_glycopyrronium_matches_integration():
    stated, table = ppl.example("glycopyrronium").model, ppl.example("glycopyrronium").table().astype(float)
    fit = ppl.fit(ppl.DoseResponse(dose=stated.dose, response=stated.response, se=stated.se), table, seed=1)
    assert_integrates(fit, table[stated.dose], [(shapes.normal(*table[[stated.response, stated.se]].values.T), 0)])


def test_migraine_matches_integration():
    stated, table = ppl.example("migraine").model, ppl.example("migraine").table().astype(float)
    fit = ppl.fit(ppl.DoseResponse(dose=stated.dose, events=stated.events, trials=stated.trials), table, seed=1)
    likelihood = shapes.binomial(*table[[stated.events, stated.trials]].values.T)
    assert_integrates(fit, table[stated.dose], [(likelihood, 0)], inverse=special.expit)


@pytest.mark.slow
def test_biom_matches_integration(public):
    table = public("biom")
    fit, arms = ppl.fit(ppl.DoseResponse(dose="dose", response="resp"), table, seed=1), table.groupby("dose")["resp"]
    sigmas, within = np.linspace(0.5, 1, 17), (arms.var() * 19).sum()
    log_weights = scipy_priors(fit)["sigma"].logpdf(sigmas) - 95 * np.log(sigmas) - within / (2 * sigmas**2)
    likelihoods = [shapes.normal(arms.mean().values, sigma / 20**0.5) for sigma in sigmas]
    assert_integrates(fit, arms.mean().index, [*zip(likelihoods, log_weights, strict=True)])


def test_nothing_changes_with_the_units(umbrella):
    """With the same seed, which leaves little Monte Carlo error."""
    other = UMBRELLA.assign(dose=UMBRELLA.dose * 1e-9, y=5e6 + 1e4 * UMBRELLA.y, se=1e4 * UMBRELLA.se)
    fit = ppl.fit(MODEL.replace(target_effect=7e3), other, seed=1)
    assert fit.weights == pytest.approx(umbrella.weights, abs=0.01)
    assert fit.bayes_factor == pytest.approx(umbrella.bayes_factor, rel=0.05)
    for name, unit in {"best_effect": 1e4, "best_dose": 1e-9, "target_dose": 1e-9, "ed90_best": 1e-9}.items():
        assert fit.figures[name]["median"] / unit == pytest.approx(umbrella.figures[name]["median"], rel=0.01)
    assert ppl.fit(MODEL, UMBRELLA.assign(y=-UMBRELLA.y), seed=1).weights == pytest.approx(umbrella.weights, abs=0.01)


def test_simulated_trials_follow_the_emax_curve_and_not_the_shape_of_that_name():
    trial = ppl.simulate_emax(emax=2, ed50=5, hill=3, sigma=0)
    np.testing.assert_allclose(trial.response, 2 * trial.dose**3 / (5**3 + trial.dose**3))


@pytest.mark.parametrize("backend", DECLARATIONS)
@pytest.mark.parametrize("shape", shapes.OWN)
def test_each_shape_has_scipys_density_alone_and_switched_to(shape, backend):
    whole = MODEL.bind(UMBRELLA)
    priors = scipy_priors(whole)
    for problem in [parts_of(whole)[shape], *([switched_to(whole, shape)] if backend == "pymc" else [])]:
        density, constrain = DECLARATIONS[backend](problem)
        for point in np.random.default_rng(1).normal(0, 1.2, (3, len(problem.outline.parameters))):
            v = dict(zip(problem.outline.parameters, constrain(point), strict=True))
            mean = v["e0"] + v["size"] * shapes.fraction(shape, UMBRELLA.dose, 150, v)
            true = stats.norm.logpdf(UMBRELLA.y, mean, 0.08).sum() + sum(priors[name].logpdf(v[name]) for name in v)
            assert density(point) == pytest.approx(true + log_jacobian(constrain, point), rel=1e-5, abs=1e-4)


@pytest.mark.parametrize("shape", shapes.OWN)
def test_the_doses_are_those_that_a_grid_finds(shape):
    vague = UMBRELLA.assign(se=3.0)
    model = MODEL.replace(shapes=[shape], target_effect=0.7, priors={"size": "normal(0, 2)"})
    model = model.replace(priors={"size": "normal(0, 2)", "bend": "normal(-1, 0.6)"}) if shape == "quadratic" else model
    draws = {
        name: values.ravel()[:300]
        for name, values in ppl.fit(model, vague, engine="laplace", seed=1, check=False).draws.items()
    }
    grid, own = np.linspace(0, 150, 4_001), {name: draws[name][:, None] for name in shapes.OWN[shape]}
    effects = draws["size"][:, None] * shapes.fraction(shape, grid, 150, own)
    best = effects[np.arange(300), np.abs(effects).argmax(1)]
    np.testing.assert_allclose(draws["best_effect"], best, rtol=1e-4)
    np.testing.assert_allclose(draws["ed90_best"], grid[(effects / best[:, None] >= 0.9).argmax(1)], atol=0.05)
    target = np.where((effects >= 0.7).any(1), grid[(effects >= 0.7).argmax(1)], np.inf)
    np.testing.assert_allclose(draws["target_dose"], target, atol=0.05)
    if shape in ("quadratic", "beta"):
        np.testing.assert_allclose(draws["best_dose"], grid[np.abs(effects).argmax(1)], atol=0.05)


def test_the_average_is_of_the_shapes_own_fits(umbrella):
    for name in ("ed90_best", "effect[50]"):
        mixed = sum(weight * umbrella.shapes[shape].draws[name].mean() for shape, weight in umbrella.weights.items())
        assert umbrella.figures[name]["mean"] == pytest.approx(mixed, abs=0.03 * umbrella.figures[name]["sd"])
    assert umbrella.draws["weight[beta]"].mean() == pytest.approx(umbrella.weights["beta"], abs=1e-4)
    assert ("ed50" in umbrella.draws, "ed50" in umbrella.shapes["emax"].draws) == (False, True)
    assert pickle.loads(pickle.dumps(umbrella)).weights == umbrella.weights  # noqa: S301


def test_the_best_dose_is_the_best_in_the_rules_direction():
    x = UMBRELLA.dose / 150
    table, model = UMBRELLA.assign(y=5 * x - 6.5 * x**2), MODEL.replace(shapes=["quadratic"])
    for better, best in (("higher", 150 * 5 / 13), ("lower", 150), (None, 150)):
        fit = ppl.fit(model, table, decision={"go": "P(effect[50] > 0.5) >= 0.9", "better": better}, seed=1)
        assert fit.figures["best_dose"]["median"] == pytest.approx(best, rel=0.03)
        assert fit.decisions["compound"].decision == "go"


def test_a_flat_response_has_no_evidence_and_no_go_on_potency():
    flat = UMBRELLA.assign(y=[0.02, -0.05, 0.04, 0.0, -0.03, 0.03])
    fit = ppl.fit(MODEL, flat, seed=1, decision={"go": "P(ed90_best < 200) >= 0.8", "better": "higher"})
    assert fit.bayes_factor < 1
    assert fit.decisions["compound"].decision == "undecided"
    assert "Strong evidence" not in str(fit)


def test_one_shapes_trouble_is_not_hidden_in_the_mixture(monkeypatch, untrusted_is_fine):
    start = torch_metropolis.start

    @wraps(start)
    def with_a_stuck_chain(job, random, **options):
        def draw(count):
            chains = start(job, random, **options)(count)
            values = chains.values.clone()
            if "bend" in job.problem.outline.parameters:
                values[:, :, ::4] = values[:, :, ::4, :1] + 0.02
            return type(chains)(values, chains.acceptance)

        return draw

    monkeypatch.setattr(torch_metropolis, "start", with_a_stuck_chain)
    fit = ppl.fit(MODEL, UMBRELLA, engine="torch-metropolis", draws=8_192, seed=1)
    assert fit.doubts == ["with the quadratic shape, a chain is stuck or not finite"]
    assert not ppl.fit_many(MODEL, [UMBRELLA], seed=1)["trusted"].any()


@pytest.mark.slow
def test_an_approximation_is_weighed_by_its_elbo_and_judged_as_a_whole(tmp_path):
    table, engines = ppl.example("glycopyrronium").table(), ["torch-vi", "torch-vi:mean-field"]
    stated = ppl.example("glycopyrronium").model
    model = ppl.DoseResponse(dose=stated.dose, response=stated.response, se=stated.se)
    comparison = ppl.compare(model, table, engines=engines, seed=1)
    exact, rough = comparison.leading, comparison.fits["torch-vi:mean-field"]
    elbos = [each.diagnostics["elbo"] for each in rough.shapes.values()]
    assert list(rough.weights.values()) == pytest.approx(special.softmax(elbos))
    lost = [
        exact.origin.record.shapes[name].log_evidence - elbo for name, elbo in zip(rough.weights, elbos, strict=True)
    ]
    divergence = sum(
        q * (np.log(q / exact.weights[name]) + kl) for (name, q), kl in zip(rough.weights.items(), lost, strict=True)
    )
    assert comparison.diagnostics("torch-vi:mean-field")["kl"] == pytest.approx(divergence)
    assert rough.origin.record.log_ratios.mean() == pytest.approx(rough.diagnostics["elbo"], abs=0.05)
    assert comparison.verdicts["torch-vi:mean-field"] == "differs"
    comparison.save(tmp_path)
    stored = json.loads((tmp_path / "results.json").read_text())
    assert stored["weights_change_the_answer"]["torch-vi"] == "No"
    assert {name: each["weight"] for name, each in stored["shapes"].items()} == exact.weights
    assert ppl.fit(**ppl.load(tmp_path / "analysis.toml").arguments()).weights == pytest.approx(exact.weights, abs=0.01)


def test_wrong_weights_are_said_to_change_the_answer(monkeypatch):
    weigh = Part.of

    def partial_to_lines(problem, draws, random):
        part = weigh(problem, draws, random)
        bonus = 100 * (hasattr(draws, "elbo") and problem.model.shapes == ("linear",))
        return Part(problem, draws, part.log_evidence + bonus, part.error)

    monkeypatch.setattr(Part, "of", partial_to_lines)
    model = MODEL.replace(shapes=["linear", "quadratic"])
    comparison = ppl.compare(model, UMBRELLA, engines=["laplace"], seed=1, decision="P(effect[50] > 0.5) >= 0.9")
    assert "have changed the answer? Yes" in str(comparison)
    assert comparison.gaps().query("quantity == 'weight[linear]'")["gap"].item() == pytest.approx(1, abs=1e-3)


def test_batches_give_what_single_fits_do(umbrella):
    rising = UMBRELLA.assign(y=np.sort(UMBRELLA.y))
    table = ppl.fit_many(MODEL, [UMBRELLA, rising], seed=1, ess=4_000).set_index(["dataset", "quantity"])
    assert table["trusted"].all()
    for at, alone in enumerate([umbrella, ppl.fit(MODEL, rising, seed=1)]):
        for name in ("effect[25]", "ed90_best", "weight[beta]", "weight[emax]"):
            assert table.loc[(at, name), "mean"] == pytest.approx(
                alone.figures[name]["mean"], abs=0.08 * alone.figures[name]["sd"] + 1e-3
            )


def test_a_design_has_a_truth_of_any_shape():
    model = ppl.DoseResponse(dose="dose", response="y", shapes=["emax", "quadratic"])
    truth = {"shape": ["emax", "quadratic"], "e0": 0, "size": 1, "ed50": 0.5, "bend": -1, "sigma": 0.3}
    study = ppl.design(
        model,
        truth=truth,
        n=80,
        doses=[0, 1, 2, 4],
        decision="P(effect[4] > 0.4) >= 0.9",
        trials=20,
        engines=["torch-metropolis"],
        ess=400,
        seed=1,
    )
    assert list(study.table.query("measure == 'go'")["value"]) == [1, 0]
    assert study.scenarios[1].means == pytest.approx({"dose 0": 0, "dose 1": 0.75, "dose 2": 1, "dose 4": 0})
    assert "shape = quadratic" in str(study)


@pytest.mark.slow
def test_the_average_is_calibrated_and_equal_weights_are_not(monkeypatch):
    model = MODEL.replace(priors={"size": "normal(0, 1)"})
    settings = {
        "engines": ["torch-metropolis"],
        "decision": "mean(effect[25]) > 0 and mean(weight[beta]) > 0",
        "seed": 1,
    }
    assert ppl.calibrate(model, UMBRELLA, trials=300, ess=400, **settings).verdicts == {
        "torch-metropolis": "calibrated"
    }
    monkeypatch.setattr(Part, "of", lambda problem, draws, _: Part(problem, draws, *[0 * draws.acceptance] * 2))
    assert (
        ppl.calibrate(model, UMBRELLA, trials=100, ess=400, **settings).verdicts["torch-metropolis"] == "not calibrated"
    )


@pytest.mark.slow
def test_every_engine_runs_on_it(untrusted_is_fine):
    engines = [name for name in ENGINES if ":" not in name]
    comparison = ppl.compare(MODEL.replace(shapes=["quadratic", "beta"]), UMBRELLA, engines=engines, seed=1)
    assert "failed" not in comparison.verdicts.values()
    assert (comparison.verdicts["pymc-nuts"], comparison.verdicts["torch-hmc"]) == ("agrees", "agrees")
    for name in ("torch-vi", "pyro-svi", "laplace"):
        assert comparison.fits[name].weights == pytest.approx(comparison.leading.weights, abs=0.05)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"shapes": ["emaxx"]}, "emax"),
        ({"shapes": []}, "at least one"),
        ({"priors": {"emax": 1}}, "size"),
        ({"priors": {"shape": 1}}, "no prior"),
    ],
)
def test_bad_keys_are_refused(keys, words):
    with pytest.raises(ppl.InputError, match=words):
        ppl.fit(MODEL.replace(**keys), UMBRELLA)
