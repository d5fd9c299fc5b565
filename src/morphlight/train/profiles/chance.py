"""Random values for each picture of a batch, on torch's default device."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Chance:
    """Draws values shaped to broadcast over `count` pictures with `axes` axes each, channels first."""

    count: int
    axes: int

    def _shape(self, channels: int) -> tuple[int, ...]:
        return (self.count, channels, *[1] * (self.axes - 1))

    def uniform(self, low: float, high: float, channels: int = 1) -> Float[Tensor, "*shape"]:
        """Draw evenly between two limits."""
        return torch.empty(self._shape(channels)).uniform_(low, high)

    def normal(self, sigma: float, channels: int = 1) -> Float[Tensor, "*shape"]:
        """Draw about zero."""
        return torch.empty(self._shape(channels)).normal_(0, sigma)

    def sometimes(self, probability: float) -> Float[Tensor, "*shape"]:
        """Draw ones with this probability, and otherwise zeros."""
        return torch.empty(self._shape(1)).bernoulli_(probability)

    def noise(self, size: int, rows: int, columns: int, channels: int = 1) -> Float[Tensor, "B C size size"]:
        """Draw smooth pictures with so many independent values down and across."""
        values = torch.randn(self.count, channels, rows, columns)
        return functional.interpolate(values, (size, size), mode="bilinear")

    def hair_colour(self) -> Float[Tensor, "*shape"]:
        """Draw sRGB colours from black through brown and blond to grey."""
        return (0.04 + 0.8 * self.uniform(0, 1) ** 2.5) * (1 - self.uniform(0, 0.55) * self.ramp())

    def ramp(self) -> Float[Tensor, "*shape"]:
        """Return 0 for red, a half for green and 1 for blue."""
        return torch.linspace(0, 1, 3).view(self._shape(3)[1:])


def soft(distance: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    """Turn a distance inside an edge, in widths of that edge, into a coverage."""
    return (distance + 0.5).clamp_(0, 1)
