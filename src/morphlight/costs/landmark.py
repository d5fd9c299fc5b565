"""The distance from points of the model to where they were seen."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.base import PointCost
from morphlight.costs.surface import Local, Surface


class LandmarkCost(PointCost):
    """The Mahalanobis distance between projected points and their targets, which are NaN where they weren't seen.

    `sigma` is each point's error in pixels. `whitening`, from `neighbourly_errors`, allows for errors that go together.
    """

    name = "landmark"

    def __init__(
        self,
        surface: Surface,
        targets: Float[Tensor, "B N 2"],
        sigma: Float[Tensor, "#B #N"] | float = 1.0,
        whitening: Float[Tensor, "N N"] | None = None,
    ) -> None:
        seen = targets.isfinite().all(-1)
        # Looking would stall a GPU.
        if whitening is not None and seen.is_cpu and (seen.any(1) != seen.all(1)).any():
            raise ValueError("A whitening ties the points together, so each face must have all of them or none.")
        self.surface, self.whitening = surface, whitening
        self.targets = torch.where(seen[..., None], targets, 0).mT
        self.precision = seen.to(targets.dtype) / sigma

    def residuals(self, local: Local) -> Float[Tensor, "B 2 N"]:
        """Return each point's offset, in units of its error."""
        return (local.pixels - self.targets) * self.precision[:, None]


def neighbourly_errors(surface: Surface, own: float, shared: Sequence[tuple[float, float]]) -> Float[Tensor, "N N"]:
    """Return the whitening of errors that have a part of their `own`, and parts `shared` as (size, reach in mm).

    A landmark network misplaces whole features. Allowing for that leaves small distances, such as the gap between
    the lips, far better known than where the mouth is.
    """
    points = surface.geometry[:, :3, -1].double()
    distances = torch.cdist(points, points)
    covariance = own**2 * torch.eye(len(points)).to(points)
    for size, reach_mm in shared:
        covariance += size**2 * torch.exp(-0.5 * (distances / reach_mm) ** 2)
    whitening = torch.linalg.cholesky(covariance).inverse()
    # Denormal numbers would slow every product with this matrix.
    return torch.where(whitening.abs() < 1e-9, 0, whitening).to(surface.geometry).contiguous()
