"""Finds glasses in an unwrapped face. Rims are too thin for the fit's own mask, and dark lenses mislead its albedo."""

import scipy
import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.views.atlas import Atlas
from morphlight.views.filters import blurred, ramp, resized, weighted_mean

_WORKING_SIZE = 256
_WIDEST_RIM_MM = 9.0
# By how much, in the logarithm, a rim is darker than the skin beside it, and a lens than the model's skin.
_RIM_CONTRAST, _LENS_CONTRAST = (0.3, 0.6), (0.6, 0.8)
# The share of the cheeks that is rim, added to that of the nose's bridge. Wrinkles and shadows seldom reach the first.
_WORN = (0.1, 0.13)


def glasses_in(
    difference: Float[Tensor, "3 S S"], trust: Float[Tensor, "1 S S"], atlas: Atlas
) -> tuple[Float[Tensor, "1 S S"], Float[Tensor, "1 S S"]]:
    """Return how far each texel shows a frame, and a dark lens, given the photo's log albedo less the model's."""
    x, y = atlas.from_eye.split(1)

    def about_eye(width_mm: float, height_mm: float, lower_mm: float = 0.0) -> Float[Tensor, "1 S S"]:
        return ramp(torch.hypot(x / width_mm, (y + lower_mm) / height_mm), 1.1, 0.9)

    brightness, known = difference.mean(0, keepdim=True), ramp(trust, 0, 0.2)
    rims, eye = _dark_lines(brightness, atlas), about_eye(17, 8)
    cheeks = ramp(y, -9, -12) * ramp(y, -30, -25) * ramp(x, -12, -8) * ramp(x, 28, 22)
    bridge = ramp(x, -22, -26) * ramp(y.abs(), 14, 10)
    worn = ramp(weighted_mean(rims, cheeks * known) + weighted_mean(rims, bridge * known), *_WORN)
    # The band reaches lower on the cheeks than on the nose, whose nostrils are dark lines too.
    band = ramp(y, 22, 18) * ramp(y + 14 * ramp(x, -16, -6), -26, -22)
    frame = worn * band * (1 - eye) * ramp(blurred(rims, 1.5 / atlas.texel_mm), 0.03, 0.25)

    ring = about_eye(22, 16, 4) * (1 - eye)
    dark = ramp(-weighted_mean(brightness, ring), *_LENS_CONTRAST)
    # Where the fit's mask has taken most of both lenses, their edges would remain.
    masked = ramp(weighted_mean(known.maximum(atlas.mirrored(known)), ring), 0.4, 0.2)
    return frame, dark.maximum(masked) * about_eye(46, 32, 5)


def _dark_lines(brightness: Float[Tensor, "1 S S"], atlas: Atlas) -> Float[Tensor, "1 S S"]:
    size = brightness.shape[1]
    width = round(_WIDEST_RIM_MM * _WORKING_SIZE / (size * atlas.texel_mm))
    closed = scipy.ndimage.grey_closing(resized(brightness, [_WORKING_SIZE] * 2).numpy(), (1, width, width))
    return ramp(resized(torch.from_numpy(closed), (size, size)) - brightness, *_RIM_CONTRAST)
