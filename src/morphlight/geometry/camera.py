"""The pinhole camera, in OpenCV's convention, with the top-left pixel's centre at (0, 0)."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

NEAR_PLANE_MM = 1.0


def perspective(
    position: Float[Tensor, "B 3 N"], focal: Float[Tensor, "B #2 #N"], centre: Float[Tensor, "B 2 1"]
) -> Float[Tensor, "B 2 N"]:
    """Project camera-frame points, held channels first, to pixels."""
    return torch.addcmul(centre, position[:, :2], focal / position[:, 2:].clamp(min=NEAR_PLANE_MM))


@dataclass(frozen=True)
class Camera:
    """``pixel ~ intrinsics @ (rotation @ point + translation)``, with square pixels and lengths in millimetres."""

    rotation: Float[Tensor, "B 3 3"]
    translation: Float[Tensor, "B 3"]
    focal: Float[Tensor, " B"]
    centre: Float[Tensor, "B 2"]

    @property
    def intrinsics(self) -> Float[Tensor, "B 3 3"]:
        """The calibration matrix."""
        zero = torch.zeros_like(self.focal)
        entries = [self.focal, zero, self.centre[:, 0], zero, self.focal, self.centre[:, 1], zero, zero, zero + 1]
        return torch.stack(entries, -1).unflatten(-1, (3, 3))

    @property
    def pixels_per_mm(self) -> Float[Tensor, " B"]:
        """The picture's scale at the head's origin."""
        return self.focal / self.translation[:, 2]

    def transform(self, points: Float[Tensor, "B N 3"]) -> Float[Tensor, "B N 3"]:
        """Move head-frame points into the camera frame."""
        # Half precision cannot hold a point a metre away to a fraction of a pixel.
        with torch.autocast(points.device.type, enabled=False):
            return points.to(self.rotation.dtype) @ self.rotation.mT + self.translation[:, None]

    def screen(self, points: Float[Tensor, "B N 3"]) -> Float[Tensor, "B N 3"]:
        """Return each head-frame point's pixel and its depth."""
        position = self.transform(points).mT
        pixels = perspective(position, self.focal[:, None, None], self.centre[..., None])
        return torch.cat([pixels, position[:, 2:]], 1).mT

    def project(self, points: Float[Tensor, "B N 3"]) -> Float[Tensor, "B N 2"]:
        """Return each head-frame point's pixel."""
        return self.screen(points)[..., :2]

    def resampled(self, corner: Float[Tensor, "B 2"] | float, zoom: Float[Tensor, " B"] | float) -> "Camera":
        """Return the camera of a window onto the picture, magnified by `zoom`.

        `corner` is the window's top-left corner, measured from the picture's corner and not from a pixel's centre.
        """
        zoom = zoom * torch.ones_like(self.focal)
        return replace(self, focal=self.focal * zoom, centre=(self.centre + 0.5 - corner) * zoom[:, None] - 0.5)
