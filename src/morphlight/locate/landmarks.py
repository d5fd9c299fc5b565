"""MediaPipe's face mesh (Kartynnik et al. 2019): 468 points on a face that has been boxed."""

import math
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from morphlight.locate.crops import Pyramid, Window
from morphlight.locate.detection import Detection
from morphlight.locate.networks import Network, sigmoid

_NETWORK = Network("face_landmark.tflite", 192, black=0)
_CROP_SCALE = 1.5  # the network was trained on faces with a quarter of their size free on each side
_MIN_PRESENCE = 0.5
_OUTER_EYE_CORNERS = [33, 263]
# Pairs of mesh points whose midpoints stand for the detector's key points.
_KEYPOINT_PAIRS = np.array([[33, 133], [263, 362], [4, 1], [13, 14], [234, 234], [454, 454]])


def with_landmarks(pyramid: Pyramid, face: Detection) -> Detection:
    window = Window(face.centre, _CROP_SCALE * face.size, _direction(face.keypoints[1] - face.keypoints[0]))
    points, presence = _predict(pyramid, window)
    points, presence = _predict(pyramid, _window_around(points))
    return replace(face, points=points if presence >= _MIN_PRESENCE else None, presence=presence)


def keypoints_of(points: Float[np.ndarray, "468 3"]) -> Float[np.ndarray, "6 2"]:
    return points[_KEYPOINT_PAIRS, :2].mean(axis=1)


def _predict(pyramid: Pyramid, window: Window) -> tuple[Float[np.ndarray, "468 3"], float]:
    coordinates, logit = _NETWORK(pyramid.crop(window, _NETWORK.resolution))
    points = coordinates.reshape(-1, 3).astype(np.float64) / _NETWORK.resolution
    return np.column_stack([window.to_picture(points[:, :2]), points[:, 2] * window.side]), float(sigmoid(logit)[0])


def _window_around(points: Float[np.ndarray, "468 3"]) -> Window:
    right_eye, left_eye = points[_OUTER_EYE_CORNERS, :2]
    angle = _direction(left_eye - right_eye)
    axes = Window(right_eye, 1, angle).axes
    upright = points[:, :2] @ axes.T
    low, high = upright.min(axis=0), upright.max(axis=0)
    return Window((low + high) / 2 @ axes, _CROP_SCALE * float((high - low).max()), angle)


def _direction(vector: Float[np.ndarray, "2"]) -> float:
    return math.atan2(vector[1], vector[0])
