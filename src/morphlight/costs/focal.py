"""Holds the camera to a focal length that is known."""

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.base import PointCost
from morphlight.costs.surface import Local, Surface


class FocalCost(PointCost):
    """The squared difference of the logarithms, over `sigma`. It is nothing where `focal` is NaN."""

    name = "focal"

    def __init__(self, surface: Surface, focal: Float[Tensor, " B"], sigma: Float[Tensor, " B"]) -> None:
        # The lens is the same at every point, so one is enough.
        self.surface = Surface(surface.geometry[:1, :3])
        self.log_focal = focal.log().nan_to_num()[:, None, None]
        self.precision = torch.where(focal.isfinite(), 1 / sigma, 0)[:, None, None]

    def residuals(self, local: Local) -> Float[Tensor, "B 1 1"]:
        """Return the difference, in units of its error."""
        return (local.focal.log() - self.log_focal) * self.precision
