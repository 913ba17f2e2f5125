import marimo

__generated_with = "0.26.1"
app = marimo.App()

with app.setup:
    import marimo as mo
    import pymc as pm
    import pyro
    import pyro.distributions as dist
    import torch

    import ppl_models as ppl


@app.cell(hide_code=True)
def _():
    mo.md("""
    # One model in three backends

    A model is a log density, and a probabilistic language is a way of writing one. Ours is a logistic
    regression of success on toxicity, with normal(0, 2.5) priors. In plain **torch** we add up its terms
    ourselves.
    """)
    return


@app.cell
def _():
    archive = ppl.simulate_logistic(250, seed=1)
    x, y = (torch.tensor(archive[name].to_numpy(float)) for name in ("toxicity", "success"))

    def in_torch(intercept, slope):
        prior = torch.distributions.Normal(0, 2.5)
        outcome = torch.distributions.Bernoulli(logits=intercept + slope * x)
        return prior.log_prob(intercept) + prior.log_prob(slope) + outcome.log_prob(y).sum()

    return in_torch, x, y


@app.cell(hide_code=True)
def _():
    mo.md("""
    In **Pyro** a model is a function that is run, and each `sample` statement adds a term. In **PyMC** the
    same statements build a graph, which is compiled later.
    """)
    return


@app.cell
def _(x, y):
    def in_pyro(slope_sd=2.5):
        intercept = pyro.sample("intercept", dist.Normal(0, 2.5))
        slope = pyro.sample("slope", dist.Normal(0, slope_sd))
        with pyro.plate("rows", len(y)):
            pyro.sample("success", dist.Bernoulli(logits=intercept + slope * x), obs=y)

    with pm.Model() as in_pymc:
        _intercept, _slope = pm.Normal("intercept", 0, 2.5), pm.Normal("slope", 0, 2.5)
        pm.Bernoulli("success", logit_p=_intercept + _slope * x.numpy(), observed=y.numpy())
    return in_pymc, in_pyro


@app.cell(hide_code=True)
def _():
    mo.md("""
    At any point, all three give one number.
    """)
    return


@app.cell
def _(in_pymc, in_pyro, in_torch):
    _point = {"intercept": torch.tensor(0.3), "slope": torch.tensor(-2.0)}
    print(f"torch {in_torch(**_point):.4f}")
    print(f"Pyro  {pyro.poutine.trace(pyro.condition(in_pyro, _point)).get_trace().log_prob_sum():.4f}")
    _logp = in_pymc.compile_logp(mode="FAST_COMPILE")
    print(f"PyMC  {_logp({name: value.item() for name, value in _point.items()}):.4f}")
    return


@app.cell(hide_code=True)
def _():
    mo.md("""
    So different engines on different declarations should give one posterior. When they do, a slip in any one
    of them is unlikely. Compiling the PyMC model takes some seconds.
    """)
    return


@app.cell
def _(in_pymc, in_pyro):
    _engines = ["torch-metropolis", "pymc-nuts", "pyro-svi"]
    for _engine, _verdict in ppl.compare(
        ppl.Custom(pyro=in_pyro, pymc=in_pymc), engines=_engines, seed=1
    ).verdicts.items():
        print(f"{_engine}: {_verdict}")
    return


@app.cell(hide_code=True)
def _():
    mo.md("""
    ## Exercises

    1. Pass the slope's variance, 6.25, as its sd in Pyro alone. Would the posterior give the slip away? Does
       `compare`?
    2. The torch function drops nothing, but a sampler would not mind if it dropped every constant. What
       would?

    ## Worked answers

    **1.** The slope moves by only a part of its sd, which is easy to miss by eye. The densities differ at
    once, though, and `compare` checks those before it samples.
    """)
    return


@app.cell
def _(in_pymc, in_pyro):
    for _sd in (2.5, 6.25):
        _slope = ppl.fit(ppl.Custom(pyro=in_pyro), _sd, seed=1).figures["slope"]
        print(f"sd {_sd}: slope {_slope['mean']:.2f} ± {_slope['sd']:.2f}")
    try:
        ppl.compare(ppl.Custom(pyro=lambda: in_pyro(6.25), pymc=in_pymc))
    except ppl.InputError as _error:
        print(_error)
    return


@app.cell(hide_code=True)
def _():
    mo.md("""
    **2.** Metropolis uses differences of the log density and NUTS its gradient, so constants cancel. The ELBO
    and the log evidence both shift by the constant. Their difference, the KL, survives only if both use the
    same declaration.
    """)
    return


if __name__ == "__main__":
    app.run()
