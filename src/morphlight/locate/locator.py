"""Finds every face in a picture."""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from morphlight.locate.crops import Pyramid, Window
from morphlight.locate.detection import Detection, overlap
from morphlight.locate.detector import FULL_RANGE, SAME_FACE_OVERLAP, SHORT_RANGE
from morphlight.locate.landmarks import with_landmarks


class FaceLocator:
    def __init__(self, min_face_size: float | None = None) -> None:
        self.min_face_size = min_face_size

    def locate(self, picture: Image.Image, max_faces: int | None = None) -> list[Detection]:
        pyramid = Pyramid(picture)
        faces: list[Detection] = []
        for candidate in FULL_RANGE(pyramid, pyramid.whole()) + SHORT_RANGE(pyramid, pyramid.whole(1.3)):
            if all(overlap(candidate.box, face.box) < SAME_FACE_OVERLAP for face in faces):
                face = with_landmarks(pyramid, candidate)
                if (face.points is not None or face.score > 0.6) and face.size >= (self.min_face_size or 0):
                    faces.append(face)
        return sorted(faces, key=lambda face: -face.size)[:max_faces]

    def locate_in_box(self, picture: Image.Image, box: ArrayLike) -> Detection | None:
        pyramid = Pyramid(picture)
        box = np.asarray(box, dtype=float)
        found = SHORT_RANGE(pyramid, Window((box[:2] + box[2:]) / 2, 2 * (box[2:] - box[:2]).max()))
        return with_landmarks(pyramid, found[0]) if found else None
