"""Ambient light and distant lamps on Phong's surface, with cast shadows (thesis chapter 4)."""

import math
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.render.colour import YCBCR
from morphlight.render.light import Light

# The thesis's start: 40% of the light is ambient, and 60% comes from the lamp.
_AMBIENT, _LAMP = 0.4, 0.6
# The mean cosine between a face's normals and the direction to the camera.
_MEAN_FACING = 0.8
# Further lamps start faint, and apart so that each can find a light of its own.
_FILL_LAMPS = ((0.03, -0.02, -0.02), (-0.03, -0.02, -0.02))
_SHEEN, _SHEEN_SIGMA = 0.02, 0.03
_LAMP_SIGMA, _FILL_SIGMA, _TINT_SIGMA = 1.0, 0.15, 0.1
_FLAT_LIGHT = 0.05
_DARKEST = 1e-5
_LAMP_COLUMNS = 5
_FIRST_LAMP = 5


class Phong(Light):
    """Lamps on a glossy surface.

    The parameters are ambient RGB, the highlight's strength and the logarithm of the contrast; then, for each lamp,
    its direction times its green strength, and the logarithms of its red and its blue over its green. As a vector, a
    lamp lights a matt surface linearly, which spares the solver the poles of azimuth and elevation.

    The contrast is an exponent on the shading. It stands for a camera whose response is not sRGB's, which would
    otherwise pass for a lamp further round.
    """

    def __init__(
        self,
        lamps: int = 1,
        shadows: bool = True,
        shininess: float = 8.0,
        exposure_sigma: float = 0.2,
        colour_sigma: float = 0.03,
        contrast_sigma: float = 0.2,
    ) -> None:
        super().__init__()
        self.lamps, self.shadows, self.shininess = lamps, shadows, shininess
        vectors = [(0, 0, -_LAMP / _MEAN_FACING), *_FILL_LAMPS][:lamps]
        neutral = torch.tensor(
            [_AMBIENT] * 3 + [_SHEEN, 0] + [value for vector in vectors for value in (*vector, 0, 0)]
        )

        # The face's mean shading, to first order: a row for each of red, green and blue.
        shading = torch.eye(3, len(neutral))
        shading[:, _FIRST_LAMP + 2 :: _LAMP_COLUMNS] = -_MEAN_FACING
        shading[0, _FIRST_LAMP + 3] = shading[2, _FIRST_LAMP + 4] = _LAMP
        mixing = YCBCR.float() / torch.tensor([exposure_sigma, colour_sigma, colour_sigma])[:, None]
        spreads = [_LAMP_SIGMA] * 3 + [_SHEEN_SIGMA, contrast_sigma]
        for lamp in range(lamps):
            spreads += [_FILL_SIGMA if lamp else _LAMP_SIGMA] * 3 + [_TINT_SIGMA] * 2
        ambient_tint = YCBCR[1:].float() @ torch.eye(3, len(neutral)) / colour_sigma
        rows = [mixing @ shading, ambient_tint, torch.diag(1 / torch.tensor(spreads))]
        self.register_buffer("neutral", neutral, persistent=False)
        self.register_buffer("prior_root", torch.cat(rows), persistent=False)

    def forward(
        self,
        parameters: Float[Tensor, "B L #N"],
        albedo: Float[Tensor, "B 3 N"],
        normal: Float[Tensor, "B 3 N"],
        position: Float[Tensor, "B 3 N"],
        shadows: Float[Tensor, "B lamps 3 N"] | None = None,
    ) -> Float[Tensor, "B 3 N"]:
        """Return ``albedo (ambient + Σ lamp n·l)^contrast + sheen Σ lamp (r·v)^shininess``, less what is blocked."""
        ambient, sheen, contrast, *lamps = parameters.split([3, 1, 1] + [_LAMP_COLUMNS] * self.lamps, 1)
        away = position * _dot(position, position).clamp(min=1e-12).rsqrt()
        mirror = away - 2 * _dot(away, normal) * normal
        shading, gloss = ambient, 0 * ambient
        for number, lamp in enumerate(lamps):
            direction, colour = _direction_and_colour(lamp)
            facing = _dot(normal, direction).clamp(min=0)
            # A highlight fades out towards the terminator, where Phong's own would end in a step.
            highlight = _dot(mirror, direction).clamp(min=1e-2) ** self.shininess * (4 * facing).clamp(max=1)
            if shadows is not None:
                colour = colour * (1 - _dot(shadows[:, number], direction).clamp(0, 1))
            shading, gloss = torch.addcmul(shading, colour, facing), torch.addcmul(gloss, colour, highlight)
        return albedo * (shading.clamp(min=_DARKEST).log() * contrast.exp()).exp() + sheen * gloss

    def from_lamp(
        self, direction: Float[Tensor, "B 3"], strength: Float[Tensor, " B"], ambient: Float[Tensor, " B"]
    ) -> Float[Tensor, "B L"]:
        """Return the parameters of white ambient light and one white lamp. Any other lamps are faint."""
        vector = direction * (strength / direction.norm(dim=1))[:, None]
        rest = self.neutral.expand(len(direction), -1)
        return torch.cat(
            [
                ambient[:, None].expand(-1, 3),
                rest[:, 3:_FIRST_LAMP],
                vector,
                rest[:, _FIRST_LAMP + 3 :] * strength[:, None],
            ],
            1,
        )

    def casting_lamps(self, parameters: Float[Tensor, "B L"]) -> Float[Tensor, "B lamps 3"] | None:
        """Return the lamps' directions, unless shadows are switched off."""
        if not self.shadows:
            return None
        vectors = parameters[:, _FIRST_LAMP:].unflatten(1, (self.lamps, _LAMP_COLUMNS))[..., :3]
        # A lamp that is switched off has no direction; any will do.
        return torch.where(
            vectors.norm(dim=2, keepdim=True) > 1e-6, vectors, self.neutral[_FIRST_LAMP : _FIRST_LAMP + 3]
        )

    @property
    def lower_bounds(self) -> Float[Tensor, " L"]:
        """Neither ambient light nor a highlight can be negative."""
        return torch.cat([torch.zeros_like(self.neutral[:4]), super().lower_bounds[4:]])

    def describe(self, parameters: Float[Tensor, " L"]) -> dict[str, Any]:
        """Return every lamp, and the direction of the strongest unless the light is flat."""
        directions, colours = (
            part[..., 0] for part in _direction_and_colour(parameters[_FIRST_LAMP:].view(-1, _LAMP_COLUMNS, 1))
        )
        strength, main = colours.mean(1).max(0)
        return {
            "model": "phong",
            "direction": directions[main].tolist() if strength > _FLAT_LIGHT * parameters[:3].mean() else None,
            "ambient": parameters[:3].tolist(),
            "specular": float(parameters[3]),
            "contrast": float(parameters[4].exp()),
            "lamps": [
                {"direction": d, "colour": c} for d, c in zip(directions.tolist(), colours.tolist(), strict=True)
            ],
        }

    def from_description(self, description: dict[str, Any]) -> Float[Tensor, " L"]:
        """Invert `describe`."""
        parts = [torch.tensor([*description["ambient"], description["specular"], math.log(description["contrast"])])]
        for lamp in description["lamps"]:
            colour = torch.tensor(lamp["colour"]).clamp(min=1e-9)
            parts += [torch.tensor(lamp["direction"]) * colour[1], (colour[::2] / colour[1]).log()]
        return torch.cat(parts)


def _dot(first: Float[Tensor, "B 3 #N"], second: Float[Tensor, "B 3 #N"]) -> Float[Tensor, "B 1 N"]:
    return (first * second).sum(1, keepdim=True)


def _direction_and_colour(lamp: Float[Tensor, "B 5 N"]) -> tuple[Float[Tensor, "B 3 N"], Float[Tensor, "B 3 N"]]:
    vector, red, blue = lamp.split([3, 1, 1], 1)
    green = _dot(vector, vector).clamp(min=1e-12).sqrt()
    return vector / green, torch.cat([green * red.exp(), green, green * blue.exp()], 1)
