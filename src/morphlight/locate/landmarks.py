"""MediaPipe's face mesh (Kartynnik et al. 2019): 468 points on a face that has been boxed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int, UInt8

from morphlight.locate.crops import Pyramid, Window
from morphlight.locate.detection import Detection, overlap
from morphlight.locate.networks import Network, sigmoid

MIN_PRESENCE = 0.5
SURE_PRESENCE = 0.95

_NETWORK = Network("face_landmark.tflite", 192, black=0)
_CROP_SCALE = 1.5  # MediaPipe's rule: a quarter of the face's size is free on each side
_MAX_REFINEMENTS = 3
_SETTLED_MOTION = 0.04  # of the window's side
_NOISY_ROLL = math.radians(20)
_MIN_BOX_OVERLAP = 0.25

_RIGHT_EYE_CORNER, _LEFT_EYE_CORNER, _FOREHEAD, _CHIN = 33, 263, 10, 152
# Pairs of mesh points whose midpoints stand for the detector's key points.
_KEYPOINT_PAIRS = np.array([[33, 133], [263, 362], [4, 1], [13, 14], [234, 234], [454, 454]])
_MIDLINE = [0, 1, 2, 4, 5, 6, *range(8, 20), 94, 151, 152, 164, 168, 175, 195, 197, 199, 200]


def _mirror_order() -> Int[np.ndarray, "468"]:
    """Each point's twin: the last 220 points mirror, in order, those of the first 248 that are off the midline."""
    right, left = np.setdiff1d(np.arange(248), _MIDLINE), np.arange(248, 468)
    order = np.arange(468)
    order[right], order[left] = left, right
    return order


MIRROR_ORDER = _mirror_order()


@dataclass(frozen=True)
class Landmarks:
    points: Float[np.ndarray, "468 3"]
    presence: float

    @property
    def keypoints(self) -> Float[np.ndarray, "6 2"]:
        return self.points[_KEYPOINT_PAIRS, :2].mean(axis=1)

    @property
    def box(self) -> Float[np.ndarray, "4"]:
        return np.concatenate([self.points[:, :2].min(axis=0), self.points[:, :2].max(axis=0)])


def with_landmarks(pyramid: Pyramid, face: Detection) -> Detection:
    """A detected face with its presence and, if that is enough, its mesh. A mesh that settles elsewhere is ignored."""
    best = Landmarks(np.zeros((468, 3)), 0.0)
    for start in _starts(face):
        found = landmarks_from(pyramid, start)
        if found.presence > best.presence and overlap(face.box, found.box) > _MIN_BOX_OVERLAP:
            best = found
        if best.presence > SURE_PRESENCE:
            break
    return replace(face, points=best.points if best.presence >= MIN_PRESENCE else None, presence=best.presence)


def landmarks_from(pyramid: Pyramid, start: Window) -> Landmarks:
    """Crop again around each answer until the crop stops moving: the network is most precise on a centred face."""
    window = _window_around(_predict(pyramid, start, both_ways=False).points)
    found = _predict(pyramid, window, both_ways=True)
    for _ in range(_MAX_REFINEMENTS - 1):
        previous, window = window, _window_around(found.points)
        if found.presence < MIN_PRESENCE or _motion(previous, window) < _SETTLED_MOTION:
            break
        refined = _predict(pyramid, window, both_ways=True)
        # On a full profile the crops drift off the face instead of settling.
        if refined.presence < min(found.presence, SURE_PRESENCE):
            break
        found = refined
    return found


def landmarks_near(pyramid: Pyramid, earlier: Float[np.ndarray, "468 3"]) -> Landmarks:
    """Follow a mesh from the frame before. One look is enough unless the face has moved off its crop's centre."""
    window = _window_around(earlier)
    found = _predict(pyramid, window, both_ways=True)
    if found.presence >= MIN_PRESENCE and _motion(window, moved := _window_around(found.points)) >= _SETTLED_MOTION:
        return _predict(pyramid, moved, both_ways=True)
    return found


def _starts(face: Detection) -> Iterator[Window]:
    # The detector's roll is noisy enough that upright is the better guess when it is small.
    likelier, other = (0.0, face.roll) if abs(face.roll) < _NOISY_ROLL else (face.roll, 0.0)
    yield Window(face.centre, _CROP_SCALE * face.size, likelier)
    yield Window(face.centre, 1.25 * face.size, other)
    yield Window((face.centre + face.keypoints[:4].mean(axis=0)) / 2, _CROP_SCALE * face.size, other)


def _predict(pyramid: Pyramid, window: Window, *, both_ways: bool) -> Landmarks:
    crop = pyramid.crop(window, _NETWORK.resolution)
    points, logit = _run(crop)
    if both_ways:
        # The mean with the mirror image's answer is less noisy, and cancels the network's left-right bias.
        mirrored, mirrored_logit = _run(crop[:, ::-1])
        mirrored[:, 0] = 1 - mirrored[:, 0]
        points, logit = (points + mirrored[MIRROR_ORDER]) / 2, (logit + mirrored_logit) / 2
    points = np.column_stack([window.to_picture(points[:, :2]), points[:, 2] * window.side])
    return Landmarks(points, sigmoid(logit).item())


def _run(crop: UInt8[np.ndarray, "192 192 3"]) -> tuple[Float[np.ndarray, "468 3"], Float[np.ndarray, "1"]]:
    coordinates, logit = _NETWORK(crop)
    return coordinates.reshape(-1, 3).astype(np.float64) / _NETWORK.resolution, logit


def _window_around(points: Float[np.ndarray, "468 3"]) -> Window:
    across, down = points[[_LEFT_EYE_CORNER, _CHIN]] - points[[_RIGHT_EYE_CORNER, _FOREHEAD]]
    across, down = across / np.linalg.norm(across), down / np.linalg.norm(down)
    # Each axis counts as far as it lies in the picture's plane, so a profile's foreshortened eye line counts little.
    angle = math.atan2(across[1] - down[0], across[0] + down[1])
    axes = Window(np.zeros(2), 1, angle).axes
    upright = points[:, :2] @ axes.T
    low, high = upright.min(axis=0), upright.max(axis=0)
    return Window((low + high) / 2 @ axes, _CROP_SCALE * float((high - low).max()), angle)


def _motion(before: Window, after: Window) -> float:
    """How far the middles of the face's four sides have moved, at most, as a share of the window."""
    marks = 0.5 + np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]) / (2 * _CROP_SCALE)
    return float(np.linalg.norm(after.to_picture(marks) - before.to_picture(marks), axis=1).max()) / before.side
