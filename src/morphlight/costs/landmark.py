"""The distance from points of the model to where they were seen."""

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.base import PointCost
from morphlight.costs.surface import Local, Surface


class LandmarkCost(PointCost):
    """The Mahalanobis distance between projected points and their targets.

    `sigma` is each point's own error in pixels, infinite where a point was not seen. A landmark network also misplaces
    whole features: `shared_sigma` is that error, common to points within `shared_reach_mm`. Allowing for it leaves
    small distances, such as the gap between the lips, far better known than where the mouth is.
    """

    name = "landmark"

    def __init__(
        self,
        surface: Surface,
        targets: Float[Tensor, "B N 2"],
        sigma: Float[Tensor, "#B #N"] | float = 1.0,
        shared_sigma: Float[Tensor, " B"] | None = None,
        shared_reach_mm: float = 25.0,
    ) -> None:
        self.surface = surface
        seen = targets.isfinite().all(-1)
        self.targets = torch.where(seen[..., None], targets, 0).mT
        self.precision = seen.to(targets.dtype) / sigma
        if shared_sigma is not None:
            points = surface.geometry[..., :3, -1]
            nearness = torch.exp(-0.5 * (torch.cdist(points, points) / shared_reach_mm).clamp(max=6) ** 2)
            relative = self.precision * shared_sigma[:, None]
            identity = torch.eye(len(points), dtype=points.dtype, device=points.device)
            factor = torch.linalg.cholesky_ex(identity + nearness * relative[:, None] * relative[..., None]).L
            self.whitening = torch.linalg.solve_triangular(factor, identity, upper=False)

    def residuals(self, local: Local) -> Float[Tensor, "B 2 N"]:
        """Return each point's offset, in units of its own error."""
        return (local.pixels - self.targets) * self.precision[:, None]
