"""Which of the detectors' guesses are faces, and which of those are new.

Alone, the detectors take lamps and ears for faces, and MediaPipe's mesh takes an eye or a mouth for one.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from morphlight.locate.crops import Pyramid, Window
from morphlight.locate.detection import Detection, area, overlap, shared_area
from morphlight.locate.detector import FULL_RANGE, SAME_FACE_OVERLAP, SHORT_RANGE, Detector
from morphlight.locate.landmarks import SURE_PRESENCE
from morphlight.locate.marking import as_profile, at_a_glance, with_landmarks

# The detectors' scores. Things that aren't faces often reach the first and seldom the last.
FAIR_SCORE, GOOD_SCORE, SURE_SCORE = 0.55, 0.7, 0.8

_GOOD_PRESENCE = 0.8
_PART_OF_FACE = 0.6  # the share of a guess's area inside a known face
_SAME_MESH_GAP = 0.25  # of the face's size

# Each guess is compared with every face so far, so that a search for more than this would take minutes.
MAX_FACES = 1000


class CrowdError(ValueError):
    """A picture with more faces than are searched for."""


def with_new_faces(
    pyramid: Pyramid, known: list[Detection], guesses: Iterable[Detection], quick: bool
) -> list[Detection]:
    """The known faces, then those guesses that are confirmed as other faces, with their landmarks."""
    faces = list(known)
    for guess in sorted(guesses, key=lambda guess: -guess.score):
        if any(_repeats(guess, face) for face in faces):
            continue
        glanced = at_a_glance(pyramid, guess) if quick and guess.score >= FAIR_SCORE else None
        found = glanced or _confirmed(pyramid, guess)
        if found is not None and not any(_repeats(found, face) for face in faces):
            faces.append(found)
        if len(faces) > MAX_FACES:
            raise CrowdError(f"The picture has over {MAX_FACES} faces. Cut it into parts, or raise min_face_size.")
    return faces


def _repeats(guess: Detection, face: Detection) -> bool:
    if guess.points is not None and face.points is not None:
        # Two boxes that hardly overlap can still lead the landmark network to the same face.
        gap = np.linalg.norm(guess.points[:, :2] - face.points[:, :2], axis=1).mean()
        if gap < _SAME_MESH_GAP * face.size:
            return True
    is_part = shared_area(guess.box, face.box) > _PART_OF_FACE * area(guess.box)
    return bool(is_part or overlap(guess.box, face.box) > SAME_FACE_OVERLAP)


def _confirmed(pyramid: Pyramid, guess: Detection) -> Detection | None:
    """The guess with its landmarks, if enough of the four networks agree that it is a face."""
    # The detectors are never very sure of a profile.
    likely = guess.score >= (FAIR_SCORE if guess.is_side_on else SURE_SCORE)
    tried = [with_landmarks(pyramid, guess)] if likely else []
    if tried and tried[0].presence >= SURE_PRESENCE:
        return tried[0]

    # Each detector looks again, at the zoom that suits it.
    near = _second_look(SHORT_RANGE, pyramid, guess, zoom_out=2.5)
    if near.score < SURE_SCORE:
        # A face that is upside down makes a weak guess at an upright one.
        inverted = _second_look(SHORT_RANGE, pyramid, guess, zoom_out=2.5, turn=math.pi)
        if inverted.score >= SURE_SCORE:
            guess, near, tried = inverted, inverted, []
    if near.score < FAIR_SCORE:
        return as_profile(pyramid, near) if near.score else None
    far = _second_look(FULL_RANGE, pyramid, guess, zoom_out=4)

    # A landmark network may take from one of the boxes and not from another.
    for look in (near,) if tried else (near, far):
        if look.score >= FAIR_SCORE and all(face.presence < _GOOD_PRESENCE for face in tried):
            tried.append(with_landmarks(pyramid, look))
    meshed = max(tried, key=lambda face: face.presence)
    face = replace(max(guess, near, far, key=lambda look: look.score), landmarks=meshed.landmarks)

    agreed = far.score >= FAIR_SCORE or (near.score >= GOOD_SCORE and face.presence >= _GOOD_PRESENCE)
    return face if face.landmarks and agreed else as_profile(pyramid, near)


def _second_look(detector: Detector, pyramid: Pyramid, guess: Detection, zoom_out: float, turn: float = 0) -> Detection:
    """The same face as a detector sees it when centred on it; its score is 0 if it sees none."""
    seen = detector(pyramid, Window(guess.centre, zoom_out * guess.size, guess.upright + turn))
    return next((face for face in seen if overlap(guess.box, face.box) > SAME_FACE_OVERLAP), replace(guess, score=0.0))
