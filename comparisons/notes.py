"""How often simulated dose-finding trials get a note: sound ones, and those with a planted misfit."""

import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import expit

import ppl_models as ppl
from comparisons.common import read_flags

FORMS = {
    "subjects": ppl.Emax(dose="dose", response="y"),
    "sd and n": ppl.Emax(dose="dose", response="y", sd="sd", n="n"),
    "se": ppl.Emax(dose="dose", response="y", se="se"),
    "events": ppl.Emax(dose="dose", events="y", trials="n"),
}
FAULTS = {
    "the sd grows threefold": ("subjects", "sd and n"),
    "a subject 7 sd out": ("subjects",),
    "two placebo arms 8 se apart": ("sd and n", "se"),
    "four centres an arm, with an sd of 0.8 logits": ("events",),
}


def simulate(random, form, fault):
    """Four or five arms of 20 to 80, whose top dose is from 0.5 to 20 times the ed50."""
    doses = np.array([[0, 10, 30, 100], [0, 5, 15, 50, 100]][random.integers(2)], float)
    n, ed50 = int(random.integers(20, 81)), np.exp(random.uniform(np.log(5), np.log(200)))
    curve = random.choice([0, 0.5, 0.5, 1]) * doses / (ed50 + doses) * (ed50 + 100) / 100
    if form == "events":
        centres = 4 if fault else 1
        logits = np.repeat(-1 + 2 * curve, centres) + random.normal(0, 0.8 * bool(fault), centres * len(doses))
        return pd.DataFrame({"dose": np.repeat(doses, centres), "y": random.binomial(n, expit(logits)), "n": n})
    sd = np.geomspace(1, 3 if fault == "the sd grows threefold" else 1, len(doses))
    if fault == "two placebo arms 8 se apart":
        doses, curve, sd = np.append(doses, 0), np.append(curve, 8 / n**0.5), np.append(sd, 1)
    y = random.normal(curve, sd, (n, len(doses)))
    y[0, random.integers(len(doses))] += 7 * (fault == "a subject 7 sd out")
    if form == "subjects":
        return pd.DataFrame({"dose": np.tile(doses, n), "y": y.ravel()})
    spread = y.std(0, ddof=1)
    return pd.DataFrame({"dose": doses, "y": y.mean(0), "sd": spread, "n": n, "se": spread / n**0.5})


def notes_of(form, fault, trials):
    """The kinds of note of each trial."""
    random, rule = np.random.default_rng(0), f"P(effect[100] > {0.1 if form == 'events' else 0.25}) >= 0.8"
    with warnings.catch_warnings(action="ignore", category=ppl.UntrustedFitWarning):
        rule = None if fault else rule  # which would have each misfit followed up
        fits = (ppl.fit(FORMS[form], simulate(random, form, fault), decision=rule, seed=at) for at in range(trials))
        return [{note.kind for note in fit.notes} for fit in fits]


if __name__ == "__main__":
    trials, rows = 5 if read_flags(__doc__).small else 100, {}
    for fault, forms in {None: FORMS, **FAULTS}.items():
        for form in forms:
            found = notes_of(form, fault, trials // 2 if fault else trials)
            counts = Counter(kind for kinds in found for kind in kinds)
            rows[fault or "sound", form] = {"trials": len(found), "any note": sum(map(bool, found)), **counts}
    print(pd.DataFrame(rows).T.fillna(0).astype(int).to_string())
