"""The second half of the work: solving photos in batches, without letting one face's failure spread."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.fit.stages import StepCallback
from morphlight.fit.starter import Start
from morphlight.run.finding import Found
from morphlight.settings.schema import Settings

Solved = Face | Exception


def batches(photos: Iterable[Found], settings: Settings) -> Iterator[list[Found]]:
    """Group photos into batches of about `batch_size` faces, never parting those that share an identity."""
    batch: list[Found] = []
    faces = 0
    for photo in photos:
        same_person = settings.identity == "folder" and batch and batch[-1].path.parent == photo.path.parent
        if faces >= settings.batch_size and not same_person:
            yield batch
            batch, faces = [], 0
        batch.append(photo)
        faces += max(len(photo.starts), 1)
    if batch:
        yield batch


def solve_together(fitter: Fitter, batch: Sequence[Found], callback: StepCallback | None) -> list[list[Solved]] | None:
    """Return each photo's faces, or None if any of them raises."""
    with suppress(Exception):
        found = ((photo.path.parent, photo.starts) for photo in batch)
        return [list(faces) for faces in fitter.solve_many(found, callback)]
    return None


def solve_apart(fitter: Fitter, batch: Sequence[Found]) -> list[list[Solved]]:
    """Solve each face alone to learn which ones raise; then, without those, each shared identity."""
    solved = [[_attempt(fitter, [start], None)[0] for start in photo.starts] for photo in batch]
    people: dict[Path, list[int]] = defaultdict(list)
    for index, (photo, faces) in enumerate(zip(batch, solved, strict=True)):
        if fitter.settings.identity == "folder" and faces and isinstance(faces[0], Face):
            people[photo.path.parent].append(index)
    for indexes in people.values():
        shared = _attempt(fitter, [batch[index].starts[0] for index in indexes], [0] * len(indexes))
        for index, face in zip(indexes, shared, strict=True):
            solved[index][0] = face
    return solved


def _attempt(fitter: Fitter, starts: list[Start], person: list[int] | None) -> Sequence[Solved]:
    try:
        return fitter.solve(starts, person)
    except Exception as error:
        # The traceback would keep the failed solve's tensors alive.
        return [error.with_traceback(None)] * len(starts)
