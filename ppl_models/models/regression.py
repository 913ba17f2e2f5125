"""A built-in model with its data, as a frozen problem of parts. A backend is loaded when it is first asked for."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from ppl_models.core import Baseline, InputError, Normal, Outline, Prior
from ppl_models.data.columns import Columns
from ppl_models.data.rows import Arrays, take
from ppl_models.families.family import Family
from ppl_models.models.dose_response.baseline import least_squares
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.logistic.baseline import maximum_likelihood
from ppl_models.models.logistic.linear import Linear
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Priors, Resolved
from ppl_models.models.settings import RegressionModel

if TYPE_CHECKING:
    from pymc import Model
    from torch import Tensor

    from ppl_models.backends.pyro_target import PyroDensity
    from ppl_models.backends.target import Target
    from ppl_models.models.dose_response.in_torch import CurveInTorch
    from ppl_models.models.logistic.in_torch import LinearInTorch


@dataclass(frozen=True, eq=False, repr=False)
class Regression:
    """A `Problem` that is `ScoredByRow`, and may be a batch of data sets."""

    model: RegressionModel  # as the user stated it
    table: Columns
    observed: Observed
    mean: Linear | Curve
    frozen_priors: Mapping[str, Prior | float] | None = None  # in place of those that would follow the data
    is_code = False

    @property
    def rows(self) -> Arrays:
        return self.observed.rows

    @property
    def family(self) -> Family:
        return self.observed.family

    @property
    def size(self) -> int:
        return self.observed.arms["dose"].shape[1] if isinstance(self.mean, Curve) else self.observed.length

    @cached_property
    def stated(self) -> Resolved:
        return self.mean.layout.resolve(self.model.priors)

    @cached_property
    def priors(self) -> Priors:
        known = self.frozen_priors or {**self.mean.default_priors(self.observed, self.stated), **self.stated}
        return Priors(self.mean.layout, self.stated, known)

    @property
    def is_log_concave(self) -> bool:
        """And so has one mode."""
        return isinstance(self.mean, Linear) and all(isinstance(prior, Normal) for prior in self.priors.free.values())

    @cached_property
    def outline(self) -> Outline:
        sums = self.mean.sums(self.observed, self.priors) if isinstance(self.mean, Linear) else {}
        return replace(self.mean.outline(self.priors), sums=sums)

    def validate(self, values: np.ndarray | None = None) -> Self:
        for name, count in Counter([*self.priors.layout.names, *self.mean.derived_scales(self.priors)]).items():
            if count > 1:
                raise InputError(f"The name {name!r} belongs to a quantity of the model. Rename the column.")
        if not self.priors.free:
            raise InputError("Every parameter is fixed, so there is nothing to estimate.")
        return self

    def in_torch(self, device: str = "cpu") -> CurveInTorch | LinearInTorch:
        from ppl_models.models.dose_response.in_torch import CurveInTorch
        from ppl_models.models.logistic.in_torch import LinearInTorch

        if isinstance(self.mean, Curve):
            return CurveInTorch(self.mean, self.observed, self.priors, device)
        return LinearInTorch(self.mean, self.observed, self.priors, self.is_log_concave, device)

    def target(self, device: str = "cpu") -> Target:
        return self.in_torch(device).target()

    def pyro_density(self) -> PyroDensity:
        from ppl_models.models.in_pyro import density

        return density(self.mean, self.observed, self.priors)

    def pymc_model(self, plain: bool = False) -> Model:
        from ppl_models.models.in_pymc import declare

        return declare(self.mean, self.priors, self.mean.pymc_inputs(self.observed, self.priors), plain)

    def pymc_inputs(self) -> tuple[Hashable, Arrays]:
        inputs = self.mean.pymc_inputs(self.observed, self.priors)
        return inputs.structure, inputs.packed()

    def quantities(self, values: Tensor) -> dict[str, Tensor]:
        in_torch = self.in_torch(str(values.device))
        derived = in_torch.derive(in_torch.priors.blocks(values))
        found = dict(zip(self.priors.free, values.unbind(1), strict=True))
        return found | {name: derived[name] for name in self.mean.derived_scales(self.priors)}

    @property
    def frequencies(self) -> np.ndarray:
        return self.rows["weight"][0] if self.family.outcome.weights else np.ones(self.observed.length)

    def row_log_likelihood(self, values: Tensor, rows: slice = slice(None)) -> np.ndarray:
        return self.in_torch().observations(values, rows).log_likelihood()[0]

    @property
    def datasets(self) -> int:
        return self.observed.datasets

    def take(self, datasets: Sequence[int]) -> Self:
        return self.with_rows(take(self.rows, datasets))

    def with_rows(self, rows: Arrays) -> Self:
        return replace(self, observed=replace(self.observed, rows=rows))


def classical_fit(problem: Regression) -> Baseline | None:
    if isinstance(problem.mean, Linear):
        return maximum_likelihood(problem.mean, problem.rows)
    if problem.mean.quantities.shapes:
        return None
    return least_squares(problem.mean.pooled(problem.observed, problem.stated))
