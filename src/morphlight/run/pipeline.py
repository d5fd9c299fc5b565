"""Fits a list of photos and videos into an output folder."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from morphlight.fit.fitter import Fitter
from morphlight.io.video import is_video
from morphlight.run import cluster, journal
from morphlight.run.engine import finished_photos, open_pool
from morphlight.run.finding import HintSource, given_for
from morphlight.run.folder import TENSORBOARD, OutputFolder
from morphlight.run.frames import FrameReader
from morphlight.run.inputs import as_path
from morphlight.run.parquet import check_pyarrow
from morphlight.run.records import FAILED, FITTED, Record
from morphlight.run.resume import Plan, plan_run
from morphlight.run.summary import summary_metrics, write_summary
from morphlight.run.videos import VideoRun
from morphlight.run.writing import Finished, Writer
from morphlight.settings.compose import flattened, to_dict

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
    lines once they are saved. For a video, `on_photo` is called from another thread.
    """
    inputs = list(dict.fromkeys(as_path(path).absolute() for path in inputs))
    output, settings = OutputFolder.of(Path(folder), fitter, inputs), fitter.settings
    if settings.engine == "ray":
        cluster.check_ray()
    if settings.output.only == "parquet":
        check_pyarrow()
    statuses = Counter[str]()
    try:
        with output.claimed(overwrite), ExitStack() as stack:
            plan = plan_run(output.results, inputs, hints, settings.identity == "folder", settings.timeout_seconds)
            journal.prune(output.results, {*plan.photos, *plan.dropped}, plan.frames_done)
            videos = dict.fromkeys(filter(is_video, plan.photos))
            photos = [path for path in plan.photos if path not in videos]
            writer = Writer(output, fitter.model.info.name)
            log = stack.enter_context(_open_log(output.path, fitter)) if settings.tensorboard else None
            if on_plan:
                on_plan(plan)

            def tell(records: list[Record]) -> None:
                statuses.update(record["status"] for record in records)
                if on_photo:
                    on_photo(records)

            began = time.perf_counter()
            try:
                with closing(_finished(fitter, photos, hints, log)) as finished:
                    for photo in finished:
                        tell(writer.save(photo))
                if videos:
                    frames = stack.enter_context(FrameReader(settings))
                    tracking = VideoRun(stack.enter_context(open_pool(fitter, 1)), output, writer, frames, hints, tell)
                    for path in videos:
                        tracking.add(path, plan.frames_done.get(path, 0))
            finally:
                seconds = time.perf_counter() - began
                summary = write_summary(output.path, seconds, sum(statuses[status] for status in FITTED))
            if log:
                log.add_summary(flattened(to_dict(settings)), summary_metrics(summary))
            if settings.output.only == "parquet":
                output.pack()
    except OSError as error:
        raise output.refusal(error) from error
    failures = len(plan.lost) + sum(statuses[status] for status in FAILED)
    return Outcome(output.path, summary, plan.skipped, failures, seconds)


def _finished(
    fitter: Fitter, photos: Sequence[Path], hints: HintSource | None, log: "FitLog | None"
) -> Generator[Finished]:
    hinted = ((path, given_for(path, hints)) for path in photos)
    if photos and fitter.settings.engine == "ray":
        yield from cluster.finished_on_ray(fitter, hinted, len(photos))
    else:
        with open_pool(fitter, len(photos)) as pool:
            yield from finished_photos(pool, hinted, len(photos), log)


def _open_log(folder: Path, fitter: Fitter) -> "FitLog":
    # Imported here because it is slow to load, and most runs don't ask for it.
    from morphlight.report.tensorboard import FitLog

    return FitLog(folder / TENSORBOARD, fitter.settings.output.tensorboard_faces)
