"""Grey cut-outs of faces, all of one size so that they form a batch, and the upright windows read from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from jaxtyping import Bool, Float
from PIL import Image
from torch import Tensor
from torch.nn import functional

from morphlight.geometry.procrustes import Similarity
from morphlight.geometry.sampling import pixel_grid, sample_unit
from morphlight.io.points import PointsError

# Sides, in face sizes. A close-up leaves room for a poor start, and a window for the moves within one level.
CLOSEUP_SPAN = 2.0
WINDOW_SPAN = 1.4


def extent(points: Float[Tensor, "*batch N 2"]) -> Float[Tensor, "*batch"]:
    """Return a face's size: the longer side of its points' box."""
    return (points.amax(-2) - points.amin(-2)).amax(-1)


def middle(points: Float[Tensor, "*batch N 2"]) -> Float[Tensor, "*batch 2"]:
    """Return the middle of the points' box."""
    return (points.amax(-2) + points.amin(-2)) / 2


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def window_grid(resolution: int, span: float, dtype: torch.dtype, device: torch.device) -> Float[Tensor, "2 S S"]:
    """Return the x and y of each of a window's pixels, in face sizes from its middle."""
    side = round(resolution * span)
    pixels = pixel_grid((side, side), torch.empty(0, dtype=dtype, device=device))
    return ((pixels - (side - 1) / 2) / resolution).unflatten(1, (side, side))


@dataclass(frozen=True)
class Closeups:
    """`points` are in the cut-outs' pixels; in the pictures, of this `size`, they are at ``origin + points * step``."""

    images: Float[Tensor, "B 1 S S"]
    points: Float[Tensor, "B N 2"]
    origin: Float[Tensor, "B 1 2"]
    step: Float[Tensor, "B 1 1"]
    size: Float[Tensor, "B 1 2"]

    @classmethod
    def cut(cls, picture: Image.Image, points: Float[Tensor, "N 2"], resolution: int) -> "Closeups":
        """Cut one face out, `resolution` pixels across. Past the picture's border, the border's values go on."""
        side, size = round(CLOSEUP_SPAN * resolution), float(extent(points))
        if not (math.isfinite(size) and size >= 2):
            raise PointsError("The points must be finite, and spread over more than two pixels.")
        step, limit = size / resolution, np.array(picture.size)
        corner = middle(points).double().numpy() + 0.5 - step * side / 2
        first, last = np.ceil(-corner / step).clip(0, side), np.floor((limit - corner) / step).clip(0, side)
        if (last <= first).any():
            raise PointsError(f"The points lie outside the picture, which is {picture.width}×{picture.height}.")
        box = (corner + step * np.stack([first, last])).clip(0, limit)
        whole = np.stack([np.floor(box[0]), np.ceil(box[1])])
        # A huge face is reduced as it is cut, so that no copy of it is made.
        factor, corners = int(step / 4), tuple(whole.astype(int).ravel().tolist())
        grey = (picture.reduce(factor, corners) if factor > 1 else picture.crop(corners)).convert("L")
        (left, top), (right, bottom) = first.astype(int).tolist(), last.astype(int).tolist()
        inner = tuple(((box - whole[0]) / max(factor, 1)).ravel().tolist())
        grey = grey.resize((right - left, bottom - top), Image.Resampling.BILINEAR, inner)
        image = torch.from_numpy(np.array(grey))[None, None] / 255
        image = functional.pad(image, (left, side - right, top, side - bottom), mode="replicate")
        origin = torch.from_numpy(corner - 0.5 + step / 2).float()[None, None]
        return cls(
            image,
            (points.float() - origin) / step,
            origin,
            torch.full((1, 1, 1), step),
            origin.new_tensor([[picture.size]]),
        )

    @classmethod
    def join(cls, parts: Sequence["Closeups"]) -> "Closeups":
        """Make one batch."""
        return cls(*(torch.cat(field) for field in zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice | Tensor | list[int]) -> "Closeups":
        return Closeups(*(field[rows] for field in vars(self).values()))

    def to(self, like: Tensor) -> "Closeups":
        """Move to a tensor's device and precision."""
        return Closeups(*(field.to(like) for field in vars(self).values()))

    def in_picture(self, points: Float[Tensor, "B N 2"]) -> Float[Tensor, "B N 2"]:
        """Return points of the cut-outs in their pictures' pixels."""
        return self.origin + points * self.step

    def shows(self, points: Float[Tensor, "B N 2"]) -> Bool[Tensor, "B N"]:
        """Tell which points of the cut-outs lie in their pictures."""
        places = self.in_picture(points)
        return ((places >= -0.5) & (places <= self.size - 0.5)).all(2)

    def mirrored(self, twins: Tensor) -> "Closeups":
        """Flip left and right, and give each point its twin's place."""
        x, y = self.points[:, twins].unbind(2)
        return replace(self, images=self.images.flip(3), points=torch.stack([self.images.shape[3] - 1 - x, y], 2))

    def windows(self, placement: Similarity, resolution: int, span: float = WINDOW_SPAN) -> Float[Tensor, "B 1 W W"]:
        """Read each face upright and `resolution` pixels across. `placement` takes face sizes to the cut-out."""
        images, side = self.images, self.images.shape[3]
        reduced = round(CLOSEUP_SPAN * resolution)
        if reduced < side:
            images = functional.interpolate(images, reduced, mode="bilinear", antialias=True)
        grid = window_grid(resolution, span, images.dtype, images.device)
        linear = placement.rotation * (placement.scale * (2 / side))[:, None, None]
        places = linear @ grid.flatten(1) + (placement.translation[..., None] * (2 / side) + (1 / side - 1))
        return sample_unit(images, places).unflatten(2, grid.shape[1:])
