import marimo

__generated_with = "0.26.1"
app = marimo.App()

with app.setup:
    import marimo as mo

    import ppl_models as ppl


@app.cell(hide_code=True)
def _():
    mo.md("""
    # Can I trust this approximation?

    There are three ways to ask, each dearer and surer than the last.

    **1. Ask the fit.** VI's draws are independent, so R-hat is 1 however bad they are. But we can weigh each
    draw by posterior / q: if q is the posterior, the weights are even.
    """)
    return


@app.cell
def _():
    analysis = ppl.example("dose_response").arguments() | {"seed": 1}
    engines = ["torch-vi", "torch-vi:mean-field"]
    for _engine in engines:
        _fit = ppl.fit(**analysis, engine=_engine, check=False)
        print(f"{_engine}: weight ESS {_fit.diagnostics['weight_ess']:.0%}, trusted {_fit.trusted}")
    return analysis, engines


@app.cell(hide_code=True)
def _():
    mo.md("""
    **2. Ask a sampler, on these data.** `compare` measures each gap against a tolerance, allowing for Monte
    Carlo error.
    """)
    return


@app.cell
def _(analysis, engines):
    comparison = ppl.compare(**analysis, engines=engines)
    comparison
    return (comparison,)


@app.cell(hide_code=True)
def _():
    mo.md("""
    **3. Ask over all the data that the design could give.** Draw a truth from the prior, simulate a trial and
    fit it. If the engine is right, its 95% intervals hold the truth in 95% of trials.
    """)
    return


@app.cell
def _(analysis):
    _study = ppl.calibrate(**analysis, trials=300)
    _study.table.query("quantity == 'ed50'")[["engine", "passed", "coverage_95", "error_95"]].round(3)
    return


@app.cell(hide_code=True)
def _():
    mo.md("""
    ## Exercises

    1. Both approximations differ from the posterior above, yet they give its decision. Is mean-field then
       safe for this rule?
    2. Can reweighting repair the interval of ed50?

    ## Worked answers

    **1.** Only when the answer is obvious. With a true ed50 near the rule's limit of 10, mean-field's false
    confidence often turns a no-go into a go.
    """)
    return


@app.cell
def _(analysis):
    _truth = {"e0": 0, "emax": 1, "hill": 1.5, "ed50": [4, 8]}
    _table = ppl.design(**analysis, truth=_truth, trials=200).table
    _table.query("measure == 'go'").pivot(index="engine", columns="true ed50", values="value")
    return


@app.cell(hide_code=True)
def _():
    mo.md("""
    **2.** Weights can only rearrange the draws that q made. Full-rank reaches into the tail, so it is mostly
    repaired; mean-field seldom goes there, and its large Pareto k says that the repair is not to be relied
    on.
    """)
    return


@app.cell
def _(comparison, engines):
    print("posterior: upper limit {upper:.1f}".format(**comparison.leading.figures["ed50"]))
    for _engine in engines:
        _fit = comparison.fits[_engine]
        _before, _after = _fit.figures["ed50"]["upper"], _fit.reweighted().loc["ed50", "upper"]
        print(f"{_engine}: {_before:.1f}, reweighted {_after:.1f}, Pareto k {_fit.diagnostics['pareto_k']:.2f}")
    return


if __name__ == "__main__":
    app.run()
