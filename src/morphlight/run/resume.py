"""Decides which photos a run has to fit, given the lines that its folder already has."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from morphlight.io.images import UnreadableImage
from morphlight.run import journal
from morphlight.run.finding import HintSource, hints_for
from morphlight.run.photos import decode, read_hashed
from morphlight.run.records import FAILED


class _Earlier(NamedTuple):
    source_hash: str | None
    hints_hash: str | None
    failed: bool


@dataclass(frozen=True)
class Plan:
    """The photos to fit, in order; how many inputs are done; and what became of photos that can no longer be read.

    Those in `lost` are inputs, and keep their lines. Those in `dropped` lose them with their folder's old identity.
    """

    photos: list[Path]
    skipped: int
    lost: dict[Path, str]
    dropped: list[Path]


def plan_run(results: Path, inputs: Sequence[Path], hints: HintSource | None, by_folder: bool) -> Plan:
    """Skip the inputs that are done. If `by_folder`, a folder with anything new is fitted again as a whole."""
    earlier = {
        Path(lines[0]["source"]): _Earlier(
            lines[0]["source_hash"], lines[0]["hints_hash"], any(line["status"] in FAILED for line in lines)
        )
        for lines in journal.finished_photos(results)
    }
    photos, lost = [], {}
    for path in inputs:
        try:
            if path not in earlier or not _is_done(path, earlier[path], hints):
                photos.append(path)
        except UnreadableImage as error:
            lost[path] = str(error)
    dropped = []
    if by_folder:
        # A file that stays unreadable adds nothing to an identity, and mustn't have its folder refitted every time.
        fitted_folders = {path.parent for path in earlier}
        changed = {path.parent for path in photos if path.parent in fitted_folders and _is_readable(path)}
        mates = [path for path in earlier if path.parent in changed]
        dropped = [path for path in mates if not path.exists()]
        photos = _by_folder([path for path in mates if path.exists()] + photos)
    redone = set(photos)
    lost = {path: reason for path, reason in lost.items() if path not in redone}
    return Plan(photos, sum(path not in redone and path not in lost for path in inputs), lost, dropped)


def _is_done(path: Path, earlier: _Earlier, hints: HintSource | None) -> bool:
    if earlier.failed or read_hashed(path)[1] != earlier.source_hash:
        return False
    try:
        return hints_for(path, hints).digest == earlier.hints_hash
    except Exception:  # the fit meets it again, and gives it a line
        return False


def _is_readable(path: Path) -> bool:
    try:
        decode(read_hashed(path)[0])
    except UnreadableImage:
        return False
    return True


def _by_folder(photos: list[Path]) -> list[Path]:
    folders: dict[Path, list[Path]] = {}
    for path in dict.fromkeys(photos):
        folders.setdefault(path.parent, []).append(path)
    return [path for paths in folders.values() for path in paths]
