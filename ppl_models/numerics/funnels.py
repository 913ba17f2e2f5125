"""A hierarchy may have no mode: its density rises for ever into the neck of a funnel, where there is next to no mass.

A climb that goes that way is stopped, and ends at the place where it passed the most mass.
"""

import torch
from torch import Tensor

RISE = 50  # in nats of density, without any gain in mass
LONGEST_AXIS = 0.5  # in the prior's sds. Away from a mode, the curvature can make a direction seem endless


def log_mass(root: Tensor, height: Tensor) -> Tensor:
    """Of a Gaussian with this root and this log density at its peak, but for a constant."""
    return height + torch.linalg.slogdet(root).logabsdet


class FunnelWatch:
    """Over climbs of shape (dataset, start)."""

    def __init__(self, point: Tensor, root: Tensor, height: Tensor) -> None:
        self.point, self.root, self.height = point.clone(), root.clone(), height.clone()
        self.heaviest = torch.full_like(height, -torch.inf)
        self.in_funnel = torch.zeros_like(height, dtype=torch.bool)

    def see(self, point: Tensor, root: Tensor, height: Tensor) -> None:
        mass = log_mass(root, height)
        gained = (mass > self.heaviest) & ~self.in_funnel
        self.point[gained], self.root[gained] = point[gained], root[gained]
        self.height[gained], self.heaviest[gained] = height[gained], mass[gained]
        self.in_funnel |= height > self.height + RISE

    def instead_of(self, point: Tensor, root: Tensor, height: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Where the climbs end, with the root and the log mass there."""
        shortened = self.root * (LONGEST_AXIS / self.root.norm(dim=-2, keepdim=True)).clamp(max=1)
        chosen = self.in_funnel[..., None, None]
        point, root = self.point.where(chosen, point), shortened.where(chosen, root)
        return point, root, log_mass(root, self.height.where(self.in_funnel, height))
