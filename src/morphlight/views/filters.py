"""Smoothing of pictures whose pixels are not all known."""

from collections.abc import Sequence

import scipy
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

# A blur is computed on a picture reduced until its radius is about this many pixels.
_WORKING_SIGMA = 2


def ramp(values: Float[Tensor, "*shape"], zero_at: float, one_at: float) -> Float[Tensor, "*shape"]:
    """Climb smoothly from 0 to 1 between two values."""
    share = ((values - zero_at) / (one_at - zero_at)).clamp(0, 1)
    return share * share * (3 - 2 * share)


def resized(image: Float[Tensor, "C H W"], size: Sequence[int]) -> Float[Tensor, "C rows columns"]:
    """Resample to this height and width, without aliasing."""
    return functional.interpolate(image[None], tuple(size), mode="bilinear", antialias=size[0] < image.shape[1])[0]


def blurred(image: Float[Tensor, "C H W"], sigma: float) -> Float[Tensor, "C H W"]:
    """Apply a Gaussian of `sigma` pixels, in a time that doesn't grow with it."""
    step, size = max(sigma / _WORKING_SIGMA, 1), image.shape[1:]
    small = resized(image, [max(round(side / step), 1) for side in size])
    smooth = scipy.ndimage.gaussian_filter(small.numpy(), sigma / step, mode="nearest", axes=(1, 2))
    return resized(torch.from_numpy(smooth), size)


def local_mean(
    image: Float[Tensor, "C H W"], weight: Float[Tensor, "1 H W"], sigma: float, doubt: float = 1e-3
) -> Float[Tensor, "C H W"]:
    """Return a weighted Gaussian mean, which fades to zero where the weight nearby is less than `doubt`."""
    total = blurred(torch.cat([image * weight, weight]), sigma)
    return total[:-1] / (total[-1:] + doubt)


def weighted_mean(image: Float[Tensor, "C H W"], weight: Float[Tensor, "1 H W"]) -> Float[Tensor, "C 1 1"]:
    """Return the mean over the whole picture, which is zero if there is no weight."""
    return (image * weight).sum((1, 2), keepdim=True) / weight.sum().clamp(min=1e-6)
