"""What a face is fitted to: a small window onto its photo, and the points seen in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from PIL import Image
from torch import Tensor

from morphlight.fit.lens import UNKNOWN_LENS, Lens, shortest_focal
from morphlight.fit.start import Sighting
from morphlight.geometry.camera import Camera
from morphlight.geometry.sampling import sample_unit

WINDOW_MM = 240.0
CELLS = 48
# What a face may lack.
_OPTIONAL = ("detector_points", "landmarks", "focal")
# A picture is monochrome if a curve of this degree in its luma gives nearly all its chroma to within so much, of 255.
_TINT_DEGREE, _GREY_CHROMA = 8, 4.5
_TINT_CURVES = np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, 3 * 255 + 1), _TINT_DEGREE)


@dataclass(frozen=True)
class Targets:
    """A batch of windows. Everything is in window pixels, which are ``(picture + 0.5 - corner) * zoom - 0.5``.

    `usable` is false beyond the picture and under a given mask. `clear` falls to 0 where the fit finds the face hidden.
    `focal` is NaN unless the lens is known, and `focal_sigma` is the error of its logarithm.
    """

    window: UInt8[Tensor, "B 3 S S"]
    usable: Bool[Tensor, "B 1 S S"]
    grey: Bool[Tensor, " B"]
    corner: Float[Tensor, "B 2"]
    zoom: Float[Tensor, " B"]
    centre: Float[Tensor, "B 2"]
    least_distance: Float[Tensor, " B"]
    detector_points: Float[Tensor, "B D 2"]
    detector_sigma: Float[Tensor, "B D"]
    landmarks: Float[Tensor, "B 68 2"]
    landmark_sigma: Float[Tensor, "B 68"]
    clear: Float[Tensor, "B 1 cells cells"]
    focal: Float[Tensor, " B"]
    focal_sigma: Float[Tensor, " B"]
    # The optional fields that are all NaN, noted on the way to a GPU, which a look at them would stall.
    lacking: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.zoom)

    def __getitem__(self, index: slice | list[int]) -> "Targets":
        return self.with_tensors([values[index] for values in self.tensors])

    @classmethod
    def join(cls, parts: Sequence["Targets"]) -> "Targets":
        """Make one batch of several."""
        joined = [torch.cat(rows) for rows in zip(*(part.tensors for part in parts), strict=True)]
        return replace(parts[0].with_tensors(joined), lacking=frozenset())

    def to(self, like: Tensor) -> "Targets":
        """Move to a tensor's device and precision."""
        moved = self.with_tensors([part.to(like if part.is_floating_point() else like.device) for part in self.tensors])
        return replace(moved, lacking=frozenset(name for name in _OPTIONAL if not (like.is_cpu or self.may_have(name))))

    @property
    def tensors(self) -> list[Tensor]:
        """The fields that have a row for each face."""
        return [getattr(self, field.name) for field in fields(self)[:-1]]

    def with_tensors(self, tensors: Sequence[Tensor]) -> "Targets":
        """Invert `tensors`, for some of these faces or for a copy of them."""
        named: dict[str, Any] = {field.name: part for field, part in zip(fields(self)[:-1], tensors, strict=True)}
        return replace(self, **named)

    def may_have(self, name: str) -> bool:
        """Tell whether an optional field may be known for some face."""
        values = getattr(self, name)
        return bool(values.isfinite().any()) if values.is_cpu else name not in self.lacking

    @property
    def image(self) -> Float[Tensor, "B 3 S S"]:
        """The windows, from 0 to 1."""
        return self.window.to(self.zoom.dtype).div_(255)

    @property
    def size(self) -> tuple[int, int]:
        """A window's height and width."""
        return self.window.shape[2], self.window.shape[3]

    @property
    def pixels_per_mm(self) -> float:
        """The scale at which the windows were cut."""
        return self.size[0] / WINDOW_MM

    def clear_at(self, pixels: Float[Tensor, "B 2 N"]) -> Float[Tensor, "B N"]:
        """Return how far nothing hides these pixels."""
        return sample_unit(self.clear, (pixels + 0.5) * (2 / self.size[0]) - 1)[:, 0]

    def picture_camera(self, camera: Camera) -> Camera:
        """Turn the windows' cameras into those of the whole pictures."""
        return camera.resampled(-self.corner * self.zoom[:, None], 1 / self.zoom)


