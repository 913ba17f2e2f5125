"""A mixture of Student-t distributions, to propose points that look like the posterior's.

Several components can follow a curved ridge or cover two modes, and their heavy tails keep a chain from
sticking far out (Cappé et al. 2008, Adaptive importance sampling in general mixture classes).
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ppl_models.numerics.noise import Noise

REFITS, WORTH_MORE = 12, 0.1  # the second in nats


def thinned(points: Tensor, enough: int, least_stride: int = 1) -> Tensor:
    """About this many of the columns. The stride is odd, so that it meets each of an even number of chains."""
    stride = max(points.shape[-1] // enough, least_stride)
    return points[..., :: stride if stride % 2 else stride + 1]


@dataclass(frozen=True)
class Mixture:
    weight: Tensor  # (dataset, component, 1)
    centre: Tensor  # (dataset, component, dimension, 1)
    root: Tensor  # (dataset, component, dimension, dimension)
    df: int  # even

    @classmethod
    def around(cls, weight: Tensor, centre: Tensor, root: Tensor, df: int, noise: Noise) -> Mixture:
        """Components nudged off their centres, so that those which share one can part."""
        nudge = root @ noise.normal(*centre.shape) * (0.7 if weight.shape[1] > 1 else 0)
        return cls(weight, centre + nudge, root, df)

    @classmethod
    def of(cls, points: Tensor, components: int, noise: Noise) -> Mixture:
        """A start for `refit`, as wide as the points. In many dimensions, one component is all they fit."""
        components = components if points.shape[1] <= 12 else 1
        offsets = points - (mean := points.mean(-1, keepdim=True))
        covariance = offsets @ offsets.mT / (points.shape[-1] - 1)
        steadied = covariance + torch.diag_embed(1e-12 * covariance.diagonal(0, 1, 2) + 1e-30)
        factor = torch.linalg.cholesky_ex(steadied, check_errors=len(points) == 1).L  # one must not stop a batch
        centre, root = (each[:, None].expand(-1, components, -1, -1) for each in (mean, factor))
        return cls.around(points.new_full((len(points), components, 1), 1 / components), centre, root, 30, noise)

    @classmethod
    def best_for(cls, points: Tensor, noise: Noise) -> Mixture:
        """Fitted to half of one data set's points, with as many components as the other half bear out."""
        (fitted, held_out), dimension = points.chunk(2, -1), points.shape[1]
        root, df = cls.of(fitted, 1, noise).root, 2 * min(max(dimension // 6, 3), 50)
        best, best_score = None, -math.inf
        for components in (1, 4, 16, 32):
            if best and 2 * components * dimension**2 > fitted.shape[-1]:
                break
            centre = fitted[0, :, ((1 - noise.uniform(components)) * fitted.shape[-1]).long()].T[None, ..., None]
            mixture = cls(
                root.new_full((1, components, 1), 1 / components), centre, root.expand(1, components, -1, -1), df
            )
            for _ in range(REFITS):
                mixture = mixture.refit(fitted)
            score = float(mixture.log_density(held_out).mean())
            if best and score < best_score + WORTH_MORE:
                break
            best, best_score = mixture, score
        assert best
        return best.refit(points)

    def defended(self, share: float) -> Mixture:
        """With a component like the prior (Hesterberg 1995), to reach a plateau that the others miss."""
        centre, root = torch.zeros_like(self.centre[:, :1]), torch.eye(self.root.shape[-1]).to(self.root)
        weight = torch.cat([(1 - share) * self.weight, torch.full_like(self.weight[:, :1], share)], 1)
        roots = torch.cat([self.root, root.expand_as(self.root[:, :1])], 1)
        return Mixture(weight, torch.cat([self.centre, centre], 1), roots, self.df)

    def with_wider_copies(self, share: float = 0.2, factor: float = 1.5) -> Mixture:
        """Of each component, for the tails that few points were there to show."""
        weight = torch.cat([(1 - share) * self.weight, share * self.weight], 1)
        return Mixture(weight, self.centre.repeat(1, 2, 1, 1), torch.cat([self.root, factor * self.root], 1), self.df)

    def sample(self, count: int, noise: Noise) -> Tensor:
        """Points of shape (dataset, dimension, count)."""
        datasets, components, dimension, _ = self.root.shape
        chi_square = noise.chi_square(self.df, datasets, 1, count)
        standard = noise.normal(datasets, dimension, count) * (self.df / chi_square.clamp(min=1e-9)).sqrt()
        if components == 1:
            return torch.baddbmm(self.centre[:, 0], self.root[:, 0], standard)
        chosen = (noise.uniform(datasets, 1, count) > self.weight[:, :-1].cumsum(1)).sum(1)
        in_each = torch.baddbmm(self.centre.flatten(1, 2), self.root.flatten(1, 2), standard)
        chosen = chosen[:, None, None].expand(-1, 1, dimension, -1)
        return in_each.view(datasets, components, dimension, count).gather(1, chosen)[:, 0]

    def log_density(self, points: Tensor) -> Tensor:
        return self._log_joint(points)[0].logsumexp(1)

    def squared_distances(self, points: Tensor) -> Tensor:
        """From each component's centre, in its own scale, as (dataset, component, point)."""
        return (self._log_joint(points)[1] - 1) * self.df

    def refit(self, points: Tensor) -> Mixture:
        """A few steps of the EM algorithm towards these points."""
        mixture, components, dimension = self, *self.root.shape[1:3]
        points = thinned(points, 200 * max(components, 3) * dimension).contiguous()
        # Each component is anchored by imaginary points where it stood, so that none collapses.
        anchor = 4.0 + dimension**2 / 2
        for _ in range(1 if components == 1 else 2):
            log_joint, stretch = mixture._log_joint(points)
            share = log_joint.softmax(1)
            pull = (share * (1 + dimension / self.df) / stretch)[:, :, None]  # far points pull less
            offsets = points[:, None] - mixture.centre
            pulled, total = offsets * pull, pull.sum(-1, keepdim=True) + anchor
            shift = pulled.sum(-1, keepdim=True) / total
            scatter = (pulled @ offsets.mT + anchor * mixture.root @ mixture.root.mT) / total - shift @ shift.mT
            root, failed = torch.linalg.cholesky_ex(scatter)
            root = torch.where(failed[..., None, None] > 0, mixture.root, root)
            weight = share.mean(-1, keepdim=True) + 0.01
            mixture = Mixture(weight / weight.sum(1, keepdim=True), mixture.centre + shift, root, self.df)
        return mixture

    @cached_property
    def _whitening(self) -> tuple[Tensor, Tensor, Tensor]:
        """The map to each component's standard coordinates, and the log of its weighted peak."""
        dimension = self.root.shape[-1]
        inverse = torch.linalg.inv_ex(self.root * math.sqrt(self.df)).inverse
        peak = math.lgamma((self.df + dimension) / 2) - math.lgamma(self.df / 2) - dimension / 2 * math.log(math.pi)
        log_peak = peak + self.weight.log() + torch.linalg.slogdet(inverse).logabsdet[..., None]
        return -(inverse @ self.centre).flatten(1, 2), inverse.flatten(1, 2), log_peak

    def _log_joint(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """log(weight × density) for each component, and 1 + the squared distance from it over df."""
        shift, matrix, log_peak = self._whitening
        datasets, dimension, count = points.shape
        standard = torch.baddbmm(shift, matrix, points)
        stretch = standard.mul_(standard).view(datasets, -1, dimension, count).sum(2).add_(1)
        return torch.add(log_peak, stretch.log(), alpha=-(self.df + dimension) / 2), stretch
