"""Pyro's normalising-flow autoguide, which starts as a Gaussian near the posterior and learns to bend it."""

import warnings

import numpy as np
import torch
from pyro.distributions import ComposeTransformModule, transforms
from pyro.infer.autoguide import AutoNormalizingFlow
from pyro.nn import AutoRegressiveNN
from torch import Tensor

from ppl_models.backends.pyro_target import private_pyro
from ppl_models.core import whole_number
from ppl_models.engines.engine import Job, Source
from ppl_models.engines.gaussian_draws import WEIGHTED_DRAWS
from ppl_models.engines.guide_training import source_of_guide, train
from ppl_models.engines.pyro_svi import particle_elbo, standardised
from ppl_models.numerics.modes import gaussian_root
from ppl_models.numerics.noise import Noise
from ppl_models.numerics.recentring import starting_gaussian

SMALL = 1e-3  # the first weights, so that each layer is nearly the identity
NARROW = 16  # dimensions, beyond which the networks' outputs are scaled down


class Network(AutoRegressiveNN):
    def forward(self, x: Tensor) -> list[Tensor]:  # type: ignore[override]
        """Adam moves every weight alike, so a step would move an output the further, the more weights it adds up."""
        return [min(NARROW / self.input_dim, 1) ** 1.5 * each for each in super().forward(x)]


def flow(dimension: int) -> ComposeTransformModule:
    """A spline skews each coordinate. Two inverse autoregressive layers, in opposite orders, make them depend."""
    spline = transforms.Spline(dimension, count_bins=8, bound=4.0, order="quadratic")
    layers, order = list[torch.nn.Module]([spline]), torch.LongTensor(range(dimension))
    for parameter in spline.parameters():
        parameter.data *= SMALL
    spline.unnormalized_derivatives.data += np.log(np.expm1(1))  # a slope of 1, after the softplus
    for permutation in (order, torch.LongTensor(order.flip(0))):
        with warnings.catch_warnings(action="ignore"):  # that one dimension has nothing to depend on
            network = Network(dimension, [max(32, 2 * dimension)], [1, 1], permutation, True, torch.nn.ELU())
        assert network.skip_layer
        for parameter in [*network.layers[-1].parameters(), *network.skip_layer.parameters()]:
            parameter.data *= SMALL
        layers.append(transforms.AffineAutoregressive(network))
    return ComposeTransformModule(layers)


def start(job: Job, random: np.random.Generator, steps: int = 4000) -> Source:
    steps = whole_number("steps", steps, 1, 10**7)
    density, noise = job.problem.pyro_density(), Noise(random, torch.device("cpu"))
    target = density.target(job.problem.outline)
    with private_pyro(int(random.integers(2**63))) as store, torch.enable_grad():
        mode, axes = starting_gaussian(target, noise, job.search)
        scale = gaussian_root(axes, mean_field=False)
        model = standardised(target, mode, scale)
        guide = AutoNormalizingFlow(model, flow)
        level, trace = train(model, guide, particle_elbo(target, density.plate_depth), steps)
    log_volume = float(scale[0].diagonal().log().sum())

    def propose(count: int) -> tuple[Tensor, Tensor]:
        q = guide.get_posterior()
        standard = q.sample((count,))
        log_q, points = q.log_prob(standard)[:WEIGHTED_DRAWS] - log_volume, mode + scale @ standard.T
        return target.constrain(points)[0], target.log_density(points[..., :WEIGHTED_DRAWS])[0] - log_q

    return source_of_guide(propose, store, random, level, [each + log_volume for each in trace])
