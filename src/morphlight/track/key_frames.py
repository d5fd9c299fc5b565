"""A new face's shape and albedo, from a few frames that show it in different ways."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.fit.likeness import Look
from morphlight.fit.start import sighting_from_detection
from morphlight.fit.starter import Start
from morphlight.locate import Detection
from morphlight.locate.landmarks import SURE_PRESENCE
from morphlight.track.cast import contradicts
from morphlight.track.following import Seen

# A second between two frames is worth as much as this difference of their key points, as a share of the face's size.
_WORTH_OF_A_SECOND = 0.05
_EARLY_FRAMES = 10


def fit_key_frames(fitter: Fitter, trail: int, ahead: Sequence[Seen]) -> tuple[list[Face], list[Look]]:
    """Fit a trail's key frames with one identity, leaving out poor fits and anyone whom the face later turns into."""
    frames = [seen for seen in ahead if trail in seen.faces]
    frames = [seen for seen in frames if seen.faces[trail].presence >= SURE_PRESENCE] or frames
    traits = np.array([[*_layout(seen.faces[trail]), _WORTH_OF_A_SECOND * seen.frame.time] for seen in frames])
    chosen = [frames[index] for index in _spread(traits, fitter.settings.video.key_frames)]
    starts = [
        fitter.starter(seen.frame.picture).from_sighting(sighting_from_detection(fitter.model, seen.faces[trail]))
        for seen in chosen
    ]
    faces = _together(fitter, starts)
    looks = [Look.of(face) for face in faces]
    good = [index for index, face in enumerate(faces) if face.status == "ok"]
    least = fitter.settings.person.min_likeness
    good = good[:1] + [index for index in good[1:] if not contradicts(looks[index], [looks[good[0]]], least)]
    if 0 < len(good) < len(starts):
        return _together(fitter, [starts[index] for index in good]), [looks[index] for index in good]
    return faces, looks


def _together(fitter: Fitter, starts: Sequence[Start]) -> list[Face]:
    return fitter.solve(starts, [0] * len(starts))


def _layout(face: Detection) -> Float[np.ndarray, "12"]:
    """Return the key points about their mean, which change as the head turns."""
    return (face.keypoints - face.keypoints.mean(0)).ravel() / face.size


def _spread(traits: Float[np.ndarray, "frames traits"], count: int) -> list[int]:
    """Pick the most typical of the early rows, and then again and again the one furthest from those picked."""
    distances = np.linalg.norm(traits[:, None] - traits, axis=2)
    picked = [int(distances[:_EARLY_FRAMES].sum(1).argmin())]
    while len(picked) < count and (gaps := distances[picked].min(0)).max() > 0:
        picked.append(int(gaps.argmax()))
    return picked
