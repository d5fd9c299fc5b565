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
    places: Float[Tensor, "B 2 N"], edgels: Edgels, softness: Float[Tensor, " B"]
) -> tuple[Float[Tensor, "B N"], Float[Tensor, "B 2 N"]]:
    """Evaluate the signed distance transform of edgels, and its slope, at these places alone.

    It blends the distances across the edgels that are nearest, to within about `softness` pixels.
    """
    offsets = places[..., None] - edgels.pixels[:, :, None]
    nearness = -0.5 * offsets.square().sum(1) / softness[:, None, None] ** 2
    shares = torch.softmax(nearness + edgels.confidence.clamp(min=1e-20).log()[:, None], 2)
    return (shares * (offsets * edgels.normals[:, :, None]).sum(1)).sum(2), edgels.normals @ shares.mT


class EdgeCost(PointCost):
    """The distance from points of the occluding contour to the photo's edges, over `sigma` pixels, made robust.

    The transform is linearised at each point's own edgel. Read where the point is, it would reward sliding along a
    ragged edge, which lets JPEG noise move a jaw by millimetres.
    """

    name = "edge"
    robust_scale = 2.0

    def __init__(
        self, surface: Surface, edgels: Edgels, weights: Float[Tensor, "B N"], sigma: Float[Tensor, " B"]
    ) -> None:
        self.surface, self.edgels, self.weights, self.sigma = surface, edgels, weights, sigma
        self._distance, self._slope = soft_distance(edgels.pixels, edgels, 2 * sigma)

    def residuals(self, local: Local) -> Float[Tensor, "B 1 N"]:
        """Return each point's signed distance."""
        distance = self._distance + ((local.pixels - self.edgels.pixels) * self._slope).sum(1)
        return (distance / self.sigma[:, None])[:, None]
