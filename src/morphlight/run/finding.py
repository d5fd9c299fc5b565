"""The first half of the work on a photo: reading it and finding its faces."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from morphlight.fit.fitter import Fitter
from morphlight.fit.hints import Landmarks, landmark_rows
from morphlight.fit.starter import Start
from morphlight.io.images import UnreadableImage
from morphlight.io.points import PointsError
from morphlight.run.photos import decode, read_hashed
from morphlight.run.records import Record, error_fields

NO_FACE = "No face was found. If there is a small one, set min_face_size to its width in pixels, or crop the photo."


@dataclass(frozen=True)
class Hints:
    """What is known about one photo's face, as `Fitter.find` takes it."""

    landmarks: Landmarks | None = None
    box: ArrayLike | None = None
    mask: np.ndarray | None = None

    @property
    def digest(self) -> str | None:
        """A hash by which a resumed run sees that the hints have changed; None if there are none."""
        values = vars(self) | {"landmarks": None if self.landmarks is None else landmark_rows(self.landmarks)}
        given = [
            name.encode() + np.asarray(value, np.float32).tobytes()
            for name, value in values.items()
            if value is not None
        ]
        return hashlib.sha256(b"".join(given)).hexdigest() if given else None


HintSource = Callable[[Path], Hints | None]
# A photo's hints, or the fields that say why they can't be had.
Given = Hints | Record


@dataclass(frozen=True)
class Found:
    """A photo's faces, and the fields that its lines share. Without faces, those include the reason."""

    path: Path
    fields: Record
    starts: list[Start] = field(default_factory=list)


def hints_for(path: Path, source: HintSource | None) -> Hints:
    """Return a photo's hints, which are empty if there are none."""
    return (source(path) if source else None) or Hints()


def given_for(path: Path, source: HintSource | None) -> Given:
    """Ask for a photo's hints, and put them in a form that can pass to another process."""
    try:
        hints = hints_for(path, source)
        return hints if hints.landmarks is None else replace(hints, landmarks=landmark_rows(hints.landmarks).numpy())
    except Exception as error:  # one photo must not stop the others
        return _failure(error)


def find_faces(fitter: Fitter, path: Path, hints: Given) -> Found:
    """Read a photo and cut out its faces. A failure becomes the photo's status."""
    fields: Record = {"source": str(path)}
    try:
        content, fields["source_hash"] = read_hashed(path)
        picture = decode(content)
        fields["image_size"] = list(picture.size)
        if not isinstance(hints, Hints):
            return Found(path, fields | hints)
        fields["hints_hash"] = hints.digest
        starts = fitter.find(picture, **vars(hints))
    except Exception as error:  # one photo must not stop the others
        return Found(path, fields | _failure(error))
    if fitter.settings.identity != "folder":  # only a person's likeness and texture need the photo's detail
        starts = [replace(start, closeup=None) for start in starts]
    return Found(path, fields if starts else fields | {"status": "no_face", "message": NO_FACE}, starts)


def _failure(error: Exception) -> Record:
    if isinstance(error, UnreadableImage | PointsError):
        return {"status": "error" if isinstance(error, PointsError) else "unreadable", "message": str(error)}
    return error_fields(error)
