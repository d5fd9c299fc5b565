"""Checks what a caller says about a face: its landmarks, its box, and a mask."""

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from morphlight.io.images import ImageLike, as_picture

_LEAST_SPAN_PIXELS = 4


def checked_landmarks(landmarks: ArrayLike, image_size: tuple[int, int]) -> Float[Tensor, "68 2"]:
    """Return the 68 points, NaN where one is unknown."""
    points = (
        torch.as_tensor(landmarks if isinstance(landmarks, Tensor) else np.array(landmarks, float))
        .detach()
        .cpu()
        .float()
    )
    if points.shape != (68, 2):
        raise ValueError(f"Landmarks must be 68 rows of x and y, with NaN for unknown ones, not {tuple(points.shape)}.")
    known = points[points.isfinite().all(1)]
    if len(known) < 3:
        raise ValueError(f"At least three landmarks must be known, not {len(known)}.")
    if (known.amax(0) - known.amin(0)).max() < _LEAST_SPAN_PIXELS:
        raise ValueError("The landmarks all but coincide. Give them in pixels, not as shares of the picture.")
    if not ((known >= -0.5) & (known <= torch.tensor(image_size))).all(1).any():
        raise ValueError(f"Every landmark lies outside the picture, which is {image_size[0]} by {image_size[1]}.")
    return points


def checked_mask(mask: ImageLike, image_size: tuple[int, int]) -> Image.Image:
    """Return a picture that is white where the mask is not zero."""
    values = (
        np.asarray(mask.detach().cpu() if isinstance(mask, Tensor) else mask)
        if isinstance(mask, Tensor | np.ndarray)
        else np.asarray(as_picture(mask)).max(2)
    )
    values = values.squeeze()
    if values.shape != image_size[::-1]:
        raise ValueError(f"The mask must have the picture's height and width, {image_size[::-1]}, not {values.shape}.")
    # Half the largest value serves masks of 0 and 1, of 0 and 255, and those that JPEG has smeared.
    return Image.fromarray(np.uint8(255) * (values > values.max() / 2))
