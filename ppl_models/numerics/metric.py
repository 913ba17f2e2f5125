"""Axes in which a posterior is round, learned from draws and the gradients at them.

A Gaussian's gradients vary as the inverse of its covariance. So the geometric mean of the draws' covariance and the
inverse of the gradients' is exact for a Gaussian, wherever the draws lie. nutpie adapts its metric in the same way.
"""

import torch
from torch import Tensor


def covariance(points: Tensor) -> Tensor:
    """Of columns (dataset, dimension, point)."""
    offsets = points - points.mean(-1, keepdim=True)
    return (offsets @ offsets.mT / points.shape[-1]).nan_to_num(0, 0, 0)


def power(matrix: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    floor = 1e-14 * values[..., -1:]  # below which there is only rounding
    return vectors * values.maximum(floor)[..., None, :] ** exponent @ vectors.mT


def rounder_axes(axes: Tensor, points: Tensor, gradients: Tensor) -> Tensor:
    """Better axes, as columns. The fewer the points, the nearer they stay to the old ones."""
    dimension, count = points.shape[1:]
    anchor = torch.eye(dimension).to(axes) * dimension / count
    of_points = covariance(torch.linalg.solve_ex(axes, points).result) + anchor
    of_gradients = covariance(axes.mT @ gradients) + anchor
    root = power(of_gradients, 0.5)
    return axes @ power(of_gradients, -0.5) @ power(root @ of_points @ root, 0.25)


def longest_sd(axes: Tensor, points: Tensor) -> Tensor:
    """The points' sd in their widest direction, measured along the axes."""
    return torch.linalg.eigvalsh(covariance(torch.linalg.solve_ex(axes, points).result))[:, -1].sqrt()
