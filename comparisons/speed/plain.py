"""Further models as a PyMC user would write them, with this package's default priors.

As a script, it samples one of them once: `python -m comparisons.speed.plain NAME TABLE.csv`.
"""

import sys

import numpy as np
import pandas as pd
import pymc as pm


def _fraction(dose, ed50, hill):
    return (dose > 0) * pm.math.sigmoid(hill * (np.log(np.where(dose > 0, dose, 1)) - pm.math.log(ed50)))


def _shape(dose):
    middle = np.log(dose[dose > 0].min() * dose.max()) / 2
    return pm.LogNormal("ed50", middle, 1.5), pm.LogNormal("hill", 0, 0.7)


def go_no_go(frame):
    intercept, slopes = pm.Normal("intercept", 0, 2.5), pm.Normal("slopes", [1, 0, -2], [0.5, 2, 0.5])
    logits = intercept + frame[["efficacy", "mechanism", "toxicity"]].to_numpy() @ slopes
    pm.Bernoulli("success", logit_p=logits, observed=frame["success"].to_numpy())


def grouped(frame, centred=("e0", "emax")):
    dose, y = frame["conc"].to_numpy(), frame["density"].to_numpy()
    group, labels = pd.factorize(frame["Run"])
    scale, (ed50, hill) = y.std(), _shape(dose)

    def by_group(name, mean, width):
        sd = pm.HalfNormal(f"{name}_sd", width)
        if name in centred:
            return pm.Normal(f"{name}_of", mean, sd, shape=len(labels))[group]
        return (mean + sd * pm.Normal(f"{name}_z", shape=len(labels)))[group]

    e0 = by_group("e0", pm.Normal("e0", y.mean(), 2.5 * scale), scale)
    emax = by_group("emax", pm.Normal("emax", 0, 5 * scale), scale)
    potency = pm.math.exp(by_group("ed50", pm.math.log(ed50), 0.7))
    pm.Normal("y", e0 + emax * _fraction(dose, potency, hill), pm.HalfNormal("sigma", scale), observed=y)


def covariates(frame):
    dose = frame["dose"].to_numpy()
    x = pd.get_dummies(frame[["baseline", "region"]], drop_first=True).to_numpy(float)
    logits = pm.Normal("e0", 0, 2.5) + pm.Normal("emax", 0, 2.5) * _fraction(dose, *_shape(dose))
    logits += (x - x.mean(0)) @ pm.Normal("slopes", 0, 2.5 / x.std(0))
    pm.Bernoulli("y", logit_p=logits, observed=frame["responder"].to_numpy())


def counts(frame):
    dose, y = frame["dose"].to_numpy(), frame["count"].to_numpy()
    log_rate = pm.Normal("e0", np.log(y.mean()), 2.5) + pm.Normal("emax", 0, 2.5) * _fraction(dose, *_shape(dose))
    pm.NegativeBinomial("y", mu=pm.math.exp(log_rate), alpha=1 / pm.HalfNormal("dispersion", 1), observed=y)


def predictors(frame):
    x = frame.drop(columns="y").to_numpy()
    logits = pm.Normal("intercept", 0, 2.5) + (x - x.mean(0)) @ pm.Normal("slopes", 0, 2.5 / x.std(0))
    pm.Bernoulli("y", logit_p=logits, observed=frame["y"].to_numpy())


MODELS = {model.__name__: model for model in (go_no_go, grouped, covariates, counts, predictors)}

if __name__ == "__main__":
    with pm.Model():
        MODELS[sys.argv[1]](pd.read_csv(sys.argv[2]))
        pm.sample(nuts_sampler="nutpie", progressbar=False)
