"""Draws a textured head without jagged edges, and lays it on a plain ground."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from PIL import ImageColor
from torch import Tensor
from torch.nn import functional

from morphlight.geometry.camera import Camera
from morphlight.render.renderer import Renderer
from morphlight.views.filters import resized
from morphlight.views.skin import greyed

_OVERSAMPLING = 2
# Shading takes a few hundred bytes a pixel, so a large picture is drawn in strips.
PIXELS_PER_STRIP = 1 << 19


@dataclass(frozen=True)
class Subject:
    """A head that is ready to be drawn from anywhere."""

    renderer: Renderer
    vertices: Float[Tensor, "1 V 3"]
    texture: Float[Tensor, "3 S S"]
    light: Float[Tensor, "1 L"]
    grey: bool

    @torch.no_grad()
    def draw(self, camera: Camera, size: tuple[int, int]) -> Float[Tensor, "4 H W"]:
        """Return sRGB times coverage, and the coverage."""
        left, top, right, bottom = drawn_box(camera, self.vertices, size)
        layer = self._draw_all(camera.resampled(torch.tensor([[left, top]]), 1.0), (bottom - top, right - left))
        return functional.pad(layer, (left, size[1] - right, top, size[0] - bottom))

    def _draw_all(self, camera: Camera, size: tuple[int, int]) -> Float[Tensor, "4 H W"]:
        height, width = (side * _OVERSAMPLING for side in size)
        fine, rows = camera.resampled(0.0, _OVERSAMPLING), max(PIXELS_PER_STRIP // width, 1)
        strips = []
        for top in range(0, height, rows):
            strip = fine.resampled(torch.tensor([[0.0, top]]), 1.0)
            extent = min(rows, height - top), width
            drawn = self.renderer.draw(self.vertices, self.texture[None], strip, self.light, extent)
            colour = greyed(drawn.image[0]) if self.grey else drawn.image[0]
            strips.append(torch.cat([colour.clamp(0, 1), drawn.alpha[0]]))
        return resized(torch.cat(strips, 1), size).clamp(0, 1)


def drawn_box(camera: Camera, vertices: Float[Tensor, "1 V 3"], size: tuple[int, int]) -> list[int]:
    """Return left, top, right and bottom of the head in a picture. The rest is ground, which isn't worth shading."""
    pixels, limit = camera.project(vertices)[0], torch.tensor(size[::-1])
    first = (pixels.amin(0).floor() - 1).clamp(min=0).minimum(limit - 1)
    last = (pixels.amax(0).ceil() + 2).maximum(first + 1).minimum(limit)
    return torch.cat([first, last]).long().tolist()


def ground_colour(background: str | Sequence[float]) -> Float[Tensor, " 3"] | None:
    """Read a CSS colour, or red, green and blue from 0 to 1. None stands for transparent."""
    if background == "transparent":
        return None
    if isinstance(background, str):
        try:
            return torch.tensor(ImageColor.getrgb(background)[:3]) / 255
        except ValueError:
            raise ValueError(f"There is no colour {background!r}. Use a name such as white, or transparent.") from None
    if len(background) != 3 or not all(0 <= value <= 1 for value in background):
        raise ValueError(f"A colour is red, green and blue from 0 to 1, not {background}.")
    return torch.tensor(background, dtype=torch.float32)


def on_ground(layer: Float[Tensor, "4 H W"], colour: Float[Tensor, " 3"] | None) -> Float[Tensor, "channels H W"]:
    """Return RGB over a colour or, without one, RGBA as picture files hold it."""
    drawn, alpha = layer.split([3, 1])
    if colour is None:
        return torch.cat([drawn / alpha.clamp(min=1e-6), alpha]).clamp(0, 1)
    return (drawn + (1 - alpha) * colour[:, None, None]).clamp(0, 1)
