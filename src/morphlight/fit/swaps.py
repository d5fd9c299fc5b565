"""The ways in which people mix up points, and the points as they would then have been meant."""

from collections.abc import Iterator

from jaxtyping import Float
from torch import Tensor

from morphlight.io.point_names import LANDMARK_NAMES, MIRRORED

_EYES = [[LANDMARK_NAMES[f"{side}_eye_{end}"] for end in ("outer", "inner")] for side in ("right", "left")]

SWAPPED_AXES = "The points' x and y seem to be swapped. Give x, which runs to the right, and then y, which runs down."
_SWAPPED_SIDES = (
    "Left and right seem to be swapped. They are the person's own: their left eye is on the right of an upright photo."
)
_SWAPPED_CORNERS = "The inner and outer corners of an eye seem to be swapped. The inner one is beside the nose."


def unswapped(landmarks: Float[Tensor, "68 2"]) -> Iterator[tuple[str, Float[Tensor, "68 2"]]]:
    """Yield each mistake's message, and the points with that mistake undone."""
    yield _SWAPPED_SIDES, landmarks[MIRRORED]
    yield SWAPPED_AXES, landmarks.flip(1)
    corners = landmarks.clone()
    for eye in _EYES:
        if landmarks[eye].isfinite().all():
            corners[eye] = landmarks[eye[::-1]]
    yield _SWAPPED_CORNERS, corners
