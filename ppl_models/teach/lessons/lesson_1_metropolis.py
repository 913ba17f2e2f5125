import marimo

__generated_with = "0.26.1"
app = marimo.App()

with app.setup:
    import marimo as mo
    import numpy as np
    from matplotlib.figure import Figure

    import ppl_models as ppl


@app.cell(hide_code=True)
def _():
    mo.md("""
    # Metropolis by hand

    A posterior is known only up to a constant: prior × likelihood. Metropolis needs no more. From where it
    stands it proposes a random step, and takes it with probability min(1, density there / density here).

    We estimate one number, the ed50 of a dose-response curve whose other parameters are known. It is
    positive, so we walk on its log, and state the prior there: log ed50 is normal(log 5, 0.8).
    """)
    return


@app.cell
def _():
    trial = ppl.simulate_emax(hill=1, sigma=0.15, seed=1)
    dose, response = trial["dose"].to_numpy(), trial["response"].to_numpy()

    def log_posterior(log_ed50):
        curve = dose / (np.exp(log_ed50) + dose)
        return -0.5 * ((log_ed50 - np.log(5)) / 0.8) ** 2 - 0.5 * np.sum(((response - curve) / 0.15) ** 2)

    return log_posterior, trial


@app.cell
def _():
    def metropolis(log_density, step, steps=10_000):
        random, here, path = np.random.default_rng(1), 0.0, []
        for _ in range(steps):
            there = here + step * random.normal()
            if np.log(random.random()) < log_density(there) - log_density(here):
                here = there
            path.append(here)  # a refused step counts too: the chain stays, and that is a draw
        return np.array(path[3 * steps // 10 :])  # the start is forgotten only after a while

    return (metropolis,)


@app.cell(hide_code=True)
def _():
    mo.md("""
    With one parameter we can also get the exact answer on a grid, and hold the draws to it.
    """)
    return


@app.cell
def _(log_posterior, metropolis):
    draws = metropolis(log_posterior, step=0.5)
    grid = np.linspace(0.8, 2.4, 400)
    _height = np.exp([log_posterior(x) for x in grid])

    _figure = Figure((8, 2.6), layout="constrained")
    _trace, _density = _figure.subplots(1, 2)
    _trace.plot(draws[:500], linewidth=0.7)
    _trace.set(xlabel="step", ylabel="log ed50")
    _density.hist(draws, 40, density=True, alpha=0.5)
    _density.plot(grid, _height / np.trapezoid(_height, grid), "k")
    _density.set(xlabel="log ed50: draws and exact")
    _figure
    return (draws,)


@app.cell(hide_code=True)
def _():
    mo.md("""
    The package's sampler makes the same move in many chains at once, and mixes in jumps from a fitted
    proposal.
    """)
    return


@app.cell
def _(draws, trial):
    _priors = {"e0": 0, "emax": 1, "hill": 1, "sigma": 0.15, "ed50": "lognormal(log(5), 0.8)"}
    _fit = ppl.fit(ppl.Emax(dose="dose", response="response", priors=_priors), trial, seed=1)
    print(f"median ed50: {np.exp(np.median(draws)):.2f} by hand, {_fit.figures['ed50']['median']:.2f} by the package")
    return


@app.cell(hide_code=True)
def _():
    mo.md("""
    ## Exercises

    1. Try steps of 0.02, 0.5 and 10. Which is accepted most often, and which forgets its past soonest?
    2. A colleague walks on log ed50 but uses the lognormal density of ed50 itself as the prior. With no data,
       what median do they get in place of 5?

    ## Worked answers

    **1.** Tiny steps are nearly always accepted and huge ones nearly never, and either way each draw is much
    like the last. Acceptance is a means; what counts is a low correlation between draws.
    """)
    return


@app.cell
def _(log_posterior, metropolis):
    for _step in (0.02, 0.5, 10):
        _path = metropolis(log_posterior, _step)
        _accepted, _correlation = np.mean(np.diff(_path) != 0), np.corrcoef(_path[1:], _path[:-1])[0, 1]
        print(f"step {_step}: accepted {_accepted:.2f}, correlation {_correlation:.2f}")
    return


@app.cell(hide_code=True)
def _():
    mo.md("""
    **2.** The density of log ed50 is that of ed50 times the Jacobian, ed50. Without it the log density is
    short by log ed50, which moves a normal's mean down by its variance: the median becomes 5 exp(-0.64) =
    2.64.
    """)
    return


@app.cell
def _(metropolis):
    _wrong = metropolis(lambda x: -0.5 * ((x - np.log(5)) / 0.8) ** 2 - x, step=2, steps=50_000)
    print(f"median without the Jacobian: {np.exp(np.median(_wrong)):.2f}")
    return


if __name__ == "__main__":
    app.run()
