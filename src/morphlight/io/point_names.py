"""The names of landmarks. Left and right are the person's own: their left eye is on the right of an upright photo."""

import math
import re
import reprlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import numpy as np
from jaxtyping import Float

from morphlight.io.points import PointsError, to_number

LANDMARK_NAMES = {
    "right_eye_outer": 36,
    "right_eye_inner": 39,
    "left_eye_inner": 42,
    "left_eye_outer": 45,
    "nose_tip": 30,
    "nose_bridge": 27,
    "nose_base": 33,
    "right_mouth_corner": 48,
    "left_mouth_corner": 54,
    "upper_lip": 51,
    "lower_lip": 57,
    "chin": 8,
}
# Each landmark's twin on the other side of the face.
MIRRORED = [
    *range(16, -1, -1), *range(26, 16, -1), 27, 28, 29, 30, 35, 34, 33, 32, 31, 45, 44, 43, 42, 47, 46,
    39, 38, 37, 36, 41, 40, 54, 53, 52, 51, 50, 49, 48, 59, 58, 57, 56, 55, 64, 63, 62, 61, 60, 67, 66, 65,
]  # fmt: skip
# Of IMM's 58 points, those that mark the same place as one of the 68: the corners of eyes and mouth, the base of the
# nose, the middle of the lips and the chin. The rest slide along outlines, or have no counterpart.
IMM_POINTS = 58
_IMM_LANDMARKS = {21: 36, 25: 39, 17: 42, 13: 45, 52: 33, 39: 48, 40: 50, 41: 51, 42: 52, 43: 54, 45: 57, 6: 8}
_SYNONYMS = {"outside": "outer", "inside": "inner"}
_FILLERS = {"corner", "of", "the"}


def landmark_index(name: str) -> int | None:
    """Return a name's place among the 68, whatever its case, its separators and the order of its words."""
    return _BY_WORDS.get(_words(name))


def landmark_name(index: int) -> str:
    """Return a landmark's name, or its row if it has none."""
    return next((name for name, known in LANDMARK_NAMES.items() if known == index), f"row {index}")


def landmarks_from_names(points: Iterable[tuple[str, Any]]) -> Float[np.ndarray, "68 2"]:
    """Lay out named points, in any form that `coordinates` takes, as 68 rows with NaN for the rest."""
    landmarks = np.full((68, 2), np.nan)
    for name, point in points:
        index = landmark_index(str(name))
        if index is None:
            close = get_close_matches(str(name).lower(), LANDMARK_NAMES, 1)
            raise PointsError(
                f"No point is called {name!r}. "
                + (f"Is it {close[0]}? " if close else "")
                + f"The names, with the person's own left and right, are {', '.join(LANDMARK_NAMES)}."
            )
        if np.isfinite(landmarks[index]).all():
            raise PointsError(f"{landmark_name(index)} is given twice. Keep one.")
        landmarks[index] = coordinates(name, point)
    return landmarks


def landmarks_from_imm(points: Float[np.ndarray, "58 2"]) -> Float[np.ndarray, "68 2"]:
    """Lay out the IMM Face Database's points as 68 rows, with NaN for those that it doesn't mark."""
    landmarks = np.full((68, 2), np.nan)
    landmarks[list(_IMM_LANDMARKS.values())] = points[list(_IMM_LANDMARKS)]
    # Nine of IMM's files trace an eye from its other corner, so the corners are put in order across the face.
    across = landmarks[[42, 45]].mean(0) - landmarks[[36, 39]].mean(0)
    for eye in ([36, 39], [42, 45]):
        landmarks[eye] = landmarks[eye][np.argsort(landmarks[eye] @ across)]
    return landmarks


def coordinates(name: str, point: Any) -> tuple[float, float]:
    """Return the numbers in (x, y) or {"x": x, "y": y}, which may be text. None, for an unknown point, gives NaN."""
    values = [None, None] if point is None else point
    if isinstance(values, Mapping):
        lowered = {str(key).lower(): value for key, value in values.items()}
        values = [lowered.get(axis, "") for axis in "xy"]
    with suppress(TypeError, ValueError, OverflowError):
        pair = [values] if isinstance(values, str) else values
        x, y = (
            math.nan if each is None else to_number(each) if isinstance(each, str) else float(each) for each in pair
        )
        if x is not None and y is not None and not (math.isinf(x) or math.isinf(y)):
            return x, y
    raise PointsError(f"{name} must be two numbers, x and y, not {reprlib.repr(point)}.")


def split_words(name: str) -> list[str]:
    """Return the words of a name in lower case, whatever separates them."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _words(name: str) -> str:
    return " ".join(sorted(_SYNONYMS.get(word, word) for word in split_words(name) if word not in _FILLERS))


_BY_WORDS = {_words(name): index for name, index in LANDMARK_NAMES.items()}
