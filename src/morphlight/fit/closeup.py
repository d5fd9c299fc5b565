"""The part of a photo that shows one face, at the photo's own resolution."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, UInt8
from PIL import Image
from torch import Tensor

from morphlight.fit.target import Targets
from morphlight.geometry.sampling import sample_pixels

# Every fitted face keeps a closeup, so a batch's memory depends on this: at most 3 MB a face.
KEPT_SIDE = 1024


@dataclass(frozen=True)
class Closeup:
    """Pixels that start at `corner` of the photo, each the mean of `step` by `step` of the photo's."""

    pixels: UInt8[np.ndarray, "H W 3"]
    corner: tuple[int, int]
    step: int

    @classmethod
    def cut(cls, picture: Image.Image, target: Targets, longest: int = KEPT_SIDE) -> "Closeup":
        """Copy what lies in a target's window, reduced if it is more than `longest` pixels across."""
        corner, limit = target.corner[0].numpy(), np.array(picture.size)
        first = np.floor(corner).clip(0, limit - 1).astype(int)
        last = np.ceil(corner + target.size[0] / float(target.zoom)).clip(first + 1, limit).astype(int)
        (left, top), (right, bottom) = first.tolist(), last.tolist()
        step = math.ceil(max(right - left, bottom - top) / longest)
        return cls(np.array(picture.reduce(step, (left, top, right, bottom))), (left, top), step)

    def sample(self, pixels: Float[Tensor, "1 2 N"], spacing: float) -> Float[Tensor, "1 3 N"]:
        """Read sRGB colours at the photo's pixels. Detail finer than their `spacing` is averaged, not aliased."""
        factor = max(round(spacing / self.step), 1)
        reduced = np.array(Image.fromarray(self.pixels).reduce(factor))
        image = torch.from_numpy(reduced).permute(2, 0, 1)[None] / 255
        return sample_pixels(image, (pixels + 0.5 - torch.tensor(self.corner)[:, None]) / (self.step * factor) - 0.5)
