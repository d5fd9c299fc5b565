"""Finds every face in a picture, by searching it whole and then in ever finer tiles."""

import math
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from PIL import Image

from morphlight.locate.confirmation import FAIR_SCORE, SURE_SCORE, with_new_faces
from morphlight.locate.crops import Pyramid, Window
from morphlight.locate.detection import Detection, overlap, shared_area
from morphlight.locate.detector import FULL_RANGE, SAME_FACE_OVERLAP, SHORT_RANGE, Detector
from morphlight.locate.face_mesh import mesh_from
from morphlight.locate.landmarks import MIN_PRESENCE
from morphlight.locate.marking import landmarks_with, with_landmarks

# Face sizes, as shares of the window that is searched.
_REACH = 0.08  # the smallest that the full-range detector finds reliably
_SMALL_FACE = 0.15  # one of this size suggests a group, with smaller faces behind it
_TILE_OVERLAP = 0.18  # a face that the coarser search could miss lies whole in some tile

_DEFAULT_FACE_PIXELS, _DEFAULT_FACE_SHARE = 64, 0.02
_EMPTY_PICTURE_TILE_SHARE = 0.35  # a picture with no face so far is searched in tiles down to this share of it
_MIN_TILE_PIXELS = 128  # a smaller one would only add faces under 10 pixels


class FaceLocator:
    """Finds faces and their landmarks. It keeps no state between pictures, and may be shared by threads.

    By default the search covers faces down to 64 pixels or 2% of the picture's longer side, whichever is larger, and
    goes finer while it finds small faces or none. With `min_face_size`, in pixels, it covers exactly the faces of that
    size and above. A `quick` search takes the first answer for a plain face, and its points are less precise.
    """

    def __init__(self, min_face_size: float | None = None, quick: bool = False) -> None:
        if min_face_size is not None and not 0 <= min_face_size < math.inf:
            raise ValueError(f"min_face_size must be a number of pixels, 0 or more, not {min_face_size}")
        self.min_face_size, self.quick = min_face_size, quick

    def locate(self, picture: Image.Image, max_faces: int | None = None) -> list[Detection]:
        """Every face, or the `max_faces` largest, largest first."""
        if max_faces is not None and max_faces < 1:
            raise ValueError(f"max_faces must be at least 1, not {max_faces}")
        pyramid = Pyramid(picture)
        whole = pyramid.whole()
        guesses = FULL_RANGE(pyramid, whole)
        if not any(guess.score >= SURE_SCORE and guess.size >= _SMALL_FACE * whole.side for guess in guesses):
            # Not a plain portrait. The border lets the short-range detector see a face that fills the frame.
            guesses += SHORT_RANGE(pyramid, pyramid.whole(1.3))
        faces = with_new_faces(pyramid, [], guesses, self.quick)
        for detector, window in _last_resorts(pyramid):
            faces = faces or with_new_faces(pyramid, [], detector(pyramid, window), self.quick)

        side = whole.side
        while finer := self._finer_tile(whole.side, side, faces):
            if max_faces is not None and sum(face.size >= _REACH * side for face in faces) >= max_faces:
                break  # whatever is left to find is smaller than these
            side = finer
            guesses = [guess for tile in _tiles(pyramid, side) for guess in FULL_RANGE(pyramid, tile)]
            faces = with_new_faces(pyramid, faces, guesses, self.quick)
        faces = [face for face in faces if face.size >= (self.min_face_size or 0)]
        return sorted(faces, key=lambda face: -face.size)[:max_faces]

    def locate_in_box(self, picture: Image.Image, box: ArrayLike) -> Detection | None:
        """The face in a box (x0, y0, x1, y1), which may be tight or loose; None if no network sees one there."""
        box = _checked_box(box, picture)
        pyramid = Pyramid(picture)
        centre, size = (box[:2] + box[2:]) / 2, float((box[2:] - box[:2]).max())
        guesses = SHORT_RANGE(pyramid, Window(centre, 2 * size)) + FULL_RANGE(pyramid, Window(centre, 2.5 * size))
        inside = [guess for guess in guesses if (box[:2] <= guess.centre).all() and (guess.centre <= box[2:]).all()]
        # Pointing at a face is evidence too, so a fair score does without a second look.
        faces = []
        for guess in sorted(inside, key=lambda guess: -guess.score * float(overlap(box, guess.box))):
            faces.append(with_landmarks(pyramid, guess))
            if faces[-1].points is not None:
                return faces[-1]
        for scale in (1.5, 1.9, 1.2):
            mesh = mesh_from(pyramid, Window(centre, scale * size))
            if mesh.presence >= MIN_PRESENCE and overlap(box, mesh.box) > SAME_FACE_OVERLAP:
                return Detection.of(landmarks_with(pyramid, mesh, mesh) or mesh)
        return next((face for face in faces if face.score >= FAIR_SCORE), None)

    def _finer_tile(self, picture_side: float, side: float, faces: list[Detection]) -> float | None:
        """The side of the next search's tiles, or None if tiles of `side` were fine enough."""
        smallest = self.min_face_size
        if smallest is None:
            smallest = max(_DEFAULT_FACE_PIXELS, _DEFAULT_FACE_SHARE * picture_side)
        required = max(smallest / _REACH, _MIN_TILE_PIXELS)
        halved = side / (2 - _TILE_OVERLAP)
        if side > required:
            return float(np.clip(required, side * _REACH / _TILE_OVERLAP, halved))
        if self.min_face_size is not None or halved < _MIN_TILE_PIXELS:
            return None
        if faces:
            return halved if min(face.size for face in faces) < _SMALL_FACE * side else None
        return halved if side > _EMPTY_PICTURE_TILE_SHARE * picture_side else None


def _last_resorts(pyramid: Pyramid) -> Iterator[tuple[Detector, Window]]:
    """Views for a picture that shows no face as it stands: one cropped inside the face, or lying on its side."""
    yield SHORT_RANGE, pyramid.whole(2)
    for quarter_turns in (1, -1, 2):
        yield FULL_RANGE, pyramid.whole(angle=quarter_turns * math.pi / 2)


def _tiles(pyramid: Pyramid, side: float) -> list[Window]:
    def centres(length: int) -> Float[np.ndarray, " tiles"]:
        slack = max(length - side, 0)
        steps = math.ceil(slack / (side * (1 - _TILE_OVERLAP)) - 1e-6)
        return (length - 1) / 2 + np.linspace(-slack / 2, slack / 2, steps + 1)

    return [Window(np.array([x, y]), side) for y in centres(pyramid.height) for x in centres(pyramid.width)]


def _checked_box(box: ArrayLike, picture: Image.Image) -> Float[np.ndarray, "4"]:
    corners = np.asarray(box, dtype=np.float64)
    if corners.shape != (4,) or not np.isfinite(corners).all() or (corners[2:] <= corners[:2]).any():
        raise ValueError(f"a box is (x0, y0, x1, y1) in pixels, with x0 < x1 and y0 < y1, not {corners.tolist()}")
    if shared_area(corners, np.array([0, 0, *picture.size]) - 0.5) == 0:
        raise ValueError(f"the box {corners.tolist()} lies outside the {picture.width}×{picture.height} picture")
    return corners
