"""A new face's shape and albedo, from a few frames that show it in different ways."""

from collections.abc import Sequence

import numpy as np

from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.fit.start import sighting_from_detection
from morphlight.fit.starter import Start
from morphlight.locate import Detection
from morphlight.locate.landmarks import SURE_PRESENCE
from morphlight.track.following import Seen

# A second between two frames is worth as much as this difference of their key points, as a share of the face's size.
_WORTH_OF_A_SECOND = 0.05


def fit_key_frames(fitter: Fitter, trail: int, ahead: Sequence[Seen]) -> list[Face]:
    """Return fits of a trail's key frames that share one identity, to which no poor fit adds if there is a good one."""
    frames = [seen for seen in ahead if trail in seen.faces]
    frames = [seen for seen in frames if seen.faces[trail].presence >= SURE_PRESENCE] or frames
    traits = np.array([[*_layout(seen.faces[trail]), _WORTH_OF_A_SECOND * seen.frame.time] for seen in frames])
    chosen = [frames[index] for index in _spread(traits, fitter.settings.video.key_frames)]
    starts = [
        fitter.starter(seen.frame.picture).from_sighting(sighting_from_detection(fitter.model, seen.faces[trail]))
        for seen in chosen
    ]
    faces = _together(fitter, starts)
    good = [start for start, face in zip(starts, faces, strict=True) if face.status == "ok"]
    return _together(fitter, good) if 0 < len(good) < len(starts) else faces


def _together(fitter: Fitter, starts: Sequence[Start]) -> list[Face]:
    return fitter.solve(starts, [0] * len(starts))


def _layout(face: Detection) -> np.ndarray:
    """Return the key points about their mean, which change as the head turns."""
    return (face.keypoints - face.keypoints.mean(0)).ravel() / face.size


def _spread(traits: np.ndarray, count: int) -> list[int]:
    """Pick the most typical row, and then again and again the one furthest from those picked."""
    distances = np.linalg.norm(traits[:, None] - traits, axis=2)
    picked = [int(distances.sum(1).argmin())]
    while len(picked) < count and (gaps := distances[picked].min(0)).max() > 0:
        picked.append(int(gaps.argmax()))
    return picked
