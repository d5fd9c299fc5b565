"""Distant light on a matt surface, as three bands of spherical harmonics (Ramamoorthi and Hanrahan, 2001)."""

import math
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.geometry.constants import constant
from morphlight.render.colour import YCBCR
from morphlight.render.light import Light

_BAND_0 = math.sqrt(1 / (4 * math.pi))
_BAND_1 = math.sqrt(3 / (4 * math.pi))
_BAND_2 = math.sqrt(15 / (4 * math.pi))
# Convolution with the clamped cosine, over pi.
_MATT_RESPONSE = (1, 2 / 3, 2 / 3, 2 / 3, 1 / 4, 1 / 4, 1 / 4, 1 / 4, 1 / 4)
_FLAT_LIGHT = 0.05
_FACE_SPREAD_DEGREES = 55
_LAMP_SPREAD_DEGREES = 85
# How much of the light's variation over the face differs between colours.
_COLOURED_SHARE = 0.1


def harmonics(normal: Float[Tensor, "B 3 N"]) -> Float[Tensor, "B 9 N"]:
    """Return the orthonormal real harmonics in the order 1, y, z, x, xy, yz, 3z² - 1, xz, x² - y²."""
    x, y, z = normal.unbind(1)
    scaled_x, scaled_y = _BAND_2 * x, _BAND_2 * y
    terms = [
        torch.full_like(x, _BAND_0),
        _BAND_1 * y,
        _BAND_1 * z,
        _BAND_1 * x,
        scaled_x * y,
        scaled_y * z,
        (z * z - 1 / 3) * (_BAND_2 * math.sqrt(3) / 2),
        scaled_x * z,
        (scaled_x * x - scaled_y * y) / 2,
    ]
    return torch.stack(terms, 1)


class SphericalHarmonics(Light):
    """Nine coefficients for each of red, green and blue, whose sum over `harmonics` multiplies the albedo.

    A photo cannot tell dark skin from dim light. The prior settles that on the face's mean shading (`exposure_sigma`)
    and its colour (`colour_sigma`). Nor does a face show what lights its back, so the prior's shape is that of real
    lamps before and beside it, widened by `direction_sigma` for what no lamp explains.
    """

    def __init__(self, exposure_sigma: float = 0.2, colour_sigma: float = 0.03, direction_sigma: float = 0.1) -> None:
        super().__init__()
        on_face = harmonics(directions_within(_FACE_SPREAD_DEGREES).T[None])[0].mean(1)
        ambient = torch.eye(9)[0] / _BAND_0
        lamps = self.directed(directions_within(_LAMP_SPREAD_DEGREES))[:, :9]
        # Ambient light makes each lamp up to a mean shading of 1, so that exposure is a matter apart.
        lamps = lamps + (1 - lamps @ on_face)[:, None] * ambient
        neutral = torch.lerp(ambient, lamps.mean(0), 0.7)
        spread = (lamps - neutral).T @ (lamps - neutral) / len(lamps) + direction_sigma**2 * torch.eye(9)
        keep_shading = torch.eye(9) - torch.outer(neutral, on_face)
        form = torch.linalg.cholesky(spread).inverse() @ keep_shading
        brightness, chroma = YCBCR[:1].float(), YCBCR[1:].float()
        rows = [
            torch.kron(brightness, on_face[None]) / exposure_sigma,
            torch.kron(chroma, on_face[None]) / colour_sigma,
            torch.kron(brightness, form.contiguous()),
            torch.kron(chroma, form.contiguous()) / _COLOURED_SHARE,
        ]
        self.register_buffer("neutral", neutral.repeat(3), persistent=False)
        self.register_buffer("prior_root", torch.cat(rows), persistent=False)

    @staticmethod
    def directed(direction: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 27"]:
        """Return the parameters of a white light in this direction, of strength 1 on a surface that faces it."""
        unit = (direction / direction.norm(dim=-1, keepdim=True)).reshape(-1, 3, 1)
        coefficients = harmonics(unit)[..., 0] * math.pi * constant(_MATT_RESPONSE, direction)
        return coefficients.repeat(1, 3).reshape(*direction.shape[:-1], 27)

    def forward(
        self,
        parameters: Float[Tensor, "B 27 #N"],
        albedo: Float[Tensor, "B 3 N"],
        normal: Float[Tensor, "B 3 N"],
        position: Float[Tensor, "B 3 N"],
        shadows: Float[Tensor, "B lamps 3 N"] | None = None,
    ) -> Float[Tensor, "B 3 N"]:
        """Return albedo times shading."""
        coefficients, basis = parameters.unflatten(1, (3, 9)), harmonics(normal)
        if parameters.shape[2] == 1:
            return albedo * (coefficients[..., 0] @ basis)
        return albedo * (coefficients * basis[:, None]).sum(2)

    def from_lamp(
        self, direction: Float[Tensor, "B 3"], strength: Float[Tensor, " B"], ambient: Float[Tensor, " B"]
    ) -> Float[Tensor, "B 27"]:
        """Return the parameters of white ambient light and one white lamp."""
        parameters = self.directed(direction) * strength[:, None]
        parameters[:, ::9] += ambient[:, None] / _BAND_0
        return parameters

    def describe(self, parameters: Float[Tensor, " 27"]) -> dict[str, Any]:
        """Return the coefficients, and the direction of their first band unless the light is flat."""
        coefficients = parameters.view(3, 9)
        brightness = YCBCR[0].to(parameters) @ coefficients
        towards = brightness[[3, 1, 2]]
        flat = towards.norm() <= _FLAT_LIGHT * brightness[0].abs()
        direction = None if flat else (towards / towards.norm()).tolist()
        return {"model": "sh", "direction": direction, "coefficients": coefficients.tolist()}

    def from_description(self, description: dict[str, Any]) -> Float[Tensor, " 27"]:
        """Invert `describe`."""
        return torch.tensor(description["coefficients"]).flatten()


def directions_within(degrees: float, count: int = 400) -> Float[Tensor, "N 3"]:
    """Spread unit vectors evenly, on a Fibonacci spiral, within an angle of the direction to the camera."""
    index = torch.arange(count) + 0.5
    z = (1 - math.cos(math.radians(degrees))) * index / len(index) - 1
    around = index * math.pi * (3 - math.sqrt(5))
    return torch.stack([(1 - z * z).sqrt() * around.cos(), (1 - z * z).sqrt() * around.sin(), z], 1)
