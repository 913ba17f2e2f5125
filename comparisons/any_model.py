"""Time default `compare` on published posteriors in each library alone, and a calibration of a small model."""

import argparse
import json
import time
from pathlib import Path

import ppl_models as ppl
from tests import posteriors, posteriors_pymc, processes, regressions


def compared(model: ppl.Custom, data: object, reference: dict) -> str:
    began = time.perf_counter()
    comparison = ppl.compare(model, data, seed=1)
    seconds, figures = time.perf_counter() - began, comparison.leading.figures
    gaps = [abs(figures[name]["mean"] - true["mean"]) / true["sd"] for name, true in reference.items()]
    second = [name for name, fit in comparison.fits.items() if fit.is_witness and comparison.verdicts[name] == "agrees"]
    published = f"; means within {max(gaps):.3f} sd" if gaps else ""
    return f"{seconds:5.1f} s  {comparison.reference} and {', '.join(second)}{published}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posteriors", type=Path, help="A folder with a JSON file of `data` and `reference` for each.")
    folder = parser.parse_args().posteriors
    for in_pyro in posteriors.MODELS if folder else ():
        published = json.loads((folder / f"{in_pyro.__name__}.json").read_text())
        data, reference, name = published["data"], published["reference"], in_pyro.__name__
        print(f"{name:26} Pyro {compared(ppl.Custom(in_pyro), posteriors.as_tensors(data), reference)}")
        in_pymc = ppl.Custom(pymc=getattr(posteriors_pymc, name))
        print(f"{name:26} PyMC {compared(in_pymc, posteriors_pymc.as_arrays(data), reference)}", flush=True)
    for library, model in {
        "Pyro": ppl.Custom(processes.in_pyro),
        "PyMC": ppl.Custom(pymc=processes.in_pymc),
    }.items():
        print(f"{'latent Gaussian process':26} {library} {compared(model, processes.DATA, {})}", flush=True)
    for library, model in {
        "Pyro": ppl.Custom(regressions.in_pyro),
        "PyMC": ppl.Custom(pymc=regressions.in_pymc),
    }.items():
        began, engines = time.perf_counter(), ["torch-metropolis", "torch-hmc", "torch-vi", "torch-vi:mean-field"]
        study = ppl.calibrate(model, regressions.DATA, engines=engines, trials=500, seed=1)
        print(f"500 trials in {library}: {time.perf_counter() - began:.1f} s  {study.verdicts}")


if __name__ == "__main__":
    main()
