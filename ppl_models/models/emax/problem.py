"""The Emax model with its data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppl_models.backends.pymc_inputs import Inputs
from ppl_models.core.errors import InputError
from ppl_models.core.priors import Normal, Prior, StudentT
from ppl_models.core.problem import Note, Scale
from ppl_models.core.terms import design_matrix, read_predictors
from ppl_models.models.arrays import Arrays
from ppl_models.models.emax import groups
from ppl_models.models.emax.defaults import default_priors
from ppl_models.models.emax.quantities import DoseQuantities, effect_name
from ppl_models.models.emax.ridge import ridge_data
from ppl_models.models.emax.rows import read_doses, read_outcome, read_table, reduce_to_arms
from ppl_models.models.emax.spec import Emax
from ppl_models.models.regression import Baseline, Regression

if TYPE_CHECKING:
    from torch import Tensor

    from ppl_models.backends.target import Target
    from ppl_models.backends.torch_priors import Blocks
    from ppl_models.models.emax.subjects import Subjects


class EmaxProblem(Regression):
    model: Emax
    title = "Emax dose-response model"
    per_row = ("dose", "group", "x", "mean", "weight", "events", "trials", "ridge_weights")

    def __init__(self, model: Emax, frame: pd.DataFrame, wanted: Sequence[str]) -> None:
        self.model, self.wanted = model, wanted
        self.discrete, self.outcome = model.events is not None, str(model.events or model.response)
        self.table = table = read_table(model, frame)
        self.predictors = read_predictors(table, model.covariates, model.reference)
        self.doses, arm = read_doses(model, table)
        x = design_matrix(self.predictors, table.values, len(arm))
        labels = [pd.factorize(table[model.group])[0]] if model.group else []
        rows = read_outcome(model, table, np.column_stack([arm, x, *labels])) | {"dose": table[model.dose], "x": x}
        if "informative" in rows:  # the others stay in the likelihood, but set no scale and no top dose
            self.doses = np.unique(rows["dose"][rows["informative"]])
        if self.predictors:  # e0 is placebo at the reference levels and the means of numeric covariates
            numeric = [not predictor.levels for predictor in self.predictors for _ in predictor.terms]
            rows["x"] = x - np.average(x, axis=0, weights=rows["subjects"]) * numeric
        self.groups = table.levels(model.group) if model.group else []
        if model.group:
            if len(self.groups) < 2:
                raise InputError(f"Column {model.group!r} has one group only. Leave `group` out.")
            rows["group"] = pd.Index(self.groups).get_indexer(table[model.group])
            arm = np.unique(arm * len(self.groups) + rows["group"], return_inverse=True)[1]
        if self.discrete and self.predictors:  # only subjects with the same covariates share a probability
            arm = np.unique(np.column_stack([arm, x]), axis=0, return_inverse=True)[1].ravel()
        self.rows = {name: array[None] for name, array in (rows | {"arm": arm}).items()}
        self.centred: tuple[str, ...] = ()
        self.centred = self.suited_to_data().centred

    @property
    def positive(self) -> list[str]:  # type: ignore[override]
        names = ("ed50", "hill", "sigma", "e0_sd", "emax_sd", "ed50_sd")
        return [name for name in names if name not in self.terms]

    def batch_key(self) -> Any:
        return self.predictors, self.doses.tobytes(), tuple(self.groups), self.centred

    @property
    def size(self) -> int:
        return self.data["dose"].shape[1]

    def layout(self) -> dict[str, list[str]]:
        names = ["e0", "emax", "ed50", "hill", *(["sigma"] if self.model.has_sigma else [])]
        covariates = {"covariates": self.terms} if self.predictors else {}
        return {name: [name] for name in names} | covariates | groups.layout(self)

    def default_priors(self) -> dict[str, Prior]:
        priors = default_priors(self)
        return priors | groups.priors(self, priors)

    def explicit_priors(self) -> dict[str, Prior | float]:
        internal = groups.coordinates(self)
        return {name: prior for name, prior in super().explicit_priors().items() if name not in internal}

    def sample_prior(self, count: int, random: np.random.Generator) -> np.ndarray:
        return groups.complete_prior(self, super().sample_prior(count, random), random)

    @cached_property
    def arms(self) -> Arrays:
        return reduce_to_arms(self.rows, self.discrete)

    @cached_property
    def data(self) -> Arrays:
        e0, emax = self.priors["e0"], self.priors["emax"]
        too_sparse = self.discrete and self.arms["trials"].max() < 5  # for empirical logits
        if (
            isinstance(e0, Normal | StudentT)
            and isinstance(emax, Normal | StudentT)
            and not (self.groups or too_sparse)
        ):
            return self.arms | ridge_data(self.arms, e0, emax)
        return self.arms

    @cached_property
    def dose_quantities(self) -> DoseQuantities:
        return DoseQuantities.of(self.model, self.doses.tolist(), self.wanted)

    @cached_property
    def subjects(self) -> Subjects | None:
        """Over whom an effect is averaged, where it differs among them."""
        from ppl_models.models.emax.subjects import Subjects

        return Subjects(self.arms["x"], self.arms["trials"]) if self.discrete and self.predictors else None

    @property
    def benefit(self) -> str:  # type: ignore[override]
        return effect_name(self.doses[-1])

    @property
    def potencies(self) -> dict[str, str]:  # type: ignore[override]
        found = dict.fromkeys(["ed50", *self.dose_quantities.of_asymptote, *self.dose_quantities.of_top], self.benefit)
        for group in self.groups:
            own = f"emax[{group}]" if "emax" in self.model.varied else self.benefit
            found |= {f"ed50[{group}]": own, f"log_ed50[{group}]": own, f"ed50_z[{group}]": own}
        return found

    @property
    def target_direction(self) -> str | None:  # type: ignore[override]
        target = self.model.target_effect
        return None if target is None else "higher" if target > 0 else "lower"

    def redesigned(self, n: int | None, doses: Sequence[float] | None) -> EmaxProblem:
        from ppl_models.models.emax.redesign import redesigned_frame

        model = self.model.replace(where={}, reference=self.resolved_model().reference)
        if model.weights:
            model = model.replace(weights=None, success=None, trials=model.weights)
        new = EmaxProblem(model, redesigned_frame(self, model, n, doses), self.wanted)
        if (set(new.terms), new.groups) != (set(self.terms), self.groups):
            raise InputError(f"{n} subjects are too few to have every level and group of the data.")
        return new

    def with_truth(self, truth: Mapping[str, Any]) -> EmaxProblem:
        return Regression.with_truth(self.changed(centred=()), truth)

    def suited_to_data(self) -> EmaxProblem:
        return self.changed(centred=groups.choose_centred(self.changed(centred=()))) if self.groups else self

    def true_means(self, values: Tensor) -> dict[str, float]:
        from ppl_models.models.emax.plots import curves

        doses = self.doses[np.unique(np.linspace(0, len(self.doses) - 1, 12).round().astype(int))]
        means = curves(self, self.as_blocks(values), doses).mean(1)
        return {f"dose {dose:g}": float(mean) for dose, mean in zip(doses, means, strict=True)}

    def derived_scales(self) -> dict[str, Scale]:
        return groups.scales(self) | self.dose_quantities.scales()

    def derive(self, blocks: Blocks) -> dict[str, Tensor]:
        return groups.values(self, blocks) | self.dose_quantities.values(blocks, self.subjects)

    def predict(self, blocks: Blocks, chosen: Any) -> tuple[Tensor, Tensor | None]:
        import torch

        from ppl_models.models.emax.torch_model import mean_response

        x = torch.tensor(self.rows["x"][:, chosen]) if self.predictors else None
        group = torch.tensor(self.rows["group"][:, chosen, None]) if self.groups else None
        mean = mean_response(torch.tensor(self.rows["dose"][:, chosen, None]), x, group)(blocks)
        return mean, None if self.discrete else blocks.get("sigma", torch.ones_like(blocks["hill"]))

    def groupings(self, fitted: np.ndarray) -> Arrays:
        cells = {"the doses within groups": self.rows["arm"][0].astype(str)} if self.groups else {}
        covariates = {each.column: self.table[each.column] for each in self.predictors if not each.levels}
        return {self.model.dose: self.rows["dose"][0], **cells, **covariates}

    def torch_likelihood(self, device: str = "cpu") -> Callable[[Blocks], Tensor]:
        from ppl_models.models.emax.torch_model import log_likelihood

        return log_likelihood(self.data, device)

    def target(self, device: str = "cpu") -> Target:
        from ppl_models.models.emax.torch_model import along_ridge, centred_log_density

        priors, likelihood = self.torch_priors(device), self.torch_likelihood(device)

        def model(blocks: Blocks) -> Tensor:
            return sum((centred_log_density(blocks, name) for name in self.centred), likelihood(blocks))

        target = priors.target(model, self.size)
        if "ridge_weights" not in self.data:
            return target
        return replace(target, rounder=along_ridge(target, self.data, priors, model))

    def pyro_model(self) -> Callable[[], Any]:
        from ppl_models.models.emax.pyro_model import model

        return partial(model, self.blocks, self.single_tensors())

    def packed_inputs(self) -> Inputs:
        return Inputs(self.blocks.values(), self.single_data() | self.groups_alone, self.per_row)

    @cached_property
    def groups_alone(self) -> Arrays:
        return groups.alone(self) if self.groups and self.model.parameterisation == "auto" else {}

    def pymc_model(self) -> Any:
        from ppl_models.models.emax.pymc_model import model

        return model(self.blocks, self.packed_inputs())

    def baseline(self) -> Baseline | None:
        from ppl_models.models.emax.baseline import least_squares

        return least_squares(self)

    def notes(self, draws: Mapping[str, np.ndarray]) -> list[Note]:
        from ppl_models.models.emax.notes import notes

        return notes(self, draws)

    def remarks(self, draws: Mapping[str, np.ndarray]) -> list[str]:
        from ppl_models.models.emax.notes import remarks

        return remarks(self, draws)

    def plot(self, figure: Any, values: Tensor, observed: bool = True) -> str:
        from ppl_models.models.emax import plots

        return (plots.group_curves if self.groups else plots.curve)(self, figure, values, observed)

    def charts(self, values: Tensor) -> list[Callable[[Any], str]]:
        from ppl_models.models.emax.plots import shrinkage

        return [partial(self.plot, values=values), *([partial(shrinkage, self, values=values)] if self.groups else [])]
