"""A Bayesian layer on a deterministic encoder, beside the layer alone, on outcomes that no line can separate."""

import pandas as pd
import torch
from torch import nn

from comparisons.common import new_figure, read_flags, show
from ppl_models.nn import BayesianLinear, predict, summary, train


def simulate(rows: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Success needs the two features to have one sign."""
    x = torch.randn(rows, 2)
    probability = torch.sigmoid(4 * x[:, 0] * x[:, 1])
    return x, torch.bernoulli(probability), probability


def main() -> None:
    settings = read_flags(__doc__)
    torch.manual_seed(0)
    (x, y, _), (new_x, _, truth) = simulate(100 if settings.small else 500), simulate(1_000)
    models = {
        "the layer alone": BayesianLinear(2, prior_sd=3, bias="bayesian"),
        "on an encoder": nn.Sequential(nn.Linear(2, 6), nn.Tanh(), BayesianLinear(6, prior_sd=3, bias="bayesian")),
    }
    rows, (figure, grid) = {}, new_figure(2)
    for axes, (name, model) in zip(grid, models.items(), strict=True):
        train(model, x, y, draws=128, weight_decay=1.0)
        found = summary(predict(model, new_x))
        covered = (found["lower"] <= truth.numpy()) & (truth.numpy() <= found["upper"])
        rows[name] = {
            "mean error": (found["mean"] - truth.numpy()).abs().mean(),
            "truth in the interval": covered.mean(),
        }
        points = axes.scatter(*new_x.T, c=found["mean"], s=6, cmap="coolwarm", vmin=0, vmax=1)
        axes.set_title(name)
    figure.colorbar(points, label="mean P(success)")
    show("On 1,000 new rows", pd.DataFrame(rows).T)
    settings.save(figure, "encoder")


if __name__ == "__main__":
    main()
