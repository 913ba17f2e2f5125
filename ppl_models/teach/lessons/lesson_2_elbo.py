import marimo

__generated_with = "0.26.1"
app = marimo.App()

with app.setup:
    import marimo as mo
    import torch
    from torch.distributions import MultivariateNormal, Normal

    import ppl_models as ppl


@app.cell(hide_code=True)
def _():
    mo.md("""
    # Variational inference and the ELBO

    VI turns integration into optimisation. It looks for the distribution q, in some simple family, with the
    highest

    ELBO = mean under q of [log prior + log likelihood - log q].

    The ELBO is the log evidence less KL(q || posterior), so to raise it is to move q towards the posterior.
    Our posterior is a normal with sds of 1 and a correlation of 0.8, and its log evidence is 0.
    """)
    return


@app.cell
def _():
    def correlated(correlation):
        return MultivariateNormal(torch.zeros(2), torch.tensor([[1, correlation], [correlation, 1]]))

    return (correlated,)


@app.cell(hide_code=True)
def _():
    mo.md("""
    To differentiate an average over q, write each draw as mean + sd × noise: the *reparameterisation*. If the
    noise is drawn once and kept, the ELBO is an ordinary smooth function, and L-BFGS finds its top in a few
    steps.
    """)
    return


@app.cell
def _():
    def mean_field(posterior):
        noise = torch.randn(20_000, 2, generator=torch.Generator().manual_seed(1))
        mean, log_sd = torch.ones(2, requires_grad=True), torch.zeros(2, requires_grad=True)
        optimiser = torch.optim.LBFGS([mean, log_sd], line_search_fn="strong_wolfe")

        def negative_elbo():
            optimiser.zero_grad()
            q = Normal(mean, log_sd.exp())
            loss = -posterior.log_prob(q.mean + q.stddev * noise).mean() - q.entropy().sum()
            loss.backward()
            return loss

        optimiser.step(negative_elbo)
        return {"sd": round(log_sd.exp().mean().item(), 2), "ELBO": round(-negative_elbo().item(), 2)}

    return (mean_field,)


@app.cell
def _(correlated, mean_field):
    print(mean_field(correlated(0.8)))
    return


@app.cell(hide_code=True)
def _():
    mo.md("""
    The true sds are 1, and the best mean-field fit says 0.6. This is no failure to converge: it is the
    optimum. The same happens on the go/no-go archive, where full-rank VI, which may tilt, is almost exact.
    """)
    return


@app.cell
def _():
    _analysis = ppl.example("go_no_go").arguments() | {"seed": 1}
    comparison = ppl.compare(**_analysis, engines=["torch-vi", "torch-vi:mean-field"])
    for _name in ("torch-vi", "torch-vi:mean-field"):
        print(f"{_name}: {comparison.verdicts[_name]}, KL {comparison.diagnostics(_name)['kl']:.3f} nats")
    return (comparison,)


@app.cell(hide_code=True)
def _():
    mo.md("""
    ## Exercises

    1. Find the best mean-field sd, and its KL, for any correlation r. Check them at r = 0.95.
    2. Mean-field understates every weight's sd. Must its interval for the candidate be too narrow as well?

    ## Worked answers

    **1.** Setting the ELBO's derivative to zero makes q's precision the diagonal of the posterior's, 1 / (1 -
    r²). So the sd is √(1 - r²), the sd of one parameter *given* the other, and the KL is -log(1 - r²) / 2.
    """)
    return


@app.cell
def _(correlated, mean_field):
    _sd = torch.tensor(1 - 0.95**2).sqrt()
    print(mean_field(correlated(0.95)), f"against sd {_sd:.2f} and ELBO {_sd.log():.2f}")
    return


@app.cell(hide_code=True)
def _():
    mo.md("""
    **2.** No. The candidate's logit is a sum of weights whose errors partly cancel, since they are negatively
    correlated. Mean-field drops the correlations, and here its interval is too *wide*.
    """)
    return


@app.cell
def _(comparison):
    for _name, _fit in comparison.fits.items():
        print("{}: {lower:.2f} to {upper:.2f}".format(_name, **_fit.figures["p[Compound 42]"]))
    return


if __name__ == "__main__":
    app.run()
