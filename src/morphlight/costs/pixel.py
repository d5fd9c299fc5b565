"""The difference between the photo and the shaded model, in YCbCr (thesis eq. 3.13), made robust."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from morphlight.costs.base import PointCost
from morphlight.costs.surface import Local, Surface, shrunk
from morphlight.geometry.constants import constant
from morphlight.geometry.sampling import sample_pixels, sample_unit
from morphlight.render.colour import YCBCR_ROWS
from morphlight.render.renderer import Renderer, unit

# The channel that each sample measures, in turn. Luma carries the geometry, and one channel a sample makes a third
# of the Jacobian's rows.
_CHANNEL_CYCLE = (0, 0, 1, 0, 0, 2)
_DEPTH_TOLERANCE_MM = 3.0


class PixelCost(PointCost):
    """Compares sRGB photos with the model at skin samples, under Cauchy's loss.

    `weights` say how much each sample counts: `visibility` gives the usual ones. `shrink` blurs the photo for a
    coarse fit. Faces marked `grey` are compared in luma alone, and differences are multiplied by `gain`.
    `shadows` come from `Renderer.shadows`.
    """

    name = "pixel"

    def __init__(
        self,
        surface: Surface,
        renderer: Renderer,
        image: Float[Tensor, "B 3 H W"],
        weights: Float[Tensor, "B N"],
        *,
        robust_scale: float | None = 0.05,
        chroma_weight: float = 2.0,
        shrink: int = 1,
        grey: Bool[Tensor, " B"] | None = None,
        gain: Float[Tensor, " B"] | None = None,
        shadows: Float[Tensor, "B lamps 3 N"] | None = None,
    ) -> None:
        self.shadows = shadows
        self.surface, self.renderer, self.weights, self.robust_scale = surface, renderer, weights, robust_scale
        self.image = shrunk(image, shrink)
        self.to_unit = 2 / constant((image.shape[3], image.shape[2]), image)[:, None]
        rows = constant(YCBCR_ROWS, image) * constant((1, chroma_weight, chroma_weight), image)[:, None]
        count = weights.shape[1]
        cycle = rows[constant(_CHANNEL_CYCLE, image, torch.long)]
        self.channels = cycle.repeat(count // len(_CHANNEL_CYCLE) + 1, 1)[:count].T.contiguous()
        if grey is not None:
            self.channels = torch.where(grey[:, None, None], rows[0, :, None], self.channels)
        if gain is not None:
            self.channels = self.channels * gain[:, None, None]

    def colours(self, local: Local) -> tuple[Float[Tensor, "B 3 N"], Float[Tensor, "B 3 N"]]:
        """Return the model's colour at each sample, and the photo's."""
        drawn = self.renderer.shade(local.light, local.albedo, unit(local.normal), local.position, self.shadows)
        # A bilinear picture's slope jumps at every pixel, which would blow rounding errors up into different fits.
        return drawn, sample_unit(self.image, (local.pixels + 0.5) * self.to_unit - 1, "bicubic")

    def residuals(self, local: Local) -> Float[Tensor, "B 1 N"]:
        """Return each sample's difference in its one channel."""
        drawn, seen = self.colours(local)
        return ((drawn - seen) * self.channels).sum(1, keepdim=True)


@torch.no_grad()
def visibility(local: Local, depth: Float[Tensor, "B H W"]) -> Float[Tensor, "B N"]:
    """Return how squarely the camera sees each sample: 0 if hidden, or so oblique as to mix with the ground."""
    facing = -(unit(local.normal) * unit(local.position)).sum(1)
    # Blending depths, not picking the nearest pixel's, keeps the weight continuous in the pose.
    front = sample_pixels(depth.reciprocal()[:, None], local.pixels)[:, 0].reciprocal()
    behind = (local.position[:, 2] - front).clamp(min=0) / _DEPTH_TOLERANCE_MM
    return ((facing - 0.15) / 0.45).clamp(0, 1) * (2 - behind).clamp(0, 1)
