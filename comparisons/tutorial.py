"""The go/no-go tutorial's recipe, and its call beside maximum likelihood and the engines."""

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

import ppl_models as ppl
from comparisons.common import BLUE, INK, ORANGE, RED, Settings, new_figure, show

FEATURES = ["efficacy", "mechanism", "toxicity"]
CANDIDATE, P = [1.8, 1.0, 1.2], "p[Compound 42]"
PRIORS = {"prior_mean": [1.0, 0.0, -2.0], "prior_sd": [0.5, 2.0, 0.5]}
COLUMNS = [*FEATURES, "P(success)", "lower", "upper", "P(p >= 0.5)"]


def recipe(
    archive: pd.DataFrame, seed: int, steps: int = 2_000, draws: int = 2_000
) -> tuple[list[float], torch.Tensor]:
    """The layer's weights and the candidate's predictive draws: Adam's last step, and a pass for each draw."""
    x, y = (torch.tensor(archive[names].to_numpy(), dtype=torch.float32) for names in (FEATURES, "success"))
    torch.manual_seed(seed)
    layer = ppl.nn.BayesianLinear(3, **PRIORS)
    ppl.nn.train(layer, x, y, optimiser="adam", steps=steps, rate=0.05)
    torch.manual_seed(seed + 1)
    with torch.no_grad():
        return layer.weight.mean[0].tolist(), torch.cat(
            [layer(torch.tensor(CANDIDATE)) for _ in range(draws)]
        ).sigmoid()


def maximum_likelihood(archive: pd.DataFrame) -> tuple[np.ndarray, float]:
    """The weights and the candidate's probability, wherever IRLS stops."""
    fit = ppl.irls(np.column_stack([np.ones(len(archive)), archive[FEATURES]]), archive["success"].to_numpy())
    return fit.coefficients[1:], expit(fit.coefficients @ [1, *CANDIDATE])


def exact(archive: pd.DataFrame, points: int = 36) -> list[float]:
    """The same row by numerical integration on a grid, with no engine."""
    x, y = np.column_stack([np.ones(len(archive)), archive[FEATURES]]), archive["success"].to_numpy()
    mean, precision = np.array([0, *PRIORS["prior_mean"]]), np.array([2.5, *PRIORS["prior_sd"]]) ** -2.0
    mode = mean.copy()
    for _ in range(30):
        p = expit(x @ mode)
        curvature = x.T @ (x * (p * (1 - p))[:, None]) + np.diag(precision)
        mode += np.linalg.solve(curvature, x.T @ (y - p) - precision * (mode - mean)) / 2
    standard = np.stack(np.meshgrid(*[np.linspace(-5.5, 5.5, points)] * 4), -1).reshape(-1, 4)
    grid = mode + standard[(standard**2).sum(1) < 36] @ np.linalg.cholesky(np.linalg.inv(curvature)).T
    log_likelihood = [-np.logaddexp(0, block @ x.T * (1 - 2 * y)).sum(1) for block in np.array_split(grid, 200)]
    log_weight = np.concatenate(log_likelihood) - (grid - mean) ** 2 @ precision / 2
    weight, p = np.exp(log_weight - log_weight.max()), expit(grid @ [1, *CANDIDATE])
    ends = np.quantile(p, [0.025, 0.975], weights=weight, method="inverted_cdf")
    return [*np.average(np.column_stack([grid[:, 1:], p]), 0, weight), *ends, np.average(p >= 0.5, weights=weight)]


def _row(weights, p) -> list[float]:
    summary = ppl.nn.summary(torch.as_tensor(p).ravel()).iloc[0]
    return [*weights, *summary[["mean", "lower", "upper", "at_least_threshold"]]]


def compare_calls(name: str, n: int, seed: int, published: dict[str, list[float]], settings: Settings) -> None:
    archive, analysis = ppl.simulate_logistic(n, seed=seed), ppl.example(name)
    weights, predictive = recipe(archive, seed)
    likeliest, p = maximum_likelihood(archive)
    separated = ppl.baseline(analysis.model, archive).separated
    rows = {
        "layer, published": published["layer"],
        "layer, the recipe here": _row(weights, predictive),
        "maximum likelihood, published": published["maximum likelihood"],
        "maximum likelihood, here": [*np.where(bool(separated), np.nan, likeliest), p],
        "exact": exact(archive, 16 if settings.small else 36),
    }
    engines = ["torch-metropolis", "torch-vi:mean-field"] if settings.small else None
    comparison = ppl.compare(analysis.model, archive, candidates=analysis.candidates, engines=engines, seed=1)
    rows |= {
        engine: _row([fit.draws[each].mean() for each in FEATURES], fit.draws[P])
        for engine, fit in comparison.fits.items()
    }
    table = pd.DataFrame({name: dict(zip(COLUMNS, row, strict=False)) for name, row in rows.items()}).T
    table["call"] = np.where(table["P(success)"] >= 0.5, "go", "no-go")
    show(f"Compound 42, from {n} programmes", table.assign(verdict=pd.Series(comparison.verdicts)))
    for note in comparison.notes:
        print(f"{note.kind}: {note.message}")

    by_seed = pd.Series({each: recipe(archive, each)[1].mean().item() for each in range(2 if settings.small else 10)})
    show("The recipe's P(success), by training seed", by_seed.to_frame("P(success)").T)

    figure, (left, right) = new_figure(2)
    curves = {"the recipe": (predictive, ORANGE), "posterior": (comparison.fits["torch-metropolis"].draws[P], INK)}
    for label, (draws, colour) in curves.items():
        left.hist(np.ravel(draws), 40, range=(0, 1), density=True, histtype="step", color=colour, label=label)
        row = table.loc["exact" if label == "posterior" else "layer, the recipe here"]
        height = -0.05 * left.get_ylim()[1] * (1 + (label == "posterior"))
        left.plot(
            row[["lower", "P(success)", "upper"]], [height] * 3, color=colour, marker="o", markevery=[1], markersize=4
        )
    left.axvline(0.5, color=RED, linestyle="--")
    left.set(xlabel="P(success), with mean and 95% interval", yticks=[])
    left.legend(frameon=False, fontsize="small")
    right.plot(by_seed, "o", color=ORANGE)
    right.axhline(table.loc["exact", "P(success)"], color=BLUE, label="exact")
    right.axhline(0.5, color=RED, linestyle="--", label="go above this")
    right.set(xlabel="training seed", ylabel="the recipe's P(success)")
    right.legend(frameon=False, fontsize="small")
    settings.save(figure, name)
    settings.save(ppl.plot_candidates(analysis.model, archive, analysis.candidates), f"{name}_features")
