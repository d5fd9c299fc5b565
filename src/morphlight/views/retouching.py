"""Changes a part of a photo, in memory that doesn't grow with the part."""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from PIL import Image
from torch import Tensor

from morphlight.io.images import to_picture

# An edit takes about a hundred bytes a pixel. This is a whole 12-megapixel photo.
MOST_PIXELS = 4096 * 3072


def retouched(
    photo: Image.Image, box: tuple[int, int, int, int], edit: Callable[[Image.Image, int], Float[Tensor, "3 H W"]]
) -> Image.Image:
    """Return a copy of the photo with `edit` applied to a box, whose left and top must not be negative.

    `edit` gets the box's pixels, and the factor by which they were reduced. Those that it leaves keep all their detail.
    """
    left, top, right, bottom = box = (*box[:2], min(box[2], photo.width), min(box[3], photo.height))
    width, height = right - left, bottom - top
    if width <= 0 or height <= 0:
        return photo.copy()
    factor = math.ceil(math.sqrt(width * height / MOST_PIXELS))
    before = photo.reduce(factor, box)
    after = to_picture(edit(before, factor))
    changed = Image.fromarray((np.asarray(after) != np.asarray(before)).any(2)).convert("L")
    whole, result = (0, 0, width / factor, height / factor), photo.copy()
    after, changed = (each.resize((width, height), Image.Resampling.BILINEAR, whole) for each in (after, changed))
    result.paste(after, box, changed)
    return result
