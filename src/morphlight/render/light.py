"""What every light model provides."""

from abc import ABC, abstractmethod
from typing import Any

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
    ) -> Float[Tensor, "B 3 N"]:
        """Return the linear RGB that reaches the camera from points of this linear albedo and unit normal."""

    @abstractmethod
    def describe(self, parameters: Float[Tensor, " L"]) -> dict[str, Any]:
        """Return one face's `light` entry of results.jsonl."""

    @abstractmethod
    def from_description(self, description: dict[str, Any]) -> Float[Tensor, " L"]:
        """Invert `describe`."""
