"""The soft edge cost: the occluding contour, read in the distance transform of the photo's edges.

The thesis (eq. 3.15) reads the model's distance transform at the photo's edges, which takes a new transform at every
step. The other way round, the transform stays fixed while the model moves.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.base import PointCost
from morphlight.costs.contour import Edgels
from morphlight.costs.surface import Local, Surface


def soft_distance(
    pixels: Float[Tensor, "B 2 N"], edgels: Edgels, softness: Float[Tensor, " B"]
) -> Float[Tensor, "B N"]:
    """Evaluate the signed distance transform of edgels at these points alone, exactly and to a fraction of a pixel.

    It blends the distances across the edgels that are nearest, to within about `softness` pixels. So it is smooth
    where the nearest changes, and a point may slide along an edge for free.
    """
    offsets = pixels[..., None] - edgels.pixels[:, :, None]
    nearness = -0.5 * offsets.square().sum(1) / softness[:, None, None] ** 2
    shares = torch.softmax(nearness + edgels.confidence.clamp(min=1e-20).log()[:, None], 2)
    return (shares * (offsets * edgels.normals[:, :, None]).sum(1)).sum(2)


class EdgeCost(PointCost):
    """The distance from points of the occluding contour to the photo's edges, over `sigma` pixels, made robust."""

    name = "edge"
    robust_scale = 2.0

    def __init__(
        self, surface: Surface, edgels: Edgels, weights: Float[Tensor, "B N"], sigma: Float[Tensor, " B"]
    ) -> None:
        self.surface, self.edgels, self.weights, self.sigma = surface, edgels, weights, sigma

    def residuals(self, local: Local) -> Float[Tensor, "B 1 N"]:
        """Return each point's signed distance."""
        return (soft_distance(local.pixels, self.edgels, 2 * self.sigma) / self.sigma[:, None])[:, None]
