"""A robust meta-analytic-predictive prior for placebo (Schmidli et al. 2014), from the placebo arms of earlier trials.

The trials' true values are normal around a common mean, on the logit scale for events. The prior is what that predicts
for a new trial, found on a grid, summed up as a small mixture, and given a vague part in case the new trial differs.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, signal, special, stats

from ppl_models.core import INTERVAL, NUMPY, InputError, Normal, Prior, number
from ppl_models.core.shared_priors import Beta, Mixture, OnLink
from ppl_models.data.columns import Columns, as_frame
from ppl_models.data.subjects import refuse_totals

MOST_TRIALS = 1_000
MEAN_LOGIT = Normal(0, 2)
TYPICAL_SIZE = 100  # subjects, that stand in for a trial's if only its standard error is known
REACH, MOST_POINTS, SPREADS = 10, 2**16, 80  # of the grid beyond the trials, in one subject's sds; and of its two axes
COMPONENTS, QUANTILES = 3, 2_000


@dataclass(frozen=True, repr=False)
class HistoricalPrior(Prior):
    """A prior for `e0` or `placebo_rate`. As text it can go into an analysis file.

    `ess` is how many subjects it is worth, and `heterogeneity` is the posterior median of the sd between trials.
    """

    family = "historical"
    prior: Prior
    ess: float
    heterogeneity: float

    def __post_init__(self) -> None:
        pass

    @property
    def plain(self) -> Prior:
        return self.prior

    def distribution(self) -> stats.rv_frozen:
        """Of the placebo mean, or of the placebo rate."""
        return (self.prior.rate if isinstance(self.prior, OnLink) else self.prior).distribution()

    def as_setting(self) -> str:
        """The lines for an analysis file, with what the prior says as comments."""
        name = "placebo_rate" if isinstance(self.prior, OnLink) else "e0"
        median, lower, upper = self.distribution().ppf(np.array([0.5, *INTERVAL]))
        median, lower, upper = (number(each, (upper - lower) / 4) for each in (median, lower, upper))
        worth = "Its worth in subjects needs `n`" if math.isnan(self.ess) else f"It is worth {self.ess:.0f} subjects"
        summary = f"# The median of {name} is {median}, and its 95% range is {lower} to {upper}. {worth}."
        return f'{summary}\n[model.priors]\n{name} = "{self.prior.rate if isinstance(self.prior, OnLink) else self}"'

    def __format__(self, spec: str) -> str:
        return format(self.prior, spec)


@dataclass(frozen=True)
class Trials:
    """On the scale on which their true values are normal."""

    estimates: np.ndarray
    errors: np.ndarray
    sd: float  # of one subject
    counts: tuple[np.ndarray, np.ndarray] | None = None  # events and trials

    def grid(self) -> np.ndarray:
        margin = REACH * self.sd + np.ptp(self.estimates)
        low, high = self.estimates.min() - margin, self.estimates.max() + margin
        return np.linspace(low, high, int(np.clip(8 * (high - low) / self.errors.min(), 2_000, MOST_POINTS)))

    def likelihoods(self, grid: np.ndarray) -> np.ndarray:
        """As (trial, point), each with a largest value of 1."""
        if self.counts is None:
            logs = -(((grid - self.estimates[:, None]) / self.errors[:, None]) ** 2) / 2
        else:
            events, trials = (each[:, None] for each in self.counts)
            logs = events * grid + trials * special.log_expit(-grid)
        return np.exp(logs - logs.max(1, keepdims=True))


def historical_prior(
    table: object,
    *,
    response: str | None = None,
    se: str | None = None,
    sd: str | None = None,
    n: str | None = None,
    events: str | None = None,
    trials: str | None = None,
    robust: float = 0.2,
    heterogeneity: float | None = None,
    drop_incomplete: bool = False,
) -> HistoricalPrior:
    """A prior for placebo, from a table with a row for each earlier trial's placebo arm.

    Name `events` and `trials`; or `response` with `sd` and `n`, or with `se` and if possible `n`. `robust` is the
    weight of a part that is worth about one subject. `heterogeneity` is the scale of a half-normal prior on the sd
    between trials: by default 1 for logits, and else half the sd between subjects.
    """
    if not (isinstance(robust, int | float) and 0 <= robust < 1):
        raise InputError(f"`robust` is a weight from 0 to below 1, not {robust!r}.")
    if not (heterogeneity is None or (isinstance(heterogeneity, int | float) and 0 < heterogeneity < math.inf)):
        raise InputError(f"`heterogeneity` must be a positive number, not {heterogeneity!r}.")
    given = {"response": response, "se": se, "sd": sd, "n": n, "events": events, "trials": trials}
    earlier = _read(table, {key: column for key, column in given.items() if column is not None}, drop_incomplete)
    grid = earlier.grid()
    mass, between = _predictive(earlier, grid, heterogeneity or earlier.sd / 2)
    prior = _robust(_mixture(earlier, grid, mass), robust, earlier)
    ess = _effective_size(prior, grid, earlier) if n or trials else math.nan
    return HistoricalPrior(prior, ess, between)


def _read(data: object, named: dict[str, str], drop_incomplete: bool) -> Trials:
    forms = {"events", "trials"}, {"response", "sd", "n"}, {"response", "se"}, {"response", "se", "n"}
    if set(named) not in forms:
        raise InputError(
            "Earlier trials need `events` and `trials`; or `response` with `sd` and `n`; or `response` with `se`, and "
            f"perhaps `n`. They got: {', '.join(named) or 'none'}."
        )
    table = Columns(frame := as_frame(data), list(named.values()), drop_incomplete=drop_incomplete)
    if len(table.index) > MOST_TRIALS:
        raise InputError(f"The table has {len(table.index):,} rows. It needs one a trial, and at most {MOST_TRIALS:,}.")
    if "events" in named:
        events, trials = table.events(named["events"], named["trials"], None)
        refuse_totals(frame, table, np.column_stack([trials, events]))
        yes, no = events + 0.5, trials - events + 0.5
        return Trials(np.log(yes / no), np.sqrt(1 / yes + 1 / no), 2.0, (events, trials))
    means, spread = table[named["response"]], table[column := named.get("se") or named["sd"]]
    table.require(column, spread > 1e-100, "a positive standard error or sd")
    sizes = table.counts(named["n"], 1) if "n" in named else np.full(len(means), TYPICAL_SIZE)
    refuse_totals(frame, table, np.column_stack([sizes, sizes * means]))
    errors = spread if "se" in named else spread / np.sqrt(sizes)
    return Trials(means, errors, float(np.sqrt(np.average(errors**2 * sizes, weights=sizes))))


def _blurred(rows: np.ndarray, sd: float) -> np.ndarray:
    """With normal noise of this sd, in steps of the grid."""
    half = min(math.ceil(8 * sd), rows.shape[1])
    kernel = stats.norm.pdf(np.arange(-half, half + 1), 0, sd)
    return signal.fftconvolve(rows, kernel[None] / kernel.sum(), "same", axes=1).clip(1e-300)


def _predictive(earlier: Trials, grid: np.ndarray, scale: float) -> tuple[np.ndarray, float]:
    """A new trial's mass at each point, and the median of the sd between trials."""
    roots = (np.arange(SPREADS) + 0.5) / SPREADS  # closer together near zero
    spreads, step = roots**2 * max(5 * scale, 2 * earlier.estimates.std()), grid[1] - grid[0]
    likelihoods = earlier.likelihoods(grid)
    log_mass = np.array([np.log(_blurred(likelihoods, sd / step)).sum(0) for sd in spreads])  # (spread, common mean)
    log_mass += (stats.halfnorm.logpdf(spreads, scale=scale) + np.log(roots))[:, None]
    log_mass += MEAN_LOGIT.log_density(NUMPY, grid) if earlier.counts else 0
    mass = special.softmax(log_mass)
    predicted = np.sum([_blurred(row[None], sd / step)[0] for row, sd in zip(mass, spreads, strict=True)], axis=0)
    return predicted / predicted.sum(), float(np.interp(0.5, mass.sum(1).cumsum() - mass.sum(1) / 2, spreads))


