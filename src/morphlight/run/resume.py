"""Decides which photos a run has to fit, given the lines that its folder already has."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from morphlight.io.images import UnreadableImage
from morphlight.io.video import is_video
from morphlight.run import journal
from morphlight.run.finding import HintSource, hints_for
from morphlight.run.overlap import lagging
from morphlight.run.photos import decode, hash_file, read_hashed
from morphlight.run.pool import Pool
from morphlight.run.records import FAILED

_READERS = 8


class _Earlier(NamedTuple):
    source_hash: str | None
    hints_hash: str | None
    finished: bool
    # A video's frames from its start to the first that is missing or raised.
    frames: int = 0


@dataclass(frozen=True)
class Plan:
    """The photos to fit, in order; how many inputs are done; and what became of photos that can no longer be read.

    Those in `lost` are inputs, and keep their lines. Those in `dropped` lose them with their folder's old identity.
    `frames_done` has the videos among `photos` that go on from where they stopped.
    """

    photos: list[Path]
    skipped: int
    lost: dict[Path, str]
    dropped: list[Path]
    frames_done: dict[Path, int]


def plan_run(
    results: Path, inputs: Sequence[Path], hints: HintSource | None, by_folder: bool, seconds: float | None = None
) -> Plan:
    """Skip the inputs that are done. If `by_folder`, a folder with anything new is fitted again as a whole.

    A photo that takes more than `seconds` to read counts as unreadable.
    """
    earlier = _read_earlier(results)
    photos, lost = [], {}
    frames_done: dict[Path, int] = {}
    for path, before, digest in _hashed(inputs, earlier):
        try:
            same = before and digest and digest.result() == before.source_hash and _same_hints(path, before, hints)
            if not (before and same and before.finished):
                photos.append(path)
                frames_done |= {path: before.frames} if before and same else {}
        except UnreadableImage as error:
            lost[path] = str(error)
    dropped = []
    if by_folder:
        # A file that stays unreadable adds nothing to an identity, and mustn't have its folder refitted every time.
        fitted_folders = {path.parent for path in earlier}
        changed = _with_readable_photos([path for path in photos if path.parent in fitted_folders], seconds)
        mates = [path for path in earlier if path.parent in changed and not is_video(path)]
        dropped = [path for path in mates if not path.exists()]
        photos = _by_folder([path for path in mates if path.exists()] + photos)
    redone = set(photos)
    lost = {path: reason for path, reason in lost.items() if path not in redone}
    return Plan(photos, sum(path not in redone and path not in lost for path in inputs), lost, dropped, frames_done)


def _read_earlier(results: Path) -> dict[Path, _Earlier]:
    earlier: dict[Path, _Earlier] = {}
    for lines in journal.finished_photos(results):
        first, path = lines[0], Path(lines[0]["source"])
        frames = earlier[path].frames if path in earlier else 0
        finished = not any(line["status"] in FAILED for line in lines)
        if first.get("frame") is not None:
            frames += finished and first["frame"] == frames
            drawn = first["last_frame"] and (not first["overlay"] or (results.parent / first["overlay"]).exists())
            finished = drawn and frames == first["frame"] + 1
        earlier[path] = _Earlier(first["source_hash"], first["hints_hash"], finished, frames)
    return earlier


def _hashed(
    inputs: Sequence[Path], earlier: dict[Path, _Earlier]
) -> Iterator[tuple[Path, _Earlier | None, Future[str] | None]]:
    """Hash the inputs that have results, several at a time: reading them again is most of a resume's cost."""
    with ThreadPoolExecutor(_READERS) as readers:

        def begun(path: Path) -> tuple[Path, _Earlier | None, Future[str] | None]:
            before = earlier.get(path)
            return (
                path,
                before,
                readers.submit(hash_file, path) if before and (before.finished or before.frames) else None,
            )

        yield from lagging(map(begun, inputs), 2 * _READERS)


def _same_hints(path: Path, earlier: _Earlier, hints: HintSource | None) -> bool:
    try:
        return hints_for(path, hints).digest == earlier.hints_hash
    except Exception:  # the fit meets it again, and gives it a line
        return False


def _with_readable_photos(paths: Sequence[Path], seconds: float | None) -> set[Path]:
    folders: set[Path] = set()
    with Pool(dict[None, None](), dict, 1) as pool:
        for path in paths:
            if path.parent not in folders and not is_video(path):
                with suppress(Exception):  # the fit meets it again, and gives it a line
                    pool.result(pool.submit(_read, path, seconds=seconds))
                    folders.add(path.parent)
    return folders


def _read(_: object, path: Path) -> None:
    decode(read_hashed(path)[0])


def _by_folder(photos: list[Path]) -> list[Path]:
    folders: dict[Path, list[Path]] = {}
    for path in dict.fromkeys(photos):
        folders.setdefault(path.parent, []).append(path)
    return [path for paths in folders.values() for path in paths]
