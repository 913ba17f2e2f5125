"""How often small archives separate, by the tutorial's rule and by an exact test."""

import numpy as np
import pandas as pd

import ppl_models as ppl
from comparisons.common import BLUE, INK, ORANGE, new_figure, read_flags, show
from comparisons.tutorial import P, maximum_likelihood, recipe

SIZES = (15, 30, 60, 125, 250)
LARGE_NORM = 15
PUBLISHED = {
    "norm above 15, published": [0.61, 0.145, 0.01, 0, 0],
    "sd of the ML estimate, published": [0.435, 0.335, 0.218, 0.159, 0.126],
    "layer's width, last archive, published": [0.888, 0.818, 0.691, 0.416, 0.348],
}


def archives(n: int, count: int = 200) -> list[pd.DataFrame]:
    return [ppl.simulate_logistic(n, seed=10_000 + 100 * n + repeat) for repeat in range(count)]


def classical(tables: list[pd.DataFrame]) -> dict[str, float]:
    weights, p = zip(*map(maximum_likelihood, tables), strict=True)
    model = ppl.example("go_no_go").model
    return {
        "norm above 15, here": np.mean(np.linalg.norm(weights, axis=1) > LARGE_NORM),
        "separated, exact test": np.mean([bool(ppl.baseline(model, table).separated) for table in tables]),
        "sd of the ML estimate, here": np.std(p),
    }


def bayesian(tables: list[pd.DataFrame]) -> dict[str, float]:
    analysis = ppl.example("go_no_go")
    fits = ppl.fit_many(analysis.model, tables, candidates=analysis.candidates, quantities=[P], seed=1)
    width = fits["upper"] - fits["lower"]
    return {
        "layer's width, last archive, here": np.ptp(
            np.quantile(recipe(tables[-1], 7, 1_500, 1_000)[1], [0.025, 0.975])
        ),
        "posterior's width, last archive": width.iloc[-1],
        "posterior's width, mean of all": width.mean(),
        "posterior's width, 10% point": width.quantile(0.1),
        "posterior's width, 90% point": width.quantile(0.9),
        "sd of the posterior mean": fits["mean"].std(),
    }


def main() -> None:
    settings = read_flags(__doc__)
    tables = {n: archives(n, 10 if settings.small else 200) for n in SIZES}
    table = pd.DataFrame({n: classical(each) | bayesian(each) for n, each in tables.items()})
    table = pd.concat([table, pd.DataFrame(PUBLISHED, SIZES).T]).sort_index()
    show("By the size of the archive", table)

    figure, (rates, widths) = new_figure(2)
    rates.plot(table.loc["norm above 15, here"], "o-", color=ORANGE, label="norm above 15")
    rates.plot(table.loc["separated, exact test"], "o-", color=BLUE, label="exact test")
    widths.fill_between(
        SIZES, *table.loc[["posterior's width, 10% point", "posterior's width, 90% point"]].to_numpy(), alpha=0.2
    )
    widths.plot(table.loc["posterior's width, mean of all"], "o-", color=BLUE, label="all archives: mean, 80%")
    widths.plot(table.loc["layer's width, last archive, published"], "x", color=INK, label="published: one archive")
    for axes, label in ((rates, "share separated"), (widths, "width of the 95% interval")):
        axes.set(xscale="log", xlabel="programmes", ylabel=label, ylim=0)
        axes.set_xticks(SIZES, map(str, SIZES))
        axes.minorticks_off()
        axes.legend(frameon=False, fontsize="small")
    settings.save(figure, "separation")


if __name__ == "__main__":
    main()
