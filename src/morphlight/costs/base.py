"""What every cost on surface points has in common."""

from abc import ABC, abstractmethod

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.surface import Local, Surface
from morphlight.model.morphable import Scene


class PointCost(ABC):
    """A weighted, robust sum of squared residuals at surface points. Calling it gives one loss for each face.

    A subclass defines `residuals`, in which each point's residuals depend on that point's `Local` values alone.
    One backward pass for each channel then gives the whole Jacobian, so no cost has derivatives of its own.
    """

    name: str
    surface: Surface
    weights: Float[Tensor, "#B #N"] | float = 1.0
    # Residuals larger than this count as outliers, under Cauchy's loss.
    robust_scale: float | None = None
    # Applied across the points, to make residuals independent whose errors are not.
    whitening: Float[Tensor, "N N"] | None = None

    @abstractmethod
    def residuals(self, local: Local) -> Float[Tensor, "B C N"]:
        """Return C residuals at each point."""

    def __call__(self, scene: Scene) -> Float[Tensor, " B"]:
        """Return each face's cost, differentiable in everything in the scene."""
        with torch.autocast(scene.light.device.type, enabled=False):
            return self.penalise(self.whiten(self.residuals(self.surface(scene))))[0]

    def whiten(self, residuals: Float[Tensor, "B C N"]) -> Float[Tensor, "B C N"]:
        """Apply `whitening`."""
        return residuals if self.whitening is None else residuals @ self.whitening.mT

    def penalise(self, residuals: Float[Tensor, "B C N"]) -> tuple[Float[Tensor, " B"], Float[Tensor, "B N"]]:
        """Return the cost of whitened residuals, and its slope in each point's squared residual: the IRLS weight."""
        squared = residuals.square().sum(1)
        if self.robust_scale is None:
            return (self.weights * squared).sum(1), self.weights * torch.ones_like(squared)
        ratio = squared / self.robust_scale**2
        return (self.weights * ratio.log1p()).sum(1) * self.robust_scale**2, self.weights / (1 + ratio)
