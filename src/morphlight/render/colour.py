"""Colour spaces, for channels-first lists of points. kornia has them too, but takes half a second to load."""

import torch
from jaxtyping import Float
from torch import Tensor


def to_linear(encoded: Float[Tensor, "*batch 3 N"]) -> Float[Tensor, "*batch 3 N"]:
    """Decode sRGB."""
    encoded = encoded.clamp(min=-0.05)  # below -0.055, the unused branch would make the gradient NaN
    return torch.where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)


def to_srgb(linear: Float[Tensor, "*batch 3 N"]) -> Float[Tensor, "*batch 3 N"]:
    """Encode linear RGB. Values outside [0, 1] are not clipped."""
    return torch.where(linear > 0.0031308, 1.055 * linear.clamp(min=0.0031308) ** (1 / 2.4) - 0.055, 12.92 * linear)


def _ycbcr_matrix() -> Float[Tensor, "3 3"]:
    red, _, blue = torch.eye(3, dtype=torch.float64)
    y = torch.tensor([0.299, 0.587, 0.114], dtype=torch.float64)
    return torch.stack([y, 0.564 * (blue - y), 0.713 * (red - y)])


# Rows Y, Cb and Cr, without the chroma's offset, which cancels in a difference.
YCBCR = _ycbcr_matrix()
YCBCR_ROWS = tuple(map(tuple, YCBCR.tolist()))


def luma(rgb: Float[Tensor, "B 3 *shape"]) -> Float[Tensor, "B *shape"]:
    """Return the Y of YCbCr."""
    red, green, blue = YCBCR_ROWS[0]
    return red * rgb[:, 0] + green * rgb[:, 1] + blue * rgb[:, 2]
