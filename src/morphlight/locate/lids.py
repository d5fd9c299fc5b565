"""Closes the face mesh's eyelids, with MediaPipe's eye network (Ablavatski et al. 2020).

The mesh leaves a shut eye about two thirds open. The eye network costs as much as the mesh for each eye, so it sees
only those eyes that the mesh finds narrow.
"""

import math
from dataclasses import replace

import numpy as np

from morphlight.locate.crops import Pyramid, Window
from morphlight.locate.landmarks import MIRROR_ORDER, Landmarks
from morphlight.locate.networks import Network

# The right eye's points of the mesh in the eye network's order: the lower lid from the outer corner to the inner one,
# and then the upper lid between them.
RIGHT_LIDS = np.array([33, 7, 163, 144, 145, 153, 154, 155, 133, 246, 161, 160, 159, 158, 157, 173])
_CORNERS, _LOWER, _UPPER = [0, 8], slice(3, 6), slice(11, 14)

_NETWORK = Network("iris_landmark.tflite", 64, black=0)
_CROP_SCALE = 2.3  # MediaPipe's rule, in widths of the eye
# Between these openings, as shares of the eye's width, its answer fades in, so that a blink in a video has no jump.
_NARROW, _OPEN = 0.235, 0.265
_LEAST_WIDTH_PIXELS = 8


def with_lids(pyramid: Pyramid, mesh: Landmarks) -> Landmarks:
    """Return a mesh whose narrow eyes have been looked at closely."""
    points = mesh.points.copy()
    for rows, side in ((RIGHT_LIDS, 1), (MIRROR_ORDER[RIGHT_LIDS], -1)):
        lids = points[rows]
        outer, inner = lids[_CORNERS]
        width = float(np.linalg.norm(inner - outer))
        if width < _LEAST_WIDTH_PIXELS:
            continue
        x, y, _ = side * (inner - outer)
        window = Window((inner + outer)[:2] / 2, _CROP_SCALE * width, math.atan2(y, x))
        opening = (lids[_LOWER] - lids[_UPPER])[:, :2].mean(0) @ window.axes[1] / width
        if (share := min((_OPEN - opening) / (_OPEN - _NARROW), 1)) <= 0:
            continue
        # The network knows right eyes alone, and sees a left one mirrored.
        contour = _NETWORK(pyramid.crop(window, _NETWORK.resolution)[:, ::side])[0].reshape(-1, 3)[: len(rows), :2]
        moves = window.to_picture(0.5 + (contour / _NETWORK.resolution - 0.5) * [side, 1]) - lids[:, :2]
        # The corners stay about where they were, which is what the model's calibration knows.
        points[rows, :2] += share * (moves - moves[_CORNERS].mean(0))
    return replace(mesh, points=points)
