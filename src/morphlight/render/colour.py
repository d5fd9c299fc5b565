"""Colour spaces, for channels-first lists of points."""

import torch
from jaxtyping import Float
from kornia import color
from torch import Tensor


def to_linear(encoded: Float[Tensor, "*batch 3 N"]) -> Float[Tensor, "*batch 3 N"]:
    """Decode sRGB."""
    # kornia raises the unused branch to a power too, whose gradient is NaN below -0.055.
    return color.rgb_to_linear_rgb(encoded.clamp(min=-0.05)[..., None])[..., 0]


def to_srgb(linear: Float[Tensor, "*batch 3 N"]) -> Float[Tensor, "*batch 3 N"]:
    """Encode linear RGB. Values outside [0, 1] are not clipped."""
    return color.linear_rgb_to_rgb(linear[..., None])[..., 0]


def _ycbcr_matrix() -> Float[Tensor, "3 3"]:
    primaries = torch.eye(3, dtype=torch.float64)[..., None]
    return (color.rgb_to_ycbcr(primaries) - color.rgb_to_ycbcr(0 * primaries))[..., 0]


# Rows Y, Cb and Cr, without the chroma's offset, which cancels in a difference.
YCBCR = _ycbcr_matrix()


def luma(rgb: Float[Tensor, "B 3 *shape"]) -> Float[Tensor, "B *shape"]:
    """Return the Y of YCbCr."""
    red, green, blue = YCBCR[0].tolist()
    return red * rgb[:, 0] + green * rgb[:, 1] + blue * rgb[:, 2]
