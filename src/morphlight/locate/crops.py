"""Square, turned views of a picture, and the way back from a view's coordinates to the picture's."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

_WORKING_SIDE = 800


@dataclass(frozen=True)
class Window:
    """A square in the picture's pixels. Its own coordinates run from (0, 0) to (1, 1), outer corner to outer corner."""

    centre: Float[np.ndarray, "2"]
    side: float
    angle: float = 0.0
    """Of its x axis, in radians from the picture's x towards y."""

    @property
    def axes(self) -> Float[np.ndarray, "2 2"]:
        """Its x and y directions, as rows."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return np.array([[cos, sin], [-sin, cos]])

    def to_picture(self, points: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n 2"]:
        return self.centre + self.side * (points - 0.5) @ self.axes


class Pyramid:
    """A picture and its halvings, made as needed, so that a crop costs the same whatever the picture's size."""

    def __init__(self, picture: Image.Image) -> None:
        self.width, self.height = picture.size
        self._levels = {0: picture if picture.mode == "RGB" else picture.convert("RGB")}
        # One pass over a large photo makes this level, from which most crops are taken.
        self._working = max(0, math.floor(math.log2(max(picture.size) / _WORKING_SIDE)))

    def whole(self, zoom_out: float = 1.0, angle: float = 0.0) -> Window:
        centre = (np.array([self.width, self.height]) - 1) / 2
        return Window(centre, zoom_out * max(self.width, self.height), angle)

    def crop(self, window: Window, resolution: int) -> UInt8[np.ndarray, "resolution resolution 3"]:
        """Resample a window, antialiased, with black beyond the picture."""
        step = window.side / resolution
        halvings = max(0, math.floor(math.log2(step)))
        level = self._level(halvings)
        # Pillow puts a pixel's corner at whole numbers, so that halving a picture halves its coordinates.
        centre, step = (window.centre + 0.5) / 2**halvings, step / 2**halvings
        if window.angle == 0:
            return np.asarray(_scaled(level, centre, step, resolution))
        # Only `resize` filters and only `transform` turns: scale the turned square's bounds first.
        bounds = math.ceil(resolution * np.abs(window.axes[0]).sum()) + 2
        matrix = np.column_stack([window.axes.T, bounds / 2 - window.axes.sum(axis=0) * resolution / 2])
        turned = _scaled(level, centre, step, bounds).transform(
            (resolution, resolution), Image.Transform.AFFINE, matrix.ravel().tolist(), Image.Resampling.BILINEAR
        )
        return np.asarray(turned)

    def _level(self, halvings: int) -> Image.Image:
        if halvings not in self._levels:
            source = halvings - 1 if halvings > self._working else 0
            self._levels[halvings] = self._level(source).reduce(2 ** (halvings - source))
        return self._levels[halvings]


def _scaled(picture: Image.Image, centre: Float[np.ndarray, "2"], step: float, resolution: int) -> Image.Image:
    corner, side = centre - step * resolution / 2, step * resolution
    # `resize` can't reach outside a picture and `crop` can, in whole pixels. The margin is the filter's support.
    margin = 3
    left, top = (math.floor(value) - margin for value in corner)
    extent = math.ceil(side) + 2 * margin + 1
    x, y = corner[0] - left, corner[1] - top
    return picture.crop((left, top, left + extent, top + extent)).resize(
        (resolution, resolution), Image.Resampling.BILINEAR, box=(x, y, x + side, y + side)
    )