def cut_target(
    picture: Image.Image,
    sighting: Sighting,
    camera: Camera,
    size: int,
    mask: Image.Image | None = None,
    lens: Lens = UNKNOWN_LENS,
    grey: bool | None = None,
) -> Targets:
    """Cut the window about a head's origin. Where `mask` is black, and beyond the picture, it is not usable."""
    zoom = size / (WINDOW_MM * float(camera.pixels_per_mm))
    corner = camera.project(torch.zeros(1, 1, 3))[:, 0] + 0.5 - size / (2 * zoom)
    left, top = corner[0].tolist()
    window, usable = cut_window(picture, left, top, zoom, size)
    if mask is not None:
        usable &= cut_window(mask, left, top, zoom, size)[0][..., 0] > 127

    def moved(points: Float[Tensor, "N 2"]) -> Float[Tensor, "1 N 2"]:
        return ((points + 0.5 - corner) * zoom - 0.5)[None]

    return Targets(
        torch.from_numpy(window).permute(2, 0, 1)[None].contiguous(),
        torch.from_numpy(usable)[None, None],
        torch.tensor([is_monochrome(window) if grey is None else grey]),
        corner,
        torch.tensor([zoom]),
        moved(camera.centre)[0],
        shortest_focal(picture.size, lens) / camera.pixels_per_mm,
        moved(sighting.detector_points),
        sighting.detector_sigma[None] * zoom,
        moved(sighting.landmarks),
        sighting.landmark_sigma[None] * zoom,
        torch.ones(1, 1, CELLS, CELLS),
        torch.tensor([lens.focal * zoom]),
        torch.tensor([lens.sigma]),
    )


def is_monochrome(window: UInt8[np.ndarray, "H W 3"]) -> bool:
    """Tell whether a picture is grey or evenly tinted, as sepia is: its chroma is then a function of its luma."""
    small = np.asarray(Image.fromarray(window).resize((96, 96), Image.Resampling.NEAREST), int)
    red, green, blue = small.reshape(-1, 3).T
    level, chroma = red + green + blue, np.stack([green - red, blue - green])
    # Fitting each level's mean, weighted by its count, gives the pixels' curve with less work.
    counts, *sums = (np.bincount(level, values, len(_TINT_CURVES)) for values in (None, *chroma))
    weights = np.sqrt(counts)[:, None]
    curve = np.linalg.lstsq(_TINT_CURVES * weights, np.transpose(sums) / weights.clip(min=1), rcond=None)[0]
    misfit = chroma - (_TINT_CURVES @ curve).T.take(level, 1)
    # JPEG smears chroma across edges, which cancels over a block, whereas the colour of lips or ground doesn't.
    blocks = misfit.reshape(2, 32, 3, 96).sum(2).reshape(2, -1, 3) @ np.full(3, 1 / 9)
    return bool(np.quantile(np.abs(blocks).mean(0), 0.995) < _GREY_CHROMA)


def cut_window(
    picture: Image.Image, left: float, top: float, zoom: float, size: int
) -> tuple[UInt8[np.ndarray, "S S 3"], Bool[np.ndarray, "S S"]]:
    """Resample a square of the picture, and tell which of its pixels lie inside. Outside, the border goes on."""
    x0, y0 = (min(max(math.ceil(-start * zoom), 0), size) for start in (left, top))
    x1, y1 = (
        min(math.floor((side - start) * zoom), size) for side, start in zip(picture.size, (left, top), strict=True)
    )
    inside = np.zeros((size, size), bool)
    if x1 <= x0 or y1 <= y0:
        return np.zeros((size, size, 3), np.uint8), inside
    inside[y0:y1, x0:x1] = True
    box = np.clip([left + x0 / zoom, top + y0 / zoom, left + x1 / zoom, top + y1 / zoom], 0, picture.size * 2)
    part = picture.resize((x1 - x0, y1 - y0), Image.Resampling.BILINEAR, tuple(box), reducing_gap=3).convert("RGB")
    return np.pad(np.asarray(part), ((y0, size - y1), (x0, size - x1), (0, 0)), "edge"), inside
