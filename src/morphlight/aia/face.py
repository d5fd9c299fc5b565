"""A face fitted with the AIA model."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.aia.drawing import draw, into_photo
from morphlight.aia.model import AIAModel
from morphlight.aia.quality import AIAQuality
from morphlight.geometry.precision import full_precision
from morphlight.geometry.procrustes import align
from morphlight.io.images import ImageLike, as_picture
from morphlight.views.staging import Lighting, lamp_direction


@dataclass(frozen=True, eq=False)
class AIAFace:
    """One face's fit, on the CPU. Coefficients are in standard deviations.

    `direction` is the unit vector towards the light in the camera frame, or None if the model knows no directions.
    """

    status: Literal["ok", "poor_fit"]
    message: str | None
    image_size: tuple[int, int]
    iterations: int
    quality: AIAQuality
    landmarks: Float[np.ndarray, "N 2"] = field(repr=False)
    shape: Float[np.ndarray, " K"] = field(repr=False)
    identity: Float[np.ndarray, " I"] = field(repr=False)
    illumination: Float[np.ndarray, " L"] = field(repr=False)
    direction: Float[np.ndarray, " 3"] | None
    model: AIAModel = field(repr=False)

    @property
    def box(self) -> Float[np.ndarray, " 4"]:
        """Left, top, right and bottom of the landmarks."""
        return np.concatenate([self.landmarks.min(0), self.landmarks.max(0)])

    @property
    def combined(self) -> Float[np.ndarray, " M"]:
        """The coefficients of the combined shape and identity model."""
        return self.model.combine(_row(self.shape), _row(self.identity))[0].numpy()

    @full_precision()
    def render(
        self, light: "Lighting | AIAFace" = "fitted", *, size: int = 256, into: ImageLike | None = None
    ) -> Float[Tensor, "3 H W"]:
        """Draw the model's grey version of the face: upright in a square of `size`, or in place in its photo.

        `light` is "fitted"; "neutral", which leaves the identity alone; a name such as "left"; a lamp's azimuth and
        elevation in degrees; or another face, whose light is taken.
        """
        texture = self._texture(light)
        if into is None:
            return draw(self.model, self.model.shape(_row(self.shape))[0], texture, size)
        return self._into(into, texture, add=False)

    @full_precision()
    def relight(self, photo: ImageLike, light: "Lighting | AIAFace" = "neutral") -> Float[Tensor, "3 H W"]:
        """Return the fitted photo, with its own colours and detail, but with `light` in the place of the fitted one."""
        return self._into(photo, self._texture(light) - self._texture("fitted"), add=True)

    def _into(self, photo: ImageLike, texture: Float[Tensor, "1 n"], add: bool) -> Float[Tensor, "3 H W"]:
        picture = as_picture(photo)
        if picture.size != self.image_size:
            raise ValueError(f"This is not the fitted photo: its size is {picture.size}, not {self.image_size}.")
        return into_photo(self.model, picture, _row(self.landmarks)[0], texture, add)

    def _texture(self, light: "Lighting | AIAFace") -> Float[Tensor, "1 n"]:
        return self.model.appearance(_row(self.identity), self._illumination(light))[0]

    def _illumination(self, light: "Lighting | AIAFace") -> Float[Tensor, "1 L"]:
        if isinstance(light, AIAFace):
            if light.model.info != self.model.info:
                raise ValueError(
                    "The light's face was fitted with another model, whose coefficients mean other things."
                )
            return _row(light.illumination)
        if light in ("fitted", "neutral"):
            return _row(self.illumination) * (light == "fitted")
        across, depth = lamp_direction(light).tensor_split([2], 1)
        if self.model.lights is None:
            raise ValueError("The model knows no light directions. Take another face's light, or train with lighting.")
        upright = across @ align(self.model.shape.mean, _row(self.landmarks)[0]).rotation
        return self.model.lights.illumination(torch.cat([upright, depth], 1))


def _row(values: Float[np.ndarray, "*shape"]) -> Float[Tensor, "1 *shape"]:
    return torch.tensor(values, dtype=torch.float32)[None]
