"""What every light model provides."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn


class Light(nn.Module, ABC):
    """A light model. It holds no state: each face brings its own parameters, in the camera frame."""

    # Soft white light from the camera, under which a face shows its albedo.
    neutral: Float[Tensor, " L"]
    # The prior's residuals are ``prior_root @ (parameters - neutral)``.
    prior_root: Float[Tensor, "R L"]

    @abstractmethod
    def forward(
        self,
        parameters: Float[Tensor, "B L #N"],
        albedo: Float[Tensor, "B 3 N"],
        normal: Float[Tensor, "B 3 N"],
        position: Float[Tensor, "B 3 N"],
        shadows: Float[Tensor, "B lamps 3 N"] | None = None,
    ) -> Float[Tensor, "B 3 N"]:
        """Return the linear RGB that reaches the camera from points of this linear albedo and unit normal.

        `shadows` are those of `casting_lamps`, from `cast_shadows`.
        """

    @abstractmethod
    def from_lamp(
        self, direction: Float[Tensor, "B 3"], strength: Float[Tensor, " B"], ambient: Float[Tensor, " B"]
    ) -> Float[Tensor, "B L"]:
        """Return the parameters of white ambient light and one white lamp, in this direction from the face."""

    @abstractmethod
    def describe(self, parameters: Float[Tensor, " L"]) -> dict[str, Any]:
        """Return one face's `light` entry of results.jsonl."""

    @abstractmethod
    def from_description(self, description: dict[str, Any]) -> Float[Tensor, " L"]:
        """Invert `describe`."""

    def shading(
        self,
        parameters: Float[Tensor, "B L #N"],
        normal: Float[Tensor, "B 3 N"],
        position: Float[Tensor, "B 3 N"],
        shadows: Float[Tensor, "B lamps 3 N"] | None = None,
    ) -> Float[Tensor, "B 3 N"]:
        """Return what multiplies the linear albedo: the light that white skin sends back, less the highlight."""
        black = torch.zeros_like(normal)
        on_black, on_white = (self(parameters, albedo, normal, position, shadows) for albedo in (black, black + 1))
        return on_white - on_black

    def casting_lamps(self, parameters: Float[Tensor, "B L"]) -> Float[Tensor, "B lamps 3"] | None:
        """Return the directions of the lamps that cast shadows, if any do."""
        return None

    @property
    def lower_bounds(self) -> Float[Tensor, " L"]:
        """The least that each parameter can be."""
        return torch.full_like(self.neutral, -torch.inf)
