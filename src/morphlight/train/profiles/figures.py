"""What is drawn of a batch of people, before it is lit."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

SCENE_MM, SCENE_SIZE = 300.0, 132


@dataclass(frozen=True)
class Figures:
    """Pictures as lists of pixels. `colour` is sRGB, `normal` is in the head frame, and `depth` is in millimetres."""

    colour: Float[Tensor, "B 3 N"]
    alpha: Float[Tensor, "B 1 N"]
    normal: Float[Tensor, "B 3 N"]
    depth: Float[Tensor, "B 1 N"]

    def under(self, other: "Figures") -> "Figures":
        """Lay other figures over these."""
        alpha = torch.lerp(self.alpha, torch.ones_like(self.alpha), other.alpha)
        share = other.alpha / alpha.clamp(min=1e-6)
        colour, normal = torch.lerp(self.colour, other.colour, share), torch.lerp(self.normal, other.normal, share)
        return Figures(colour, alpha, normal, torch.where(share > 0.5, other.depth, self.depth))

    def painted(self, colour: Float[Tensor, "B 3 #N"], share: Float[Tensor, "B 1 N"]) -> "Figures":
        """Change the colour alone."""
        return replace(self, colour=torch.lerp(self.colour, colour, share))
