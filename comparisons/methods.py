"""Every engine on the bundled hard problems, and on more Emax curves: which is the cheapest that agrees, and where?"""

import pandas as pd

import ppl_models as ppl
from comparisons.common import read_flags, show
from ppl_models.engines import ENGINES

SEEDS, TIME_LIMIT = 3, 60


def emax_problems() -> dict[str, object]:
    """Beside `ridge`: two published trials, and a large one whose doses reach the plateau."""
    large = ppl.simulate_emax(n=2_400, seed=1)
    problems = {name: ppl.example(name) for name in ("glycopyrronium", "migraine")}
    return problems | {"large-trial": (ppl.Emax(dose="dose", response="response"), large)}


def main() -> None:
    settings = read_flags(__doc__)
    if settings.small:
        problems, engines, seeds = ppl.hard_problems(["correlation", "ridge"]), ["torch-metropolis", "laplace"], 1
    else:
        problems, engines, seeds = ppl.hard_problems() | emax_problems(), list(ENGINES), SEEDS
    out = settings.out / "methods"
    result = ppl.benchmark(problems, engines, seeds=seeds, seed=1, time_limit=TIME_LIMIT, out=out, progress=True)
    print(result)
    for measure in ("gap", "kl", "seconds"):
        medians = pd.pivot_table(result.table, measure, "engine", "problem", "median", sort=False)
        show(f"{measure}, as medians over the seeds", medians)
    show("Their own diagnostics", result.diagnostics, digits=2)


if __name__ == "__main__":
    main()
