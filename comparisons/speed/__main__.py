"""Measure each speed ratio side by side. It takes about an hour; name parts to run only those."""

import argparse
import warnings
from pathlib import Path

import pandas as pd

from comparisons.speed import features, further, many, processes, single
from comparisons.speed.cases import Case

PARTS = ("sampling", "further", "vi", "batches", "commands", "features", "large", "calibration")
TUTORIALS = ["go_no_go", "dose_response"]
REAL = ["wells", "biom", "ryegrass", "glycobrom", "migraine"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--public", type=Path, help="a folder with further tables, and analyses under cases/")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"], help="for the batches")
    parser.add_argument("--datasets", type=int, help="in a batch: 1,000 on the CPU and 100,000 on a GPU by default")
    parser.add_argument("--small", action="store_true", help="only check that it runs, without peers")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"unknown part: {unknown.pop()}")
    small, folder = given.small, given.public and given.public / "cases"
    warnings.simplefilter("ignore")
    tutorials = [Case.load(name, folder) for name in TUTORIALS]
    cases = tutorials + [Case.load(name, folder) for name in REAL if folder]
    count = given.datasets or (20 if small else 1_000 if given.device == "cpu" else 100_000)
    parts = {
        "sampling": lambda: [single.sampling(case, 20_000, not small) for case in cases[: 1 if small else None]],
        "vi": lambda: [single.variational(case, 20 if small else 2_000) for case in tutorials],
        "batches": lambda: [many.batches(case, count, given.device, not small) for case in tutorials],
        "further": lambda: [further.sampling(name, given.public, not small) for name in further.MODELS],
        "commands": lambda: processes.command_line(1 if small else 3, given.public),
        "features": lambda: features.features(40 if small else 1_000, not small),
        "large": lambda: processes.large_inputs(400 if small else 10_000),
        "calibration": lambda: processes.calibration([50] if small else [1_000, 100_000]),
    }
    for name in given.parts or PARTS:
        table = pd.DataFrame(parts[name]()).to_string(
            index=False, float_format=lambda x: f"{x:,.0f}" if x >= 100 else f"{x:.3g}"
        )
        print(f"\n{name}\n{table}", flush=True)


if __name__ == "__main__":
    main()
