"""For a truth of each shape, how well does the average of six shapes estimate the effects, and how well Emax alone?"""

import numpy as np
import pandas as pd

import ppl_models as ppl
from comparisons.common import BLUE, INK, RED, new_figure, read_flags, show

DOSES, ARM, SIZE = np.array([0, 12.5, 25, 50, 75, 100]), 50, 0.8  # the size is in sds between subjects
TRUTHS = {
    "linear": lambda x: x,
    "emax": lambda x: x / (0.15 + x),
    "sigmoid-emax": lambda x: x**4 / (0.4**4 + x**4),
    "exponential": lambda x: np.expm1(x / 0.3),
    "quadratic": lambda x: x - 0.85 * x**2,
    "beta": lambda x: x**0.8 * (1.2 - x) ** 1.8,
}
KEYS = {"dose": "dose", "response": "mean", "sd": "sd", "n": "n"}
MODELS = {"averaged": (ppl.DoseResponse(**KEYS), BLUE), "Emax alone": (ppl.Emax(**KEYS), RED)}
EFFECTS = [f"effect[{dose:g}]" for dose in DOSES[1:]]


def true_effects(shape: str) -> np.ndarray:
    return SIZE * TRUTHS[shape](DOSES / 100) / TRUTHS[shape](np.linspace(0, 1, 1_001)).max()


def study(shape: str, trials: int) -> dict[str, pd.DataFrame]:
    """Each model's estimates in the same trials, beside the truth."""
    random, truth = np.random.default_rng([*shape.encode()]), true_effects(shape)
    subjects = random.normal(truth[:, None], 1, (trials, len(DOSES), ARM))
    tables = [pd.DataFrame({"dose": DOSES, "mean": y.mean(1), "sd": y.std(1, ddof=1), "n": ARM}) for y in subjects]
    fits = {name: ppl.fit_many(model, tables, seed=1, quantities=EFFECTS) for name, (model, _) in MODELS.items()}
    return {name: table.assign(truth=np.tile(truth[1:], trials)) for name, table in fits.items()}


def measures(table: pd.DataFrame) -> dict[str, float]:
    covered = table["truth"].between(table["lower"], table["upper"])
    return {
        "coverage": covered.mean(),
        "worst coverage": covered.groupby(table["quantity"]).mean().min(),
        "error": np.sqrt(np.mean((table["median"] - table["truth"]) ** 2)),
        "width": np.mean(table["upper"] - table["lower"]),
        "untrusted": 1 - table["trusted"].mean(),
    }


def main() -> None:
    settings = read_flags(__doc__)
    shapes, trials = (["emax", "beta"], 20) if settings.small else (list(TRUTHS), 400)
    (figure, grid), rows = new_figure(3, 2), {}
    for shape, axes in zip(shapes, grid, strict=False):
        axes.plot(DOSES, true_effects(shape), "o--", color=INK, label="truth")
        for name, table in study(shape, trials).items():
            rows[shape, name], typical = measures(table), table.groupby("quantity", sort=False)["median"].mean()
            axes.plot(DOSES, [0, *typical], color=MODELS[name][1], label=name)
        axes.set(title=shape, xlabel="dose", ylabel="mean estimate of the effect")
    show(f"{trials} trials of each truth; errors and widths are in sds", pd.DataFrame.from_dict(rows, orient="index"))
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    settings.save(figure, "averaging")


if __name__ == "__main__":
    main()