def _mixture(earlier: Trials, grid: np.ndarray, mass: np.ndarray) -> Mixture:
    """The one that is nearest in KL divergence: of normals or, for a rate, of betas."""
    points = np.interp((np.arange(QUANTILES) + 0.5) / QUANTILES, mass.cumsum() - mass / 2, grid)
    centre, width = float(np.median(points)), float(stats.iqr(points)) / 1.35

    def mixture(variables: np.ndarray) -> Mixture:
        shifts, log_widths, log_weights = variables.reshape(3, -1)
        parts = [
            _part(earlier, centre + width * a, width * math.exp(b)) for a, b in zip(shifts, log_widths, strict=True)
        ]
        return Mixture(special.softmax(log_weights).tolist(), parts)

    def divergence(variables: np.ndarray) -> float:
        return -_on_grid(mixture(variables), earlier).log_density(NUMPY, points).mean()

    start = np.concatenate([np.zeros(COMPONENTS), np.linspace(-0.5, 1, COMPONENTS), np.zeros(COMPONENTS)])
    return mixture(optimize.minimize(divergence, start, method="L-BFGS-B", bounds=[(-4, 4)] * len(start)).x)


def _part(earlier: Trials, centre: float, width: float) -> Prior:
    if not earlier.counts:
        return Normal(centre, width)
    return Beta((1 + math.exp(centre)) / width**2, (1 + math.exp(-centre)) / width**2)


def _on_grid(mixture: Mixture, earlier: Trials) -> Prior:
    return OnLink("logit", mixture) if earlier.counts else mixture


def _robust(mixture: Mixture, share: float, earlier: Trials) -> Prior:
    """With its vague part, and in few enough digits to be read."""

    def rounded(part: Prior) -> Prior:
        if isinstance(part, Beta):
            return Beta(float(f"{part.a:.4g}"), float(f"{part.b:.4g}"))
        digits = 3 - math.floor(math.log10(part.centre_and_spread[1]))
        return Normal(*(round(float(each), digits) for each in part.centre_and_spread))

    centre = np.array([part.centre_and_spread[0] for part in mixture.priors]) @ mixture.weights
    parts = [*mixture.priors, Beta(1, 1) if earlier.counts else Normal(centre, earlier.sd)]
    weights = [round(each, 4) for each in (*((1 - share) * weight for weight in mixture.weights), share)]
    kept = [at for at, weight in enumerate(weights) if weight]
    return _on_grid(Mixture([weights[at] for at in kept], [rounded(parts[at]) for at in kept]), earlier)


def _effective_size(prior: Prior, grid: np.ndarray, earlier: Trials) -> float:
    """The expected ratio of its curvature to one subject's information (Neuenschwander et al. 2020)."""
    grid = grid[np.abs(grid) < 20] if earlier.counts else grid
    log_density = prior.log_density(NUMPY, grid)
    curvature = -np.gradient(np.gradient(log_density, grid), grid)
    information = special.expit(grid) * special.expit(-grid) if earlier.counts else earlier.sd**-2
    return float(special.softmax(log_density) @ (curvature / information))
