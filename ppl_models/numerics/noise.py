"""Random numbers from a generator of one's own."""

import numpy as np
import torch
from torch import Tensor


class Noise:
    """Drawn in single precision, which is several times faster and ample for noise, and used in double."""

    def __init__(self, random: np.random.Generator, device: torch.device) -> None:
        self.generator = torch.Generator(device).manual_seed(int(random.integers(2**63)))
        self.device = device

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device, dtype=torch.float32).double()

    def uniform(self, *shape: int) -> Tensor:
        """On (0, 1], so that its log is finite."""
        drawn = torch.rand(shape, generator=self.generator, device=self.device, dtype=torch.float32)
        return (1 - drawn).double()

    def chi_square(self, df: int, *shape: int) -> Tensor:
        """For even `df`, as a sum of exponentials."""
        drawn = torch.rand((df // 2, *shape), generator=self.generator, device=self.device, dtype=torch.float32)
        return -2 * (1 - drawn).log_().sum(0).double()

    def even_normal(self, dimension: int, count: int) -> Tensor:
        """Quasi-random columns in mirrored pairs, with a mean of exactly 0 and a covariance of exactly I.

        An average over them is exact for a quadratic, and so nearly exact for a log posterior.
        """
        pairs = max(count // 2, 4 * dimension)
        sobol = torch.quasirandom.SobolEngine(dimension).draw(pairs, dtype=torch.float64).to(self.device)
        shifted = (sobol + self.uniform(dimension)) % 1
        half = torch.special.ndtri(shifted.clamp(0.1 / pairs, 1 - 0.1 / pairs)).T
        half = torch.linalg.solve_triangular(torch.linalg.cholesky(half @ half.T / pairs), half, upper=False)
        return torch.cat([half, -half], dim=1)
