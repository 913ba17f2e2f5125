"""One engine's answer."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppl_models.backends.threads import one_thread
from ppl_models.checks import diagnostics
from ppl_models.checks.margins import Margin, made_finite
from ppl_models.checks.rarities import RARE
from ppl_models.checks.reweighting import reweighted_summary
from ppl_models.checks.survey import Lack, Survey
from ppl_models.core.columns import find
from ppl_models.core.draws import Draws
from ppl_models.core.errors import InputError, listed
from ppl_models.core.priors import NUMBER
from ppl_models.core.problem import Note, Problem, Scale
from ppl_models.decision import CLEAR, Call, Decision, Event

if TYPE_CHECKING:
    from pathlib import Path

    from torch import Tensor

    from ppl_models.results.review import Review

MARGINS_KEPT = 2**23  # draws of all quantities together, up to which their margins are cached
TOO_ROUGH = "A statistic lies closer to its threshold than the approximation may err. Use a sampler."


@dataclass(frozen=True)
class Origin:
    """The problem whose posterior a fit's draws are of, and how they were made."""

    problem: Problem
    raw: Draws
    rule: Decision | None
    seed: int
    options: Mapping[str, Any]
    refit: Callable[[Problem], Fit]
    survey: Survey


class Quantities(Mapping[str, np.ndarray]):
    """Draws by name. The derived quantities are computed when one is first asked for."""

    def __init__(self, problem: Problem, values: Tensor) -> None:
        self._problem, self._values = problem, values.cpu()
        self._known = dict(zip(problem.parameters, self._values[0].numpy(), strict=True))

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._known and name in self:
            with one_thread():
                quantities = self._problem.quantities(self._values.flatten(2))
            self._known = {key: each.reshape(self._values.shape[2:]).numpy() for key, each in quantities.items()}
        return self._known[name]

    def __contains__(self, name: object) -> bool:
        return name in self._problem.scales

    def __iter__(self) -> Iterator[str]:
        return iter(self._problem.scales)

    def __len__(self) -> int:
        return len(self._problem.scales)

    def __repr__(self) -> str:
        return f"Draws of shape {tuple(self._values.shape[2:])}: {listed(self, 30)}"


