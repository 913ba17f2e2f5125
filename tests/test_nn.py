import copy

import numpy as np
import pytest
import torch

import ppl_models as ppl
from comparisons import separation
from comparisons.tutorial import recipe
from ppl_models.nn import BayesianLinear, predict, summary, train


def test_the_simulator_makes_the_bundled_archives():
    for name, n, seed in (("go_no_go", 250, 42), ("rare_disease", 15, 4)):
        np.testing.assert_allclose(
            ppl.simulate_logistic(n, seed=seed), ppl.example(name).table().astype(float), atol=1e-6
        )


def test_the_recipe_gives_the_published_figures():
    weights, draws = recipe(ppl.simulate_logistic(250, seed=42), 42)
    np.testing.assert_allclose(weights, [1.37, 0.50, -2.76], atol=0.005)
    np.testing.assert_allclose(summary(draws).iloc[0][["mean", "lower", "upper"]], [0.416, 0.224, 0.638], atol=0.0015)
    assert recipe(ppl.simulate_logistic(15, seed=4), 4)[1].mean() == pytest.approx(0.387, abs=5e-4)


@pytest.mark.parametrize(
    ("n", "norm", "exact", "sd"), [(15, 0.61, 0.565, 0.435), (30, 0.145, 0.08, 0.335), (60, 0.01, 0.01, 0.218)]
)
def test_the_separation_table(n, norm, exact, sd):
    *shares, spread = separation.classical(separation.archives(n)).values()
    assert shares == [norm, exact]
    # Where most archives have no estimate, the third digit only says where IRLS was stopped.
    assert spread == pytest.approx(sd, abs=0.005 if exact > 0.5 else 0.0005)


def trained(arguments):
    model, frame = arguments["model"], arguments["data"].astype(float)
    mean, sd = np.array([model.priors[name].centre_and_spread for name in model.predictors]).T
    layer = BayesianLinear(len(mean), 1, mean, sd, "bayesian", *model.priors["intercept"].centre_and_spread)
    x, y = (torch.tensor(frame[names].to_numpy()).float() for names in (list(model.predictors), model.outcome))
    assert train(layer, x, y).converged
    return (
        torch.cat([getattr(layer.bias, part), getattr(layer.weight, part)[0]]).detach().numpy()
        for part in ("mean", "sd")
    )


@pytest.mark.parametrize(
    "name", ["go_no_go", "rare_disease", "endometrial", pytest.param("wells", marks=pytest.mark.slow)]
)
def test_the_default_trainer_reaches_the_mean_field_optimum(case, expected, name):
    (mean, sd), optimum = trained(case(name)), expected[name]["mean-field"]
    np.testing.assert_allclose(sd, list(optimum["sd"].values()), rtol=0.05)
    assert (np.abs(mean - list(optimum["mean"].values())) < 0.05 * sd).all()


def test_the_kl_is_torchs():
    layer = BayesianLinear(3, 2, prior_mean=[1, 0, -2], prior_sd=[[0.5], [2]], bias="bayesian")
    normal, parts = torch.distributions.Normal, (layer.weight, layer.bias)
    true = sum(
        torch.distributions.kl_divergence(normal(p.mean, p.sd), normal(p.prior_mean, p.prior_sd)).sum() for p in parts
    )
    torch.testing.assert_close(layer.kl(), true)


@pytest.mark.parametrize("bias", ["point", "bayesian", None])
def test_it_is_an_ordinary_module(bias):
    torch.manual_seed(0)
    layer, x = BayesianLinear(3, 2, prior_sd=3, bias=bias), torch.randn(5, 3)
    assert (layer(x).shape, layer(x[0]).shape, layer(x, draws=7).shape) == ((5, 2), (2,), (7, 5, 2))
    fresh = BayesianLinear(3, 2, bias=bias)
    fresh.load_state_dict(copy.deepcopy(layer).state_dict())
    assert fresh.kl() == layer.kl()
    assert layer.to(torch.float64)(x.double()).dtype == layer.weight.prior_sd.dtype == torch.float64
    assert layer.to("meta").kl().device.type == "meta"


def test_predictive_draws_have_the_layers_mean_and_variance():
    torch.manual_seed(0)
    layer, x = BayesianLinear(3, 2, bias="bayesian"), torch.randn(4, 3)
    draws = predict(layer, x, 40_000, link=lambda logits: logits)
    torch.testing.assert_close(draws.mean(0), x @ layer.weight.mean.T + layer.bias.mean, atol=2e-3, rtol=0)
    torch.testing.assert_close(draws.var(0), x**2 @ (layer.weight.sd**2).T + layer.bias.sd**2, atol=0, rtol=0.05)
    assert summary(draws).shape == (8, 6)


def test_it_learns_on_top_of_an_encoder():
    torch.manual_seed(0)
    x = torch.randn(400, 2)
    y = (x[:, 0] * x[:, 1] > 0).float()
    model = torch.nn.Sequential(torch.nn.Linear(2, 6), torch.nn.Tanh(), BayesianLinear(6, prior_sd=5))
    train(model, x[:300], y[:300], weight_decay=0.3, draws=64)
    assert ((predict(model, x[300:]).mean(0)[:, 0] > 0.5) == y[300:]).float().mean() > 0.9


def test_outcomes_are_checked_and_never_broadcast():
    x, y = torch.randn(6, 2), torch.tensor([0.0, 1] * 3)
    for bad, cause in ((y + 1, "0 or 1"), (y[:5], "as many rows"), (y[:, None].expand(6, 6), "shape")):
        with pytest.raises(ppl.InputError, match=cause):
            train(BayesianLinear(2), x, bad)
