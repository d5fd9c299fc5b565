"""BlazeFace (Bazarevsky et al. 2019): the boxes and six key points of the faces in one window.

Anchors, input ranges and the merging rule are those of MediaPipe's `face_detection` graphs.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from morphlight.locate.crops import Pyramid, Window
from morphlight.locate.detection import Detection, overlap
from morphlight.locate.networks import Network, sigmoid

MIN_SCORE = 0.3
SAME_FACE_OVERLAP = 0.3


@dataclass(frozen=True)
class Detector:
    network: Network
    anchors: Float[np.ndarray, "anchors 2"]

    def __call__(self, pyramid: Pyramid, window: Window) -> list[Detection]:
        """The faces in a window, surest first."""
        coordinates, logits = self.network(pyramid.crop(window, self.network.resolution))
        scores = sigmoid(logits)
        # Each anchor gives a box's centre and size, then the key points; positions are offsets from the anchor.
        values = coordinates.reshape(-1, 8, 2)
        firing = np.flatnonzero(scores > MIN_SCORE)
        firing = firing[(values[firing, 1] > 0).all(axis=1)]
        firing = firing[np.argsort(-scores[firing], kind="stable")]
        scores, values = scores[firing], values[firing].astype(np.float64) / self.network.resolution
        positions = window.to_picture(values + self.anchors[firing, None])
        centres, half_sizes, keypoints = positions[:, 0], values[:, 1] * window.side / 2, positions[:, 2:]
        boxes = np.concatenate([centres - half_sizes, centres + half_sizes], axis=1)

        # Neighbouring anchors see the same face, and their weighted mean is steadier than the best of them.
        faces = []
        unclaimed = np.ones(len(scores), dtype=bool)
        while unclaimed.any():
            best = unclaimed.argmax()
            group = unclaimed & (overlap(boxes[best], boxes) > SAME_FACE_OVERLAP)
            group[best] = True
            weights = scores[group] / scores[group].sum()
            faces.append(
                Detection(weights @ boxes[group], np.tensordot(weights, keypoints[group], 1), float(scores[best]))
            )
            unclaimed &= ~group
        return faces


def _anchor_grid(cells: int, per_cell: int) -> Float[np.ndarray, "anchors 2"]:
    centres = (np.arange(cells) + 0.5) / cells
    return np.stack(np.meshgrid(centres, centres), axis=-1).reshape(-1, 2).repeat(per_cell, axis=0)


FULL_RANGE = Detector(Network("face_detection_full_range_sparse.tflite", 192, black=-1), _anchor_grid(48, 1))
SHORT_RANGE = Detector(
    Network("face_detection_short_range.tflite", 128, black=-1),
    np.concatenate([_anchor_grid(16, 2), _anchor_grid(8, 6)]),
)
