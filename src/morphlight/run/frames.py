"""Decodes videos in a worker, so that one that crashes or hangs its decoder stops no other input."""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Self

from morphlight.io.video import Frame, read_video
from morphlight.run.pool import Pool
from morphlight.settings.schema import Settings

# The worker's open video, under its path and the number of its next frame.
_Open = dict[tuple[Path, int], Iterator[Frame]]


class FrameReader:
    """Reads one video at a time."""

    def __init__(self, settings: Settings) -> None:
        self._pool = Pool(_Open(), _Open, int(settings.workers != 0))
        self._seconds = settings.timeout_seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.__exit__()

    def frames(self, path: Path) -> Iterator[Frame]:
        """Do as `read_video` does, or raise `WorkerError`."""
        # Asked for at once, so that the worker starts before the tracker's threads do.
        first = self._pool.submit(_frame, path, 0, seconds=self._seconds)

        def rest() -> Iterator[Frame]:
            pending = first
            for number in count(1):
                if (frame := self._pool.result(pending)) is None:
                    return
                pending = self._pool.submit(_frame, path, number, seconds=self._seconds)
                yield frame

        return rest()


def _frame(videos: _Open, path: Path, number: int) -> Frame | None:
    frames = videos.get((path, number)) or islice(read_video(path), number, None)
    videos.clear()
    videos[path, number + 1] = frames
    return next(frames, None)
