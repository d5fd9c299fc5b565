"""From photos' paths to finished photos on one machine. Workers do all but what needs the GPU."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.run.errors import WorkerError
from morphlight.run.finding import Found, Given, find_faces
from morphlight.run.finishing import finish_photos, wanted_files
from morphlight.run.overlap import lagging
from morphlight.run.pool import Pool, usable_cores
from morphlight.run.records import error_fields
from morphlight.run.solving import Solved, batches, solve
from morphlight.run.worker import can_fork
from morphlight.run.writing import Finished
from morphlight.settings.schema import Settings

if TYPE_CHECKING:
    from morphlight.report.tensorboard import FitLog

# More would outrun the one process that solves or saves.
_MOST_WORKERS = 32
# Photos in a job that only finishes them. Drawing takes far longer than describing.
_DRAWN_TOGETHER, _DESCRIBED_TOGETHER = 2, 16
# With fewer photos than this for each worker, its first solve costs more than it saves.
_WORTH_SOLVING = 4

_Job = tuple[list[Found], Future[list[Finished]]]


def open_pool(fitter: Fitter, inputs: int, cores: int | None = None) -> Pool[Fitter]:
    """Return the workers for so many inputs. They start with their first job."""
    size = fitter.settings.workers
    if size is None:
        # A new interpreter takes seconds, and one input has no others to be kept apart from.
        size = min(cores or usable_cores(), _MOST_WORKERS) if inputs > 1 or can_fork() else 0
    on_cpu = replace(fitter.settings, device="cpu")
    if fitter.device.type != "cpu":
        on_cpu = replace(on_cpu, renderer="builtin")
    return Pool(fitter, partial(Fitter, settings=on_cpu, model=fitter.model), min(size, inputs))


def finished_photos(
    pool: Pool[Fitter],
    photos: Iterable[tuple[Path, Given]],
    count: int,
    log: "FitLog | None" = None,
    one_core: bool = False,
) -> Iterator[Finished]:
    """Fit `count` photos, and yield them in order. No more than a few batches are under way at a time."""
    fitter, settings = pool.state, pool.state.settings
    on_cpu, size = fitter.device.type == "cpu", fitter.batch_size
    # Many one-thread solvers are quicker than one with many threads, but know no logs or costs of the caller's.
    spread = on_cpu and 1 < pool.size <= count / _WORTH_SOLVING and not (log or fitter.extra_costs)
    if spread:
        size = min(size, math.ceil(count / pool.size))
    # The GPU goes on to the next batch while the workers finish the last. On the CPU there is no such gain.
    waiting = 2 * pool.size if spread else 0 if on_cpu else 2
    under_way: deque[list[_Job]] = deque()
    # Searching ahead of the solver would take a second core, which on a cluster is another's.
    ahead = 0 if one_core and on_cpu else max(2 * size, 4 * pool.size)
    for batch in batches(_found(pool, photos, ahead), size, settings.identity == "folder"):
        if spread:
            under_way.append([(_without_starts(batch), pool.submit(_solve_and_finish, batch))])
        elif on_cpu and pool.size <= 1:
            yield from finish_photos(settings, batch, solve(fitter, batch, log))
        else:
            under_way.append(_finishing(pool, batch, solve(fitter, batch, log)))
        while under_way and (len(under_way) > waiting or under_way[0][-1][1].done()):
            yield from _collected(pool, under_way.popleft())
    while under_way:
        yield from _collected(pool, under_way.popleft())


def _found(pool: Pool[Fitter], photos: Iterable[tuple[Path, Given]], ahead: int) -> Iterator[Found]:
    seconds = pool.state.settings.timeout_seconds
    jobs = ((path, pool.submit(find_faces, path, given, seconds=seconds)) for path, given in photos)
    for path, job in lagging(jobs, ahead):
        try:
            yield pool.result(job)
        except WorkerError as error:
            yield Found(path, {"source": str(path), **error_fields(error)})


def _finishing(pool: Pool[Fitter], batch: Sequence[Found], solved: Sequence[Sequence[Solved]]) -> list[_Job]:
    settings, photos = pool.state.settings, _without_starts(batch)
    kinds = wanted_files(settings)
    step = _DRAWN_TOGETHER if kinds else _DESCRIBED_TOGETHER
    if settings.identity == "folder":
        step = len(batch)
    bare = [[without_model(settings, face, kinds) for face in faces] for faces in solved]
    parts = [slice(at, at + step) for at in range(0, len(batch), step)]
    return [(photos[part], pool.submit(_finish, photos[part], bare[part])) for part in parts]


def _collected(pool: Pool[Fitter], jobs: Iterable[_Job]) -> Iterator[Finished]:
    for photos, future in jobs:
        try:
            yield from pool.result(future)
        except WorkerError as error:
            yield from (Finished(replace(photo, fields=error_fields(error) | photo.fields)) for photo in photos)


def _solve_and_finish(fitter: Fitter, batch: Sequence[Found]) -> list[Finished]:
    return finish_photos(fitter.settings, batch, solve(fitter, batch))


def _finish(fitter: Fitter, photos: Sequence[Found], solved: Sequence[Sequence[Solved]]) -> list[Finished]:
    whole = [[with_model(fitter, face) for face in faces] for faces in solved]
    return finish_photos(fitter.settings, photos, whole)


def _without_starts(photos: Iterable[Found]) -> list[Found]:
    return [replace(photo, starts=[]) for photo in photos]


def without_model(settings: Settings, face: Solved, kinds: Sequence[str]) -> Solved:
    """Leave out what a worker has itself, or doesn't need for these kinds of file."""
    looked_at = kinds or settings.identity == "folder" or settings.light.model != "sh"
    left_out: dict[str, Any] = dict.fromkeys(["terms"] if looked_at else ["terms", "target", "closeup"])
    return replace(face, **left_out) if isinstance(face, Face) else face


def with_model(fitter: Fitter, face: Solved) -> Solved:
    """Give a face the worker's own model."""
    return replace(face, terms=fitter.terms) if isinstance(face, Face) else face
