"""What is known of a photo's focal length: from the settings, or from its EXIF."""

import math
from typing import NamedTuple

from PIL import Image

from morphlight.settings.schema import CameraSettings

NEAREST_MM = 150.0
# A lens is seldom wider than this: its focal length over the picture's longer side.
_WIDEST_LENS = 0.6
_FILM_DIAGONAL_MM = math.hypot(36, 24)
# EXIF's figure is rounded, and may miss a digital zoom or a crop that kept the sensor's shape.
_GIVEN_SIGMA, _EXIF_SIGMA = 0.001, 0.1


class Lens(NamedTuple):
    """A focal length in the photo's pixels, and the error of its logarithm."""

    focal: float
    sigma: float

    @property
    def known(self) -> bool:
        """Whether there is a focal length."""
        return math.isfinite(self.focal)


UNKNOWN_LENS = Lens(math.nan, math.inf)


def shortest_focal(image_size: tuple[int, int], lens: Lens) -> float:
    """Return the least focal length that a fit may end with."""
    return lens.focal / 2 if lens.known else _WIDEST_LENS * max(image_size)


def lens_of(picture: Image.Image, settings: CameraSettings) -> Lens:
    """Return the lens of a picture from `as_picture`."""
    pixels_per_mm = math.hypot(*picture.size) / _FILM_DIAGONAL_MM
    if settings.focal_px:
        return Lens(settings.focal_px, _GIVEN_SIGMA)
    if settings.focal_35mm:
        return Lens(settings.focal_35mm * pixels_per_mm, _GIVEN_SIGMA)
    if settings.exif and "focal_35mm" in picture.info:
        return Lens(picture.info["focal_35mm"] * pixels_per_mm, _EXIF_SIGMA)
    return UNKNOWN_LENS
