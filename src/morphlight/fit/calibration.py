"""The face mesh network's systematic errors and its noise, both as polynomials in the direction of view."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.geometry.procrustes import align
from morphlight.model.morphable import MorphableModel


@dataclass(frozen=True)
class NetworkView:
    """How the network's own 3D points say that a head is seen, under a distant camera."""

    rotation: Float[Tensor, "B 3 3"]
    pixels_per_mm: Float[Tensor, " B"]
    origin: Float[Tensor, "B 2"]

    @classmethod
    def of(cls, model: MorphableModel, points: Float[Tensor, "B D 3"]) -> "NetworkView":
        """Align the mean head to the network's points."""
        placement = align(model.detector_points.interpolate(model.mean_shape, model.triangles), points)
        return cls(placement.rotation, placement.scale, placement.translation[:, :2])

    @property
    def terms(self) -> Float[Tensor, "B terms"]:
        """The monomials that the calibration multiplies."""
        x, y = self.rotation[:, 2, 0], self.rotation[:, 2, 1].clamp(-0.5, 0.5)
        return torch.stack([torch.ones_like(x), x, y, x * x, x * y, x**3, x**4, x**5], 1)

    @property
    def axes(self) -> Float[Tensor, "B 2 2"]:
        """As rows, a millimetre across the face and a millimetre up it, in pixels."""
        up = torch.nn.functional.normalize(self.rotation[:, :2, 1], dim=1) * self.pixels_per_mm[:, None]
        return torch.stack([torch.stack([-up[:, 1], up[:, 0]], 1), up], 1)


def corrected(
    model: MorphableModel, points: Float[Tensor, "B D 3"], view: NetworkView
) -> tuple[Float[Tensor, "B D 2"], Float[Tensor, "B D"]]:
    """Return where the model's detector points are likely to be, and each one's error, in pixels."""
    values = torch.einsum("bt,tdc->bdc", view.terms, model.detector_calibration)
    return points[..., :2] + values[..., :2] @ view.axes, values[..., 2].exp() * view.pixels_per_mm[:, None]
