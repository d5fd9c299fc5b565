"""Checks what a caller says about a face: its landmarks, its box, and a mask."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from morphlight.fit.swaps import SWAPPED_AXES
from morphlight.io.images import ImageLike, as_picture
from morphlight.io.point_names import landmark_name, landmarks_from_names
from morphlight.io.points import PointsError

Landmarks: TypeAlias = ArrayLike | Mapping[str, Any]

_LEAST_SPAN_PIXELS = 4
# As shares of the points' span: two that are this close coincide, and all that are this close to a line lie on it.
_LEAST_GAP, _LEAST_WIDTH = 0.02, 0.005


def landmark_rows(landmarks: Landmarks) -> Float[Tensor, "*shape"]:
    """Return named points or any array as a tensor."""
    if isinstance(landmarks, Mapping):
        landmarks = landmarks_from_names(landmarks.items())
    if isinstance(landmarks, Tensor):
        return landmarks.detach().cpu().float()
    return torch.from_numpy(np.array(landmarks, np.float32))


def checked_landmarks(landmarks: Landmarks, image_size: tuple[int, int], few: int) -> Float[Tensor, "68 2"]:
    """Return the 68 points, NaN where one is unknown. If there are only a `few`, each must be distinct and in view."""
    points = landmark_rows(landmarks)
    if points.shape != (68, 2):
        raise PointsError(
            f"Landmarks must be 68 rows of x and y, with NaN for unknown ones, not {tuple(points.shape)}."
        )
    rows = points.isfinite().all(1).nonzero()[:, 0]
    known, names = points[rows], [landmark_name(row) for row in rows.tolist()]
    if len(known) < 3:
        raise PointsError(
            f"At least three landmarks must be known, not {len(known)}. "
            "Give the nose tip, and the outer corners of both eyes or both corners of one."
        )
    span = (known.amax(0) - known.amin(0)).max()
    if span < _LEAST_SPAN_PIXELS:
        raise PointsError("The landmarks all but coincide. Give them in pixels, not as shares of the picture.")
    _check_inside(known, names, image_size, every=len(known) <= few)
    close = (torch.cdist(known, known) < _LEAST_GAP * span).triu(1).nonzero().tolist()
    # In a profile the two sides' points may meet, which does no harm while three distinct ones are left.
    if len(known) <= few and len(known) - len({second for _, second in close}) < 3:
        raise PointsError(f"{names[close[0][0]]} and {names[close[0][1]]} coincide. Mark each at its own place.")
    if torch.linalg.svdvals(known - known.mean(0))[1] < _LEAST_WIDTH * span:
        raise PointsError(
            "The points lie on one line, which leaves the pose open. Check them, or add one such as chin."
        )
    return points


def _check_inside(known: Float[Tensor, "N 2"], names: list[str], image_size: tuple[int, int], every: bool) -> None:
    inside, swapped = (((each >= -0.5) & (each <= torch.tensor(image_size))).all(1) for each in (known, known.flip(1)))
    if inside.all() if every else inside.any():
        return
    subject = names[int(inside.int().argmin())] if inside.any() else "Every landmark"
    advice = "Give pixels of the upright picture at its full size."
    raise PointsError(
        f"{subject} lies outside the picture, which is {image_size[0]} by {image_size[1]}. {advice}"
        + (f" {SWAPPED_AXES}" if swapped.all() else "")
    )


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
