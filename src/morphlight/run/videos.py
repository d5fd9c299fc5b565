"""Tracks a video into an output folder, going on from the frames that it already has."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import torch

from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.io.images import UnreadableImage
from morphlight.io.video import Frame, UnreadableVideo, VideoWriter
from morphlight.io.whole import partial_path
from morphlight.report.overlay import Sketch, overlaid, sketch
from morphlight.run import journal
from morphlight.run.engine import with_model, without_model
from morphlight.run.errors import WorkerError
from morphlight.run.finding import Found, HintSource, hints_for
from morphlight.run.finishing import finish_face, wanted_files
from morphlight.run.folder import OutputFolder
from morphlight.run.frames import FrameReader
from morphlight.run.overlap import lagging, map_ahead, pull_ahead, worker
from morphlight.run.photos import hash_file
from morphlight.run.pool import Pool
from morphlight.run.records import FITTED, Record, error_fields
from morphlight.run.results import Results
from morphlight.run.solving import Solved
from morphlight.run.writing import FinishedFace, Writer
from morphlight.track import TrackedFrame, Tracker

NO_FACE = "No face was found in this frame. If there is a small one, set min_face_size to its width in pixels."
_NO_HINTS = "Points, boxes and masks are for photos. Fit the video without them."
# The tracker gives its frames in bursts of about this many.
_DEPTH = 8
_RECALL_SECONDS = 1.0

Draw = Callable[[Frame, Iterable[Sketch | None]], None]
_Drawn = tuple[list[FinishedFace], list[Sketch | None]]


class VideoRun:
    """Adds videos to a claimed folder. `on_lines` is given each frame's lines, and any line of a failure."""

    def __init__(
        self,
        pool: Pool[Fitter],
        output: OutputFolder,
        writer: Writer,
        reader: FrameReader,
        hints: HintSource | None,
        on_lines: Callable[[list[Record]], None],
    ) -> None:
        self._pool, self._fitter = pool, pool.state
        self._output, self._hints, self._on_lines = output, hints, on_lines
        self._writer, self._reader, self._results = writer, reader, Results(output.results)

    def add(self, path: Path, frames_done: int) -> None:
        """Track a video. What stops it becomes a line after those of the frames that were read."""
        fields: Record = {"source": str(path)}
        try:
            fields["source_hash"] = hash_file(path)
            if not hints_for(path, self._hints).digest:
                self._track(path, fields, frames_done)
                return
            fields |= {"status": "error", "message": _NO_HINTS}
        except (UnreadableImage, UnreadableVideo) as error:
            fields |= {"status": "unreadable", "message": str(error)}
        except OSError:  # reading raises none, so it is the folder that can't be written to
            raise
        except Exception as error:  # one video must not stop the other inputs
            fields |= error_fields(error)
        self._on_lines(self._writer.write(Found(path, fields), []))

    def _track(self, path: Path, fields: Record, frames_done: int) -> None:
        settings, tracker = self._fitter.settings, Tracker(self._fitter)
        overlay = self._writer.overlay_name(path) if settings.video.overlay and not settings.output.only else None
        kinds = wanted_files(settings, frames=True)
        self._pool.tend()  # before there are threads, whose locks a fork would copy
        damage: list[Exception] = []
        decoded = self._reader.frames(path)

        def readable() -> Iterator[Frame]:
            try:
                yield from decoded
            except (UnreadableVideo, WorkerError) as error:
                damage.append(error)

        def finishing(frame: TrackedFrame) -> Future[_Drawn]:
            bare = {number: without_model(settings, face, kinds) for number, face in frame.faces.items()}
            return self._pool.submit(_finish, bare, kinds, bool(overlay))

        def save(item: tuple[TrackedFrame, bool, _Drawn]) -> None:
            frame, is_last, (faces, sketches) = item
            lines = self._write(path, frame, faces, fields | {"overlay": overlay, "last_frame": is_last and not damage})
            draw(frame, sketches)
            self._on_lines(lines)

        with _one_thread(), self._overlay(overlay) as draw, worker() as following, worker() as saving:
            frames = readable()
            self._replay(path, frames, frames_done, tracker, draw)
            tracked = map(tracker.fit, pull_ahead(following, tracker.follow(frames), _DEPTH))
            jobs = lagging(((frame, is_last, finishing(frame)) for frame, is_last in _marking_last(tracked)), _DEPTH)
            finished = ((frame, is_last, self._pool.result(job)) for frame, is_last, job in jobs)
            for _ in map_ahead(saving, save, finished, _DEPTH):
                pass
        if damage:
            raise damage[0]

    def _replay(self, path: Path, frames: Iterator[Frame], count: int, tracker: Tracker, draw: Draw) -> None:
        """Draw the frames that are done, and show the tracker their people, so that each keeps their number."""
        done = (lines for lines in journal.finished_photos(self._output.results) if lines[0]["source"] == str(path))
        recalled: dict[int, float] = {}
        for lines, frame in zip(islice(done, count), frames, strict=False):
            fits = [line for line in lines if line["status"] in FITTED]
            marks = ((line["face"], line["status"], self._results.scene(line)) for line in fits)
            draw(frame, (sketch(self._fitter.renderer, frame.picture.size, *mark) for mark in marks))
            for line in fits:
                due = frame.time - recalled.get(line["face"], -math.inf) >= _RECALL_SECONDS
                if line["face"] not in recalled or (line["status"] == "ok" and (due or frame.index == count - 1)):
                    recalled[line["face"]] = frame.time
                    tracker.recall(line["face"], self._results.face(line, frame.picture), frame)

    def _write(self, path: Path, frame: TrackedFrame, faces: list[FinishedFace], fields: Record) -> list[Record]:
        fields = fields | {"frame": frame.index, "time": round(frame.time, 6), "image_size": list(frame.picture.size)}
        if not (frame.faces or frame.errors):
            fields |= {"status": "no_face", "message": NO_FACE}
        named = path.with_stem(f"{path.stem}-{frame.index:06}")
        numbers = [*frame.faces, *[None] * len(frame.errors)]
        return self._writer.write(Found(named, fields), [*faces, *frame.errors], numbers)

    @contextmanager
    def _overlay(self, name: str | None) -> Iterator[Draw]:
        """Give what draws a frame into a file, which gets its name once it is whole."""
        if name is None:
            yield lambda *_: None
            return
        target = self._output.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        partial = partial_path(target)

        def draw(frame: Frame, sketches: Iterable[Sketch | None]) -> None:
            video.add(Frame(frame.index, frame.time, overlaid(frame.picture, sketches)))

        try:
            with partial.open("wb") as file, closing(VideoWriter(file)) as video:
                yield draw
            if partial.stat().st_size:
                partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Eight frames are too few for torch's threads, which would spin on the cores that follow and save the frames."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _finish(fitter: Fitter, faces: dict[int, Solved], kinds: list[str], drawn: bool) -> _Drawn:
    """Describe and shade a frame's faces. In a thread, this would take the interpreter's lock from the solver."""
    whole = {number: with_model(fitter, face) for number, face in faces.items()}
    finished = [finish_face(face, kinds) for face in whole.values()]
    return finished, [
        sketch(fitter.renderer, face.image_size, number, face.status, face.scene)
        for (number, face), described in zip(whole.items(), finished, strict=True)
        if drawn and isinstance(face, Face) and described.fields["status"] in FITTED
    ]


def _marking_last(frames: Iterable[TrackedFrame]) -> Iterator[tuple[TrackedFrame, bool]]:
    held = None
    for frame in frames:
        if held:
            yield held, False
        held = frame
    if held:
        yield held, True
