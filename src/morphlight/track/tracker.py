"""The Python interface for video: frames in, numbered faces out."""

import os
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.fit.likeness import Look
from morphlight.io.images import ImageLike, as_picture
from morphlight.io.video import Frame, read_video
from morphlight.locate import FaceLocator
from morphlight.track.cast import Cast, Person, Place, contradicts
from morphlight.track.following import Follower, Seen
from morphlight.track.key_frames import fit_key_frames
from morphlight.track.trail import Trail

# How often a good fit is checked to be the same person still. A doubt must outlast a blink to count.
_REVIEW_SECONDS, _BLINK_SECONDS = 1.0, 0.3
_FLEETING_FRAMES = 3


@dataclass(frozen=True)
class TrackedFrame(Frame):
    """A frame and its `faces` by number, largest first. `errors` has the faces whose fit raised, if any."""

    faces: dict[int, Face]
    errors: list[Exception]


@dataclass(frozen=True)
class _Role:
    person: Person
    trail: Trail
    reviewed: float
    doubted: bool = False


class Tracker:
    """Tracks the faces of one clip."""

    def __init__(self, fitter: Fitter) -> None:
        self.fitter, self.cast = fitter, Cast(fitter.settings.person.min_likeness)
        self._roles: dict[int, _Role] = {}
        self._focal: dict[int, float] = {}

    def __call__(self, frames: Iterable[Frame]) -> Iterator[TrackedFrame]:
        """Yield each frame with its faces."""
        return map(self.fit, self.follow(frames))

    def recall(self, number: int, face: Face, frame: Frame) -> None:
        """Take in a fit from an earlier part of the clip, so that its person keeps their number and identity."""
        self.cast.enrol(number, face.scene, Place(0, frame.index, frame.time, face.box), [Look.of(face)])
        self._focal = {0: float(face.scene.camera.focal)}

    def follow(self, frames: Iterable[Frame]) -> Iterator[Sequence[Seen]]:
        """Do the first half of the work, which may run in another thread: yield each frame with those ahead of it."""
        # Never a quick search, whose points would jump when the face is followed from them.
        return Follower(FaceLocator(self.fitter.locator.min_face_size), self.fitter.settings)(frames)

    def fit(self, ahead: Sequence[Seen]) -> TrackedFrame:
        """Do the second half, for each item of `follow` in turn."""
        seen, faces, errors = ahead[0], {}, []
        self._roles = {number: role for number, role in self._roles.items() if number in seen.faces}
        for number in sorted(seen.faces, key=lambda each: -seen.faces[each].size):
            try:
                role, face = self._advance(number, ahead)
            except Exception as error:  # one face must not stop the others
                errors.append(error.with_traceback(None))
            else:
                self._roles[number], faces[role.person.number] = role, face
                role.person.place = _place(number, seen)
        return TrackedFrame(**vars(seen.frame), faces=faces, errors=errors)

    def _advance(self, number: int, ahead: Sequence[Seen]) -> tuple[_Role, Face]:
        if role := self._roles.pop(number, None):
            face, time = role.trail.next_face(ahead), ahead[0].frame.time
            if face.status != "ok" or time - role.reviewed < (_BLINK_SECONDS if role.doubted else _REVIEW_SECONDS):
                return role, face
            if not contradicts(look := Look.of(face), role.person.looks, self.cast.min_likeness):
                role.person.learn(look)
                return replace(role, reviewed=time, doubted=False), face
            if not role.doubted:
                return replace(role, reviewed=time, doubted=True), face
        role = self._new_role(number, ahead)
        return role, role.trail.next_face(ahead)

    def _new_role(self, number: int, ahead: Sequence[Seen]) -> _Role:
        seen, (keys, looks) = ahead[0], fit_key_frames(self.fitter, number, ahead)
        elsewhere = [role.person.number for role in self._roles.values()]
        fleeting = any(number not in later.faces for later in ahead[:_FLEETING_FRAMES])
        person = self.cast.identify(keys[0].scene, looks, _place(number, seen), elsewhere, fleeting)
        if seen.shot not in self._focal:
            self._focal = {seen.shot: statistics.median(float(key.scene.camera.focal) for key in keys)}
        warm = replace(keys[0].scene, identity=person.scene.identity, albedo=person.scene.albedo)
        return _Role(person, Trail(self.fitter, number, warm, self._focal[seen.shot]), seen.frame.time)


def track_video(
    fitter: Fitter, video: str | Path | Iterable[ImageLike | Frame], *, fps: float = 25.0
) -> Iterator[TrackedFrame]:
    """Yield each frame of a video file, or of any pictures at `fps`, with its faces.

    A damaged file raises `UnreadableVideo`, after the frames that could be read are yielded.
    """
    if not fps > 0:
        raise ValueError(f"`fps` must be above 0, not {fps}.")
    if isinstance(video, str | os.PathLike):
        return Tracker(fitter)(read_video(video))
    return Tracker(fitter)(
        each if isinstance(each, Frame) else Frame(index, index / fps, as_picture(each))
        for index, each in enumerate(video)
    )


def _place(number: int, seen: Seen) -> Place:
    return Place(seen.shot, seen.frame.index, seen.frame.time, seen.faces[number].box)
