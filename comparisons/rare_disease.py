"""The go/no-go call from 15 programmes: published, ours and exact, and what other priors would say."""

from math import nan

import pandas as pd

import ppl_models as ppl
from comparisons.common import read_flags, show
from comparisons.tutorial import FEATURES, compare_calls

PUBLISHED = {"layer": [nan, nan, -2.20, 0.387, 0.067, 0.830, nan], "maximum likelihood": [nan, nan, nan, 1.000]}


def by_prior() -> pd.DataFrame:
    arguments = ppl.example("rare_disease").arguments() | {"seed": 1}
    choices = {
        "the tutorial's": arguments["model"].priors,
        "normal(0, 2.5) on everything": dict.fromkeys(["intercept", *FEATURES], ppl.Normal(0, 2.5)),
        "the defaults": {},
    }
    fits = {
        name: ppl.fit(**arguments | {"model": arguments["model"].replace(priors=priors)})
        for name, priors in choices.items()
    }
    calls = {name: fit.decisions["Compound 42"] for name, fit in fits.items()}
    return pd.DataFrame(
        [{"priors": name, "P(success)": call.value, "call": call.decision} for name, call in calls.items()]
    ).set_index("priors")


if __name__ == "__main__":
    compare_calls("rare_disease", 15, 4, PUBLISHED, read_flags(__doc__))
    show("The call under other priors", by_prior())
