"""Fits a list of photos and videos into an output folder."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.io.video import is_video
from morphlight.run import journal
from morphlight.run.finding import Found, HintSource, find_faces
from morphlight.run.folder import TENSORBOARD, OutputFolder, flattened
from morphlight.run.overlap import map_ahead, worker
from morphlight.run.records import FAILED, FITTED, Record
from morphlight.run.resume import Plan, plan_run
from morphlight.run.solving import Solved, batches, solve_apart, solve_together
from morphlight.run.summary import summary_metrics, write_summary
from morphlight.run.videos import VideoRun
from morphlight.run.writing import Writer, short_stem
from morphlight.settings.compose import to_dict

if TYPE_CHECKING:
    from morphlight.report.tensorboard import FitLog


@dataclass(frozen=True)
class Outcome:
    """`summary` covers the whole folder; the rest, this run. `failures` counts what was unreadable or raised."""

    folder: Path
    summary: dict[str, Any]
    skipped: int
    failures: int
    seconds: float


def fit_photos(
    fitter: Fitter,
    inputs: Sequence[Path],
    folder: str | Path,
    *,
    overwrite: bool = False,
    hints: HintSource | None = None,
    on_plan: Callable[[Plan], None] | None = None,
    on_photo: Callable[[list[Record]], None] | None = None,
) -> Outcome:
    """Fit the photos and videos that `find_inputs` lists, resuming the folder if it has results from the same settings.

    `hints` is asked about each photo. `on_plan` is told what there is to do, and `on_photo` each photo's or frame's
    lines once they are saved. `hints` and `on_photo` are called from other threads.
    """
    inputs = list(dict.fromkeys(Path(path).absolute() for path in inputs))
    output, settings = OutputFolder.of(Path(folder), fitter, inputs), fitter.settings
    statuses = Counter[str]()
    try:
        with output.claimed(overwrite), ExitStack() as stack:
            plan = plan_run(output.results, inputs, hints, settings.identity == "folder")
            journal.prune(output.results, {*plan.photos, *plan.dropped}, plan.frames_done)
            videos = dict.fromkeys(filter(is_video, plan.photos))
            photos = [path for path in plan.photos if path not in videos]
            writer = Writer(output, fitter)
            log = stack.enter_context(_open_log(output.path, fitter)) if settings.tensorboard else None
            if on_plan:
                on_plan(plan)

            def tell(records: list[Record]) -> None:
                statuses.update(record["status"] for record in records)
                if on_photo:
                    on_photo(records)

            def save(solved: tuple[Found, list[Solved], list[Face]]) -> None:
                photo, faces, person = solved
                if person:
                    writer.add_person(photo.path.parent, person)
                tell(writer.write(photo, faces))

            began = time.perf_counter()
            try:
                with worker() as finding, worker() as saving:
                    found = map_ahead(finding, partial(find_faces, fitter, hints), photos, settings.batch_size)
                    for _ in map_ahead(saving, save, _solve(fitter, found, log), settings.batch_size):
                        pass
                if videos:
                    tracking = VideoRun(fitter, output, hints, tell)
                    for path in videos:
                        tracking.add(path, plan.frames_done.get(path, 0))
            finally:
                seconds = time.perf_counter() - began
                summary = write_summary(output.path, seconds, sum(statuses[status] for status in FITTED))
            if log:
                log.add_summary(flattened(to_dict(settings)), summary_metrics(summary))
    except OSError as error:
        raise output.refusal(error) from error
    failures = len(plan.lost) + sum(statuses[status] for status in FAILED)
    return Outcome(output.path, summary, plan.skipped, failures, seconds)


def _solve(
    fitter: Fitter, photos: Iterable[Found], log: "FitLog | None"
) -> Iterator[tuple[Found, list[Solved], list[Face]]]:
    """Yield each photo and its faces. The first photo of a folder also brings all the faces of the folder's person."""
    for batch in batches(photos, fitter.settings):
        steps = log.new_steps() if log else None
        solved = solve_together(fitter, batch, steps)
        if solved is None:
            solved, steps = solve_apart(fitter, batch), None
        if log:
            faces = [(photo, face) for photo, faces in zip(batch, solved, strict=True) for face in faces]
            for row, (photo, face) in enumerate(faces):
                if isinstance(face, Face):
                    log.add_face(short_stem(photo.path), face, steps.of(row) if steps else [])
        people: dict[Path, list[Face]] = defaultdict(list)
        for photo, fits in zip(batch, solved, strict=True):
            people[photo.path.parent] += [face for face in fits if isinstance(face, Face) and face.shared]
        for photo, fits in zip(batch, solved, strict=True):
            yield photo, fits, people.pop(photo.path.parent, [])


def _open_log(folder: Path, fitter: Fitter) -> "FitLog":
    # Imported here because it is slow to load, and most runs don't ask for it.
    from morphlight.report.tensorboard import FitLog

    return FitLog(folder / TENSORBOARD, fitter.settings.output.tensorboard_faces)
