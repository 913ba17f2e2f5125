"""Each slider setting of the dose-response tutorial over many trials, and its exercise."""

import numpy as np
import pandas as pd

import ppl_models as ppl
from comparisons.common import BLUE, RED, new_figure, read_flags, show

DEFAULTS = {"ed50": 5.0, "hill": 1.5, "n": 24, "sigma": 0.08, "prior_sd": 0.8}
# Each setting: what changes, the tutorial's claim, and that claim as a test of each trial.
SETTINGS = {
    "defaults": ({}, "median within 0.5 of the truth", lambda t, _: (t["median"] - 5).abs() <= 0.5),
    "n = 8": ({"n": 8}, "interval 1.5 times as wide", lambda t, usual: t["width"] > 1.5 * usual),
    "prior sd 1.5, ed50 12": (
        {"prior_sd": 1.5, "ed50": 12.0},
        "median nearer the truth than the prior",
        lambda t, _: t["median"] > np.sqrt(5 * 12),
    ),
    "prior sd 0.3, ed50 12": (
        {"prior_sd": 0.3, "ed50": 12.0},
        "median nearer the prior than the truth",
        lambda t, _: t["median"] < np.sqrt(5 * 12),
    ),
    "prior sd 1.5": ({"prior_sd": 1.5}, "interval covers the truth", lambda t, _: t["covered"]),
    "prior sd 0.3": ({"prior_sd": 0.3}, "interval narrower", lambda t, usual: t["width"] < usual),
    "noise 0.3": ({"sigma": 0.3}, "wider, and covers the truth", lambda t, usual: (t["width"] > usual) & t["covered"]),
    "hill 0.5": (
        {"hill": 0.5},
        "hill covered, ed50 twice as wide",
        lambda t, usual: t["hill covered"] & (t["width"] > 2 * usual),
    ),
}


def model_of(prior_sd: float, sigma: float) -> ppl.Emax:
    model = ppl.example("dose_response").model
    return model.replace(priors=model.priors | {"ed50": ppl.LogNormal(np.log(5), prior_sd), "sigma": sigma})


def repeat(count: int, prior_sd: float, **truth: float) -> pd.DataFrame:
    """ed50's summary in each of many simulated trials."""
    frames = [ppl.simulate_emax(**truth, seed=seed) for seed in range(count)]
    fits = ppl.fit_many(model_of(prior_sd, truth["sigma"]), frames, quantities=["ed50", "hill"], seed=1).set_index(
        "dataset"
    )
    true = fits["quantity"].map(truth)
    fits = fits.assign(covered=(fits["lower"] <= true) & (true <= fits["upper"]), width=fits["upper"] - fits["lower"])
    return fits[fits["quantity"] == "ed50"].assign(**{"hill covered": fits.loc[fits["quantity"] == "hill", "covered"]})


def main() -> None:
    settings = read_flags(__doc__)
    count = 20 if settings.small else 1_000
    trials = {name: repeat(count, **DEFAULTS | changes) for name, (changes, _, _) in SETTINGS.items()}
    usual, rows = trials["defaults"]["width"].median(), {}
    for name, (_, claim, holds) in SETTINGS.items():
        each = trials[name]
        rows[name] = {"claim": claim, "holds": holds(each, usual).mean(), "ed50 covered": each["covered"].mean()}
        rows[name] |= {
            "hill covered": each["hill covered"].mean(),
            "median": each["median"].median(),
            "width": each["width"].median(),
        }
    show(f"Over {count:,} trials of each setting", pd.DataFrame(rows).T.infer_objects(), 2)

    walk = ppl.fit(
        **ppl.example("dose_response").arguments() | {"seed": 1}, engine="torch-metropolis:random-walk", draws=8_000
    )
    print(
        f"\nThe tuned random walk accepts {walk.diagnostics['acceptance']:.2f} of its steps; the "
        "tutorial says about 0.3."
    )
    probability = ppl.probability_from_interval("ed50 < 6", median=4.2, lower=2.1, upper=8.5)
    print(f"The exercise: a median of 4.2 with interval (2.1, 8.5) gives P(ed50 < 6) = {probability:.2f}.")

    figure, grid = new_figure(4, 2)
    for axes, (name, each) in zip(grid, trials.items(), strict=True):
        first = each[:40].sort_values("median")
        axes.vlines(range(len(first)), first["lower"], first["upper"], np.where(first["covered"], BLUE, RED))
        axes.plot(range(len(first)), first["median"], "k.", markersize=3)
        axes.axhline((DEFAULTS | SETTINGS[name][0])["ed50"], color="k", linestyle="--", linewidth=0.8)
        axes.set(title=name, xticks=[], ylim=(0, 30), ylabel="ed50")
    settings.save(figure, "dose_response")


if __name__ == "__main__":
    main()
