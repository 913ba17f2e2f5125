"""When is mean-field VI good enough, when is full-rank, and how often does each flip the decision?"""

import pandas as pd

import ppl_models as ppl
from comparisons.common import BLUE, INK, RED, new_figure, read_flags, show

SIZES = [15, 30, 60, 125, 250, 1_000]
ENGINES = {"torch-metropolis": INK, "torch-vi": BLUE, "torch-vi:mean-field": RED}
# The truth is drawn from each example's priors, so a right engine's 95% intervals cover 95% at every size.
QUANTITIES = {"go_no_go": "p[Compound 42]", "dose_response": "ed50"}


def study(name: str, sizes: list[int], trials: int) -> pd.DataFrame:
    table = ppl.design(
        **ppl.example(name).arguments() | {"seed": 1}, n=sizes, trials=trials, engines=list(ENGINES)
    ).table
    measures = table.set_index(["measure", "of", "n", "engine"])["value"].sort_index()
    width = measures["width", QUANTITIES[name]]
    columns = {
        "coverage": measures["coverage", QUANTITIES[name]],
        "worst coverage": measures["coverage"].groupby(["n", "engine"]).min(),
        "width / exact": width / width.xs("torch-metropolis", level="engine"),
        "flips": measures["differs"].droplevel("of"),
        "clear flips": measures["clearly differs"].droplevel("of"),
        "untrusted": measures["untrusted", "fit"],
    }
    return pd.DataFrame(columns).swaplevel().sort_index()


def main() -> None:
    settings = read_flags(__doc__)
    sizes, trials = ([15, 60], 20) if settings.small else (SIZES, 1_000)
    figure, grid = new_figure(3, 2)
    for name, row in zip(QUANTITIES, grid.reshape(2, 3), strict=True):
        table = study(name, sizes, trials)
        show(f"{name}, {trials:,} trials a size; coverage and width are of {QUANTITIES[name]}", table)
        for axes, column in zip(row, ["worst coverage", "width / exact", "flips"], strict=True):
            for engine, colour in ENGINES.items():
                axes.plot(table.loc[engine, column], "o-", color=colour, label=engine, markersize=4)
            axes.set(xscale="log", xlabel="n", title=f"{name}: {column}")
            axes.set_xticks(sizes, map(str, sizes))
            axes.minorticks_off()
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    settings.save(figure, "approximations")


if __name__ == "__main__":
    main()
