"""What is known of a face before it is fitted."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from morphlight.locate.landmarks import Landmarks

_SIDE_ON_TURN = 0.42


@dataclass(frozen=True)
class Detection:
    """A face, in the picture's pixels, with the top-left pixel's centre at (0, 0)."""

    box: Float[np.ndarray, "4"]
    """x0, y0, x1, y1: about brow to chin and cheek to cheek. It may reach outside the picture."""
    keypoints: Float[np.ndarray, "6 2"]
    """The detector's right eye, left eye, nose tip, mouth, right ear and left ear; the person's own right and left."""
    score: float
    """The detector's confidence in [0, 1]; 0 for a face that only the landmark network saw."""
    landmarks: Landmarks | None = None

    @classmethod
    def of(cls, landmarks: Landmarks) -> "Detection":
        """Describe a face that no detector saw."""
        return cls(landmarks.box, landmarks.keypoints, 0.0, landmarks)

    @property
    def points(self) -> Float[np.ndarray, "468 3"] | None:
        """Those of its landmarks, if it has any."""
        return self.landmarks.points if self.landmarks else None

    @property
    def presence(self) -> float:
        """The landmark networks' confidence in [0, 1]."""
        return self.landmarks.presence if self.landmarks else 0.0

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

    @property
    def upright(self) -> float:
        """The roll in whole quarters of a turn. The networks allow for the rest, and a profile's roll is unsure."""
        return round(self.roll / (math.pi / 2)) * math.pi / 2

    @property
    def turn(self) -> float:
        """How far the nose is from midway between the ears, as a share of the size; positive to the person's left."""
        _, _, nose, _, right_ear, left_ear = self.keypoints
        across = np.array([math.cos(self.upright), math.sin(self.upright)])
        return float((nose - (right_ear + left_ear) / 2) @ across / self.size)

    @property
    def is_side_on(self) -> bool:
        """Whether the face is likely to be turned by over 45°."""
        return abs(self.turn) > _SIDE_ON_TURN


def overlap(box: Float[np.ndarray, "4"], others: Float[np.ndarray, "*n 4"]) -> Float[np.ndarray, "*n"]:
    """Intersection over union."""
    shared = shared_area(box, others)
    return shared / (area(box) + area(others) - shared)


def shared_area(box: Float[np.ndarray, "4"], others: Float[np.ndarray, "*n 4"]) -> Float[np.ndarray, "*n"]:
    return area(np.concatenate([np.maximum(box[:2], others[..., :2]), np.minimum(box[2:], others[..., 2:])], axis=-1))


def area(boxes: Float[np.ndarray, "*n 4"]) -> Float[np.ndarray, "*n"]:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1)
