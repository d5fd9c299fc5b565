"""The second half of the work: solving photos in batches, without letting one face's failure spread."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import TYPE_CHECKING

from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.fit.person import as_one_person
from morphlight.fit.stages import StepCallback
from morphlight.fit.starter import Start
from morphlight.run.finding import Found
from morphlight.run.records import Record, error_fields
from morphlight.run.writing import short_stem

if TYPE_CHECKING:
    from morphlight.report.tensorboard import FitLog

# A face, or the fields that say why there is none: not every exception can pass between processes.
Solved = Face | Record


def batches(photos: Iterable[Found], size: int, by_folder: bool) -> Iterator[list[Found]]:
    """Group photos into batches of about `size` faces, never parting those that share an identity."""
    batch: list[Found] = []
    faces = 0
    for photo in photos:
        same_person = by_folder and batch and batch[-1].path.parent == photo.path.parent
        if faces >= size and not same_person:
            yield batch
            batch, faces = [], 0
        batch.append(photo)
        faces += max(len(photo.starts), 1)
    if batch:
        yield batch


def solve(fitter: Fitter, batch: Sequence[Found], log: "FitLog | None" = None) -> list[list[Solved]]:
    """Return each photo's faces."""
    steps = log.new_steps() if log else None
    solved = _together(fitter, batch, steps)
    if solved is None:
        solved, steps = _apart(fitter, batch), None
    if log:
        faces = [(photo, face) for photo, faces in zip(batch, solved, strict=True) for face in faces]
        for row, (photo, face) in enumerate(faces):
            if isinstance(face, Face):
                log.add_face(short_stem(photo.path), face, steps.of(row) if steps else [])
    return solved


def _together(fitter: Fitter, batch: Sequence[Found], callback: StepCallback | None) -> list[list[Solved]] | None:
    """Return each photo's faces, or None if any of them raises."""
    with suppress(Exception):
        found = ((photo.path.parent, photo.starts) for photo in batch)
        return [list(faces) for faces in fitter.solve_many(found, callback)]
    return None


def _apart(fitter: Fitter, batch: Sequence[Found]) -> list[list[Solved]]:
    """Solve each face alone to learn which ones raise; then, without those, each shared identity."""
    solved = [[_attempt(fitter, start) for start in photo.starts] for photo in batch]
    if fitter.settings.identity != "folder":
        return solved
    for _, group in groupby(zip(batch, solved, strict=True), lambda pair: pair[0].path.parent):
        photos = list(group)
        sound = [{rank: face for rank, face in enumerate(faces) if isinstance(face, Face)} for _, faces in photos]
        starts = [[photo.starts[rank] for rank in faces] for (photo, _), faces in zip(photos, sound, strict=True)]
        # If this raises too, each face keeps its own fit, and has no `person`.
        with suppress(Exception):
            shared = as_one_person(starts, [[*faces.values()] for faces in sound], fitter.solve, fitter.settings.person)
            for (_, faces), ranks, refitted in zip(photos, sound, shared, strict=True):
                for rank, face in zip(ranks, refitted, strict=True):
                    faces[rank] = face
    return solved


def _attempt(fitter: Fitter, start: Start) -> Solved:
    try:
        return fitter.solve([start])[0]
    except Exception as error:
        return error_fields(error)
