"""The temporal cost: each point of a face keeps to where it is in the frames around, unless it clearly moves."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.base import PointCost
from morphlight.costs.surface import Local, Surface
from morphlight.model.morphable import Scene
from morphlight.settings.schema import TemporalSettings


@dataclass(frozen=True)
class Paths:
    """Where points of one face are in some frames, at which times in seconds, and at which scale."""

    pixels: Float[Tensor, "T 2 N"]
    times: Float[Tensor, " T"]
    pixels_per_mm: Float[Tensor, " T"]

    @torch.no_grad()
    def steadied(self, settings: TemporalSettings) -> tuple[Float[Tensor, "T 2 N"], Float[Tensor, "T N"]]:
        """Return each point's mean over the frames that are near in both time and place, and how many others count.

        This bilateral filter reaches as far ahead as back, so it adds no lag. A blink frees the lids alone.
        """
        offsets = self.pixels - self.pixels[:, None]
        moved = offsets.square().sum(2) / (settings.movement_mm * self.pixels_per_mm[:, None, None]) ** 2
        waited = ((self.times - self.times[:, None]) / settings.reach_seconds).square().to(moved)
        weights = torch.exp(-0.5 * (moved + waited[..., None]).clamp(max=40))
        total = weights.sum(1)
        return self.pixels + (weights[:, :, None] * offsets).sum(1) / total[:, None], total - 1


class TemporalCost(PointCost):
    """The distance of points from their `Paths.steadied` places, over `sigma` pixels, times the frames that agree."""

    name = "temporal"

    def __init__(
        self,
        surface: Surface,
        steadied: Float[Tensor, "B 2 N"],
        weights: Float[Tensor, "B N"],
        sigma: Float[Tensor, " B"],
    ) -> None:
        self.surface, self.steadied, self.weights, self.sigma = surface, steadied, weights, sigma

    @classmethod
    def of(
        cls, surface: Surface, clip: Scene, times: Float[Tensor, " T"], settings: TemporalSettings
    ) -> "TemporalCost":
        """Return the loss of a batch whose rows are one face's frames, with their cameras in the same pixels."""
        scale = clip.camera.pixels_per_mm.detach()
        steadied, agreeing = Paths(surface(clip).pixels, times, scale).steadied(settings)
        return cls(surface, steadied, settings.weight * agreeing, settings.sigma_mm * scale)

    def residuals(self, local: Local) -> Float[Tensor, "B 2 N"]:
        """Return each point's offset."""
        return (local.pixels - self.steadied) / self.sigma[:, None, None]
