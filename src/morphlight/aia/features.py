"""What a texture is made of. Each kind turns a grey window into maps, and has its own way to discount exposure."""

from functools import lru_cache

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from morphlight.settings.aia import Features

# Added before the logarithm, so that noise in black doesn't count as contrast.
BLACK = 0.04
_CONTRAST_SIGMA_PIXELS = 6.0
# A step in the logarithm, across two pixels, that counts as half an edge where nothing stronger is near.
_FAINT_EDGE = 0.05


def feature_maps(windows: Float[Tensor, "B 1 S S"], kind: Features) -> Float[Tensor, "B C S S"]:
    """Return grey levels, their logarithm, or its edges."""
    if kind == "intensity":
        return windows
    logarithm = (windows + BLACK).log()
    return logarithm if kind == "log" else edges(logarithm)


def edges(logarithm: Float[Tensor, "B 1 S S"]) -> Float[Tensor, "B 4 S S"]:
    """Return the gradient over the contrast nearby, and the same with its angle doubled.

    The doubled pair keeps its sign when the light moves to the other side of a ridge, or the ground outshines the jaw.
    """
    padded = functional.pad(logarithm, (1, 1, 1, 1), mode="replicate")
    x, y = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    energy = x * x + y * y
    blur = _blur_matrix(logarithm.shape[3], logarithm.dtype, logarithm.device)
    gain = ((blur @ energy @ blur.T + energy + _FAINT_EDGE**2) / 2).rsqrt()
    x, y = x * gain, y * gain
    return torch.cat([x, y, x * x - y * y, 2 * x * y], 1)


def normalised(samples: Float[Tensor, "*batch C n"], kind: Features) -> Float[Tensor, "*batch C n"]:
    """Remove the exposure: the mean of a logarithm, and the mean and the spread of grey levels."""
    if kind == "edges":
        return samples
    centred = samples - samples.mean(-1, keepdim=True)
    return centred if kind == "log" else centred * (centred.square().mean(-1, keepdim=True) + 1e-6).rsqrt()


@lru_cache(maxsize=32)
@torch.inference_mode(False)
def _blur_matrix(side: int, dtype: torch.dtype, device: torch.device) -> Float[Tensor, "S S"]:
    # On windows this small, two matrix products are several times quicker than a convolution.
    places = torch.arange(side, dtype=dtype, device=device) / _CONTRAST_SIGMA_PIXELS
    distance = (places[:, None] - places).abs()
    return functional.normalize((-(distance**2) / 2).exp() * (distance < 4), p=1, dim=1)