@dataclass(eq=False, repr=False)
class Fit:
    """Draws of every quantity, each an array (chain, draw), and what follows from them."""

    engine: str
    draws: Mapping[str, np.ndarray]
    scales: dict[str, Scale]
    sampler: bool = True
    seconds: float | None = None
    divergences: int | None = None
    origin: Origin | None = None
    declared: Sequence[str] | None = None  # which quantities are parameters, if that is known
    known_doubts: list[str] | None = None  # of the fit from which these draws were taken
    dispute: str | None = None  # how a run on the model differs from these draws, which were made elsewhere
    _mixing: dict[str, dict[str, float]] = field(default_factory=dict, init=False)
    _margins: dict[str, Margin] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, engine: str, origin: Origin, seconds: float | None) -> Fit:
        raw = origin.raw
        draws = Quantities(origin.problem, raw.values)
        divergences = None if raw.diverging is None else int(raw.diverging.sum())
        problem, sampler = origin.problem, raw.log_ratios is None
        declared = [name for name in problem.parameters if name not in problem.constants]
        return cls(engine, draws, problem.scales, sampler, seconds, divergences, origin, declared)

    @property
    def problem(self) -> Problem | None:
        return self.origin.problem if self.origin else None

    @cached_property
    def parameters(self) -> list[str]:
        """The quantities on which convergence is judged: a constant or a rare event is no failure to move."""
        if self.declared:
            return list(self.declared)

        def should_move(values: np.ndarray) -> bool:
            rare = np.isin(values, (0, 1)).all() and not RARE < values.mean() < 1 - RARE
            return not rare and np.ptp(made_finite(values, values)) > 0

        return [name for name, values in self.draws.items() if should_move(values)] or list(self.draws)

    @property
    def size(self) -> int:
        """The number of draws in all."""
        return next(iter(self.draws.values())).size

    @property
    def raw(self) -> Draws:
        assert self.origin
        return self.origin.raw

    @property
    def values(self) -> Tensor:
        """The parameters as (1, parameter, draw)."""
        return self.raw.values.flatten(2).cpu()

    @property
    def log_ratios(self) -> np.ndarray | None:
        """Of the posterior's density to an approximation's, at its first draws."""
        ratios = self.origin.raw.log_ratios if self.origin else None
        return None if ratios is None else ratios[0].cpu().numpy()

    def summary(self) -> pd.DataFrame:
        """A row a quantity: mean, sd, median, the 95% equal-tailed interval, and how precise they are."""
        rows = {}
        for name, values in self.draws.items():
            mixing = self.mixing(name) if self.sampler else dict.fromkeys(diagnostics.KEYS[:3], np.nan)
            rows[name] = self.figures[name] | {"mcse": diagnostics.mcse(values)} | mixing
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("quantity")

    @cached_property
    def figures(self) -> dict[str, dict[str, float]]:
        """The summary without its diagnostics, which cost more."""
        return {name: diagnostics.summarise(values) for name, values in self.draws.items()}

    def probability(self, event: str) -> float:
        """The posterior probability of an event such as "ed50 < 10"."""
        asked = Event.parse(event)
        if asked.quantity not in self.draws and re.fullmatch(rf"effect\[{NUMBER}\]", asked.quantity):
            raise InputError(f"{asked.quantity} was not computed. Add its dose to the model's `effects_at`.")
        return float(asked.happens(self.draws[find(asked.quantity, self.draws, "quantity")]).mean())

    def mixing(self, name: str) -> dict[str, float]:
        if name not in self._mixing:
            values = self.draws[name]  # what may be a generated quantity is judged despite a NaN
            self._mixing[name] = diagnostics.mixing(values if self.declared else made_finite(values, values))
        return self._mixing[name]

    @cached_property
    def diagnostics(self) -> dict[str, Any]:
        """What does not apply to the engine is None. R-hat and ESS are the worst over the parameters."""
        found: dict[str, Any] = dict.fromkeys(diagnostics.KEYS) | {"divergences": self.divergences}
        if self.sampler:
            found |= diagnostics.worst_mixing(map(self.mixing, self.parameters))
        if self.origin:
            raw = self.origin.raw
            scalars = {"acceptance": raw.acceptance, "converged": raw.converged, "elbo": raw.elbo}
            found |= {name: value.item() for name, value in scalars.items() if value is not None}
        if self.log_ratios is not None:
            found |= diagnostics.weight_diagnostics(self.log_ratios)
        return found

    @cached_property
    def own_doubts(self) -> list[str]:
        """Those that its own diagnostics raise."""
        if self.known_doubts is not None:
            return self.known_doubts
        if self.sampler:
            return diagnostics.sampler_doubts(self.diagnostics)
        if self.log_ratios is None:
            return ["it is an approximation whose importance weights are not known"]
        return diagnostics.approximation_doubts(self.diagnostics["converged"], self.log_ratios)

    @property
    def lack(self) -> Lack | None:
        """Posterior mass that the draws miss, though they pass their own diagnostics."""
        return self.origin.survey.lack(self.origin.raw) if self.origin and not self.own_doubts else None

    @property
    def doubts(self) -> list[str]:
        """Why the fit is not trusted."""
        return self.own_doubts or [str(each) for each in (self.lack, self.dispute) if each]

    @property
    def trusted(self) -> bool:
        return not self.doubts

    @property
    def ess(self) -> float:
        """The smallest effective sample size; an approximation's draws are independent."""
        return min(self.diagnostics["ess_bulk"], self.diagnostics["ess_tail"]) if self.sampler else self.size

    def margin(self, name: str) -> Margin:
        """A quantity on its scale of comparison."""
        if name in self._margins:
            return self._margins[name]
        margin = Margin(diagnostics.on_scale(self.draws[name], self.scales[name]), self.scales[name] or "linear", name)
        if len(self.draws) * self.size <= MARGINS_KEPT:
            self._margins[name] = margin
        return margin

    @cached_property
    def calls(self) -> dict[str, Call]:
        """What the rule makes of these draws, trusted or not. To act on a result, use `decisions`."""
        if not (self.origin and self.origin.rule):
            return {}
        return self.origin.rule.decide(self.origin.problem, self.draws, lambda x: np.array(diagnostics.mcse(x)))

    @property
    def decisions(self) -> dict[str, Call]:
        """The calls, which are undecided if the fit cannot be trusted."""
        if not self.calls or (self.trusted and self.sampler):
            return self.calls
        if self.trusted:
            return self._robust_calls()
        reason = f"The computation cannot be trusted: {'; '.join(self.doubts)}."
        return {subject: replace(call, decision="undecided", reason=reason) for subject, call in self.calls.items()}

    def _robust_calls(self) -> dict[str, Call]:
        """An approximation's calls, where they would hold for any posterior within its KL divergence."""
        assert self.origin and self.origin.rule and self.log_ratios is not None
        kl = diagnostics.kl_bound(self.log_ratios)

        def error(series: np.ndarray) -> np.ndarray:
            drift = np.sqrt(2 * kl) * series.std() + kl * np.ptp(series)  # the most that a mean can move (Bernstein)
            return diagnostics.mcse(series) + drift / CLEAR

        robust = self.origin.rule.decide(self.origin.problem, self.draws, error)
        return {
            subject: call if call == self.calls[subject] else replace(call, decision="undecided", reason=TOO_ROUGH)
            for subject, call in robust.items()
        }

    def reweighted(self) -> pd.DataFrame:
        """An approximation's summary after Pareto-smoothed importance sampling."""
        if self.log_ratios is None:
            raise InputError(f"Only a VI fit can be reweighted, and {self.engine} is none.")
        return reweighted_summary(self.draws, self.log_ratios)

    @cached_property
    def review(self) -> Review:
        """The checks of the model and of the priors, each run when it is first asked for."""
        from ppl_models.results.review import Review

        return Review(self)

    @property
    def notes(self) -> list[Note]:
        """Reasons to doubt the conclusion, however well it was computed."""
        return self.review.notes

    def to_arviz(self, log_likelihood: bool = True) -> Any:
        """The draws and the observed data, as the installed ArviZ takes them. A huge log likelihood thins the draws."""
        from ppl_models.files.netcdf import for_arviz, to_tree

        return for_arviz(to_tree(self, log_likelihood))

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the report, the results, the draws and the analysis file. Returns the report's path."""
        from ppl_models.results.comparison import Comparison

        return Comparison.of_one(self).save(folder)

    def __repr__(self) -> str:
        from ppl_models.report import fit_page, terminal

        return terminal.render(fit_page.page(self))

    def _repr_html_(self) -> str:
        from ppl_models.report import fit_page, html

        return html.fragment(fit_page.page(self))
