"""The 468 points of MediaPipe's face mesh, in which both landmark networks answer."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from morphlight.locate.crops import Window

POINTS = 468
MIN_PRESENCE, SURE_PRESENCE = 0.5, 0.95
# From the right eye's corner to the left one's, and from the forehead to the chin.
FACE_AXES = ((33, 263), (10, 152))

# Pairs of points whose midpoints stand for the detector's key points.
_KEYPOINT_PAIRS = np.array([[33, 133], [263, 362], [4, 1], [13, 14], [234, 234], [454, 454]])
_MIDLINE = [0, 1, 2, 4, 5, 6, *range(8, 20), 94, 151, 152, 164, 168, 175, 195, 197, 199, 200]


def _mirror_order() -> Int[np.ndarray, "468"]:
    """Each point's twin: the last 220 points mirror, in order, those of the first 248 that are off the midline."""
    right, left = np.setdiff1d(np.arange(248), _MIDLINE), np.arange(248, POINTS)
    order = np.arange(POINTS)
    order[right], order[left] = left, right
    return order


MIRROR_ORDER = _mirror_order()


@dataclass(frozen=True)
class Landmarks:
    """A face's points in pixels, with z in the same scale and growing away from the camera."""

    points: Float[np.ndarray, "468 3"]
    presence: float
    """The confidence, in [0, 1], that this is a face."""
    profile_share: float = 0.0
    """How far the points are the profile network's, and not MediaPipe's."""
    profile_sigma: Float[np.ndarray, " 468"] | float = 0.0
    """The error in x and y that the profile network gives each point."""

    @property
    def keypoints(self) -> Float[np.ndarray, "6 2"]:
        return self.points[_KEYPOINT_PAIRS, :2].mean(axis=1)

    @property
    def box(self) -> Float[np.ndarray, "4"]:
        return np.concatenate([self.points[:, :2].min(axis=0), self.points[:, :2].max(axis=0)])

    @property
    def yaw(self) -> float:
        """In degrees, and positive if the person's left side is the further one. It folds back at 90."""
        return math.degrees(math.asin(self._axes[0, 2]))

    @property
    def _axes(self) -> Float[np.ndarray, "2 3"]:
        axes = np.array([self.points[end] - self.points[start] for start, end in FACE_AXES])
        return axes / np.linalg.norm(axes, axis=1, keepdims=True)

    def window(self, scale: float) -> Window:
        """The window in which the face is upright and central, `scale` times its size."""
        across, down = self._axes
        # Each axis counts as far as it lies in the picture's plane, so a profile's eye line counts little.
        angle = math.atan2(across[1] - down[0], across[0] + down[1])
        axes = Window(np.zeros(2), 1, angle).axes
        upright = self.points[:, :2] @ axes.T
        low, high = upright.min(axis=0), upright.max(axis=0)
        return Window((low + high) / 2 @ axes, scale * float((high - low).max()), angle)


def unmirrored(points: Float[np.ndarray, "468 3"]) -> Float[np.ndarray, "468 3"]:
    """Turn what was found in a crop's mirror image, in units of its side, into the crop's own points."""
    return points[MIRROR_ORDER] * [-1, 1, 1] + [1, 0, 0]


def placed(points: Float[np.ndarray, "468 3"], window: Window) -> Float[np.ndarray, "468 3"]:
    """Take points from a window's units to the picture's pixels."""
    return np.column_stack([window.to_picture(points[:, :2]), points[:, 2] * window.side])


def motion(before: Window, after: Window) -> float:
    """How far the middles of a face's four sides have moved, at most, as a share of the window."""
    marks = 0.5 + np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]) / 3
    return float(np.linalg.norm(after.to_picture(marks) - before.to_picture(marks), axis=1).max()) / before.side
