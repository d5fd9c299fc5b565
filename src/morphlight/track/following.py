"""Follows faces from frame to frame with the networks alone, some way ahead of the fit."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, pairwise

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from morphlight.io.video import Frame
from morphlight.locate import Detection, FaceLocator
from morphlight.locate.crops import Pyramid, Window
from morphlight.locate.detection import overlap
from morphlight.locate.detector import SAME_FACE_OVERLAP
from morphlight.locate.landmarks import SURE_PRESENCE
from morphlight.locate.marking import landmarks_near
from morphlight.settings.schema import Settings

_LOOKAHEAD_PIXELS = 100_000_000
_THUMBNAIL_SIDE = 12
# Two meshes further apart than this share of the face's size can't both be right.
_DRIFT = 0.12
_MERGED_OVERLAP = 0.6
# An unsure mesh may be this little over its own face.
_UNSURE_OVERLAP = 0.1


@dataclass(frozen=True)
class Seen:
    """A frame's faces, by the number of their trail. A trail ends at any cut or loss, and a shot at any cut."""

    frame: Frame
    shot: int
    faces: dict[int, Detection] = field(default_factory=dict)


class Follower:
    """Follows the faces of one clip."""

    def __init__(self, locator: FaceLocator, settings: Settings) -> None:
        self._locator, self._settings, self._max_faces = locator, settings.video, settings.max_faces
        self._ahead: deque[Seen] = deque()
        self._last: Seen | None = None
        self._trails, self._searched = count(), -math.inf

    def __call__(self, frames: Iterable[Frame]) -> Iterator[Sequence[Seen]]:
        """Yield, for each frame, it and those ahead of it. If `frames` raises, those before come first."""
        failure = None
        try:
            for frame in frames:
                self._add(frame)
                room = min(self._settings.lookahead, _LOOKAHEAD_PIXELS // math.prod(frame.picture.size))
                yield from self._all_but(room)
        except ValueError as error:
            failure = error
        yield from self._all_but(0)
        if failure:
            raise failure

    def _all_but(self, kept: int) -> Iterator[Sequence[Seen]]:
        while len(self._ahead) > kept:
            # Copies, as a face that is found later is added to the frames before it.
            yield [replace(seen, faces=dict(seen.faces)) for seen in self._ahead]
            self._ahead.popleft()

    def _add(self, frame: Frame) -> None:
        last = self._last
        if last is None or self._is_cut(last.frame.picture, frame.picture):
            seen, due = Seen(frame, last.shot + 1 if last else 0), True
        else:
            seen = Seen(frame, last.shot)
            for trail in last.faces:
                self._extend(trail, last, seen)
            due = len(seen.faces) < len(last.faces) or frame.time - self._searched >= self._settings.search_seconds
        self._ahead.append(seen)
        self._last = seen
        if due:
            self._search(seen)

    def _is_cut(self, before: Image.Image, after: Image.Image) -> bool:
        if before.size != after.size:
            return True
        # Sampling a few thousand pixels first makes this as quick for a large frame as for a small one.
        small = (picture.resize((8 * _THUMBNAIL_SIDE,) * 2, Image.Resampling.NEAREST) for picture in (before, after))
        return _change(*(np.asarray(picture.reduce(8)) for picture in small)) > self._settings.cut_change

    def _extend(self, trail: int, source: Seen, seen: Seen) -> bool:
        """Carry a face over to a neighbouring frame, unless it is gone, another's by now, or followed already."""
        before, picture = source.faces[trail], seen.frame.picture
        found = self._near(before, picture)
        if found is None or not _is_inside(found, picture):
            return False
        if any(overlap(found.box, other.box) > _MERGED_OVERLAP for other in seen.faces.values()):
            return False
        thumbnails = (
            Pyramid(each.frame.picture).crop(Window(middle_of(face), before.size), _THUMBNAIL_SIDE)
            for each, face in ((source, before), (seen, found))
        )
        if _change(*thumbnails) > self._settings.cut_change:
            return False
        seen.faces[trail] = found
        return True

    def _near(self, before: Detection, picture: Image.Image) -> Detection | None:
        near = landmarks_near(Pyramid(picture), before.landmarks) if before.landmarks else None
        followed = Detection.of(near) if near else None
        # An unsure mesh drifts, and may then become sure of a wrong place, so the detector has its say.
        if (followed and min(before.presence, followed.presence) >= SURE_PRESENCE) or not _is_inside(before, picture):
            return followed
        return self._locator.locate_in_box(picture, before.box) or followed

    def _search(self, seen: Seen) -> None:
        self._searched = seen.frame.time
        for found in self._locator.locate(seen.frame.picture, self._max_faces):
            trail = max(seen.faces, key=lambda each: float(overlap(found.box, seen.faces[each].box)), default=None)
            if trail is not None and _is_same_face(seen.faces[trail], found):
                if _has_drifted(seen.faces[trail], found):
                    seen.faces[trail] = found
            elif self._has_room(seen):
                seen.faces[trail := next(self._trails)] = found
                self._trace_back(trail)

    def _trace_back(self, trail: int) -> None:
        """Follow a new face back to the frame in which it appeared, which may have been between two searches."""
        for later, earlier in pairwise(reversed(self._ahead)):
            taken = any(_is_same_face(other, later.faces[trail]) for other in earlier.faces.values())
            if (
                taken
                or earlier.shot != later.shot
                or not (self._has_room(earlier) and self._extend(trail, later, earlier))
            ):
                return

    def _has_room(self, seen: Seen) -> bool:
        return self._max_faces is None or len(seen.faces) < self._max_faces


def middle_of(face: Detection) -> Float[np.ndarray, "2"]:
    """Return the mean of the eyes, nose and mouth, on which the detector and the landmark network agree."""
    return face.keypoints[:4].mean(0)


def _is_inside(face: Detection, picture: Image.Image) -> bool:
    return bool(((face.centre >= 0) & (face.centre < picture.size)).all())


def _is_same_face(followed: Detection, found: Detection) -> bool:
    least = SAME_FACE_OVERLAP if followed.presence >= SURE_PRESENCE else _UNSURE_OVERLAP
    return bool(overlap(followed.box, found.box) > least)


def _has_drifted(followed: Detection, found: Detection) -> bool:
    if found.points is None or followed.points is None:
        return followed.presence < SURE_PRESENCE
    return bool(np.linalg.norm(followed.points[:, :2] - found.points[:, :2], axis=1).mean() > _DRIFT * found.size)


def _change(before: UInt8[np.ndarray, "S S 3"], after: UInt8[np.ndarray, "S S 3"]) -> float:
    return float(np.abs(before / 255 - after / 255).mean())
