"""What is assumed of other libraries beyond their documented interfaces, so that an upgrade fails here first."""

import numpy as np
import pymc as pm
import torch
from scipy import stats

import ppl_models as ppl
from ppl_models.backends.compiled_loop import CompiledLoop
from ppl_models.backends.nutpie_runs import compiled
from ppl_models.backends.torch_mode import UsersTorch


def test_nutpies_function_takes_the_transformed_values_in_order_and_includes_the_jacobian():
    with pm.Model() as model:
        pm.Gamma("z", 3, 2)
        pm.Normal("a", [1, -1], 2)
    rows = np.random.default_rng(0).normal(size=(4, 3))
    (values,), (gradients,) = CompiledLoop([compiled(ppl.Custom(pymc=model).bind(None))])(rows[None])
    log_z, a = rows[:, 0], rows[:, 1:]
    true = stats.gamma.logpdf(np.exp(log_z), 3, scale=0.5) + log_z + stats.norm.logpdf(a, [1, -1], 2).sum(1)
    np.testing.assert_allclose(values, true)
    np.testing.assert_allclose(gradients, np.column_stack([3 - 2 * np.exp(log_z), ([1, -1] - a) / 4]))


def test_torch_validates_arguments_and_samples_through_a_function_that_a_mode_can_answer():
    one = torch.tensor(1.0)
    with UsersTorch() as mode:
        torch.distributions.Exponential(-one, validate_args=True).log_prob(one)
        torch.distributions.Exponential(one, validate_args=True).log_prob(-one)
    assert [bool(each) for each in mode.valid] == [False, True, True, False]
