"""The bundled problems: their exact draws are their models' posteriors, and each is hard in the way that it says."""

import numpy as np
import pytest
import torch
from scipy import stats

import ppl_models as ppl
from ppl_models.preparing import prepare

PROBLEMS = ppl.hard_problems()
EXACT = [name for name, case in PROBLEMS.items() if case.reference]


def exact(name, count=40_000):
    return {key: values.reshape(count, -1) for key, values in PROBLEMS[name].reference(count, 1).items()}


def stein_scores(name, stretch=1.0):
    """Under the posterior, the gradient g of its log density has E[g] = 0 and E[x g] = -1. Departures in errors."""
    case, draws = PROBLEMS[name], exact(name, 20_000)
    target = prepare(case.model, case.data, None, None)[0].target("cpu")
    points = target.unconstrain(torch.tensor(np.hstack([*draws.values()]).T)[None])
    centre = points.mean(-1, keepdim=True)
    points = (centre + stretch * (points - centre)).requires_grad_()
    (gradient,) = torch.autograd.grad(target.log_density(points).sum(), points)
    terms = torch.cat([gradient, (points - centre) * gradient + 1], 1).detach()[0].numpy()
    return np.abs(terms.mean(1) / stats.sem(terms, axis=1))


@pytest.mark.parametrize("name", sorted({*EXACT} - {"funnel"}))  # whose gradients have no variance
def test_exact_draws_meet_steins_identities_for_the_model_and_stretched_ones_do_not(name):
    assert stein_scores(name).max() < 4.5 < stein_scores(name, 1.1).max()


def test_the_funnels_draws_are_those_of_weighting_its_prior():
    random, y = np.random.default_rng(0), PROBLEMS["funnel"].data["y"]
    tau = np.abs(random.normal(size=(1_000_000, 1)))
    prior = np.hstack([tau, tau * random.normal(size=(len(tau), len(y)))])
    weights, draws = stats.norm.pdf(y, prior[:, 1:]).prod(1), np.hstack([*exact("funnel").values()])
    for power in (1, 2):
        assert (draws**power).mean(0) == pytest.approx(np.average(prior**power, 0, weights), abs=0.025)


def test_each_is_hard_in_the_way_that_it_says():
    assert np.linalg.cond(np.corrcoef(exact("correlation")["beta"].T)) > 100
    assert np.ptp(np.log10(exact("scale")["beta"].std(0))) == pytest.approx(8, abs=0.1)
    assert stats.skew(np.log(exact("skew")["rate"])).max() < -0.4
    assert np.mean(exact("funnel")["tau"] < 0.1) > 0.05
    assert stats.kurtosis(exact("heavy-tails")["location"]).min() > 10
    root = exact("two-modes")["root"]
    assert 0.2 < np.mean(root < 0) < 0.4
    assert np.mean(np.abs(root) < 0.5) < 1e-3
    archive = PROBLEMS["separation"].data
    assert archive.groupby("success")["marker"].max()[0] < archive.groupby("success")["marker"].min()[1]
    assert exact("constraint")["share"].sum(1) == pytest.approx(1)
    assert exact("dimensions", 8)["beta"].shape[1] == 200


def test_they_are_the_same_every_time_and_can_be_chosen_by_name():
    assert np.array_equal(ppl.hard_problems(["skew"])["skew"].data["counts"], PROBLEMS["skew"].data["counts"])
    with pytest.raises(ppl.InputError, match="funnel"):
        ppl.hard_problems(["funel"])
