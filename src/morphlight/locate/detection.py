"""What is known of a face before it is fitted."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float


@dataclass(frozen=True)
class Detection:
    """A face, in the picture's pixels, with the top-left pixel's centre at (0, 0)."""

    box: Float[np.ndarray, "4"]
    """x0, y0, x1, y1: about brow to chin and cheek to cheek. It may reach outside the picture."""
    keypoints: Float[np.ndarray, "6 2"]
    """The detector's right eye, left eye, nose tip, mouth, right ear and left ear; the person's own right and left."""
    score: float
    """The detector's confidence in [0, 1]; 0 for a face that only the landmark network saw."""
    points: Float[np.ndarray, "468 3"] | None = None
    """MediaPipe's face mesh, z in the scale of x and y and growing away from the camera; None if it wasn't found."""
    presence: float = 0.0
    """The landmark network's confidence in [0, 1]."""

    @property
    def centre(self) -> Float[np.ndarray, "2"]:
        return (self.box[:2] + self.box[2:]) / 2

    @property
    def size(self) -> float:
        """The longer side of the box."""
        return float((self.box[2:] - self.box[:2]).max())

    @property
    def roll(self) -> float:
        """A rough angle of the face's left-right axis, in radians from the picture's x towards y."""
        right_eye, left_eye, _, mouth, right_ear, left_ear = self.keypoints
        # A profile's eyes nearly coincide, so the ears and the line down to the mouth count too.
        across, down = left_eye - right_eye + left_ear - right_ear, mouth - (left_eye + right_eye) / 2
        return math.atan2(across[1] - down[0], across[0] + down[1])


def overlap(box: Float[np.ndarray, "4"], others: Float[np.ndarray, "*n 4"]) -> Float[np.ndarray, "*n"]:
    """Intersection over union."""
    shared = shared_area(box, others)
    return shared / (area(box) + area(others) - shared)


def shared_area(box: Float[np.ndarray, "4"], others: Float[np.ndarray, "*n 4"]) -> Float[np.ndarray, "*n"]:
    return area(np.concatenate([np.maximum(box[:2], others[..., :2]), np.minimum(box[2:], others[..., 2:])], axis=-1))


def area(boxes: Float[np.ndarray, "*n 4"]) -> Float[np.ndarray, "*n"]:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1)
