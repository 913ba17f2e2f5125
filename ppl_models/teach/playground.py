import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="ppl-models playground")

with app.setup:
    import base64
    from html import escape

    import marimo as mo

    import ppl_models as ppl
    from ppl_models.teach import dose_panel, engine_panel, risk_panel


@app.function
def show(view):
    source = "data:image/svg+xml;base64," + base64.b64encode(view.svg.encode()).decode()
    findings = [
        mo.Html(f"<div><small>{escape(name)}</small><br><b>{escape(value)}</b></div>")
        for name, value in view.readout.items()
    ]
    timing = mo.Html(f"<div><small>fitted in</small><br>{view.seconds * 1000:.0f} ms</div>")
    picture = mo.Html(f'<img src="{source}" width="100%" alt="the figure">')
    return mo.vstack([mo.hstack([*findings, timing], wrap=True), picture])


@app.function
def slider(label, start, stop, step, value):
    return mo.ui.slider(start, stop, step, value, label=label, show_value=True)


@app.function
def rows(controls):
    return mo.hstack(list(controls.values()), wrap=True, justify="start", gap=1)


@app.cell
def _():
    preset = mo.ui.dropdown(dose_panel.PRESETS, "defaults", label="Preset")
    mo.md(f"""
    # ppl-models playground

    ## Dose-response

    A trial is simulated from the truth that you set, and then fitted. {preset}
    """)
    return (preset,)


@app.cell
def _(preset):
    _start = preset.value or dose_panel.Trial()
    _controls = {
        "ed50": slider("true ed50", 1, 20, 0.5, _start.ed50),
        "hill": slider("true hill", 0.5, 4, 0.1, _start.hill),
        "n": slider("subjects", 8, 160, 8, _start.n),
        "noise": slider("noise sd", 0.02, 0.5, 0.02, _start.noise),
        "emax_sd": slider("prior sd of emax", 0.1, 2, 0.1, _start.emax_sd),
        "ed50_sd": slider("prior log sd of ed50", 0.1, 2, 0.1, _start.ed50_sd),
        "below": slider("x in P(ed50 < x)", 1, 20, 0.5, _start.below),
        "seed": slider("trial number", 1, 50, 1, _start.seed),
    }
    trial = mo.ui.dictionary(_controls)
    rows(trial)
    return (trial,)


@app.cell
def _(trial):
    show(dose_panel.view(dose_panel.Trial(**trial.value)))
    return


@app.cell
def _():
    repeat = mo.ui.run_button(label=f"Repeat the trial {dose_panel.REPEATS} times")
    repeat
    return (repeat,)


@app.cell
def _(repeat, trial):
    show(dose_panel.coverage(dose_panel.Trial(**trial.value))) if repeat.value else None
    return


@app.cell
def _():
    _probability = ppl.probability_from_interval("ed50 < 6", median=4.2, lower=2.1, upper=8.5)
    _answer = mo.md(f"""
    The median and the interval do not answer the question; P(ed50 < 6 | data) does. A lognormal with these
    quantiles gives **{_probability:.2f}**. The team goes on if that is above a level agreed beforehand, and only
    if the compound also helps: a low ed50 says nothing of the effect's direction.
    """)
    _question = mo.md("""
    **Exercise.** A developer reports a median ed50 of 4.2, with a 95% interval from 2.1 to 8.5. The programme
    needs ed50 below 6. What should the team compute, and what is its value?
    """)
    mo.vstack([_question, mo.accordion({"Answer": _answer})])
    return


@app.cell
def _():
    _sizes = [8, 10, 12, 15, 20, 30, 60, 125, 250, 500]
    _controls = {
        "n": mo.ui.slider(steps=_sizes, value=250, label="archive size", show_value=True),
        "efficacy": slider("candidate's efficacy", -3, 3, 0.1, 1.8),
        "toxicity": slider("candidate's toxicity", -3, 3, 0.1, 1.2),
        "mechanism": mo.ui.switch(True, label="novel mechanism"),
        "efficacy_mean": slider("prior mean, efficacy", -3, 3, 0.5, 1),
        "toxicity_mean": slider("prior mean, toxicity", -3, 3, 0.5, -2),
        "prior_sd": slider("their prior sd", 0.1, 5, 0.1, 0.5),
        "threshold": slider("threshold", 0.05, 0.95, 0.05, 0.5),
        "seed": slider("archive number", 1, 50, 1, 1),
    }
    call = mo.ui.dictionary(_controls)
    _intro = mo.md("""
    ## Go or no-go

    Shrink the archive until it separates: maximum likelihood then has no answer, and the priors give one.
    """)
    mo.vstack([_intro, rows(call)])
    return (call,)


@app.cell
def _(call):
    show(risk_panel.view(risk_panel.Call(**call.value)))
    return


@app.cell
def _():
    _sizes = [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6]
    step = mo.ui.slider(steps=_sizes, value=0.2, label="step size", show_value=True)
    mo.md(f"""
    ## Inside the engines

    Short steps of a random walk are accepted and go nowhere; long ones are refused. {step}
    """)
    return (step,)


@app.cell
def _(step):
    show(engine_panel.walk(step.value))
    return


@app.cell
def _():
    _intro = mo.md(
        "Variational inference picks the best Gaussian. A mean-field one cannot tilt, so it shrinks "
        "to fit inside the ridge."
    )
    mo.vstack([_intro, show(engine_panel.approximations())])
    return


if __name__ == "__main__":
    app.run()
