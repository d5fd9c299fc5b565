"""From the paths that a user names to a list of photos."""

import codecs
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from morphlight.io.images import IMAGE_SUFFIXES
from morphlight.io.video import VIDEO_SUFFIXES
from morphlight.run.errors import RunError
from morphlight.run.marker import is_face_file, read_marker


def find_inputs(paths: Iterable[str | Path], videos: bool = False) -> list[Path]:
    """Return absolute paths, each file once, with folders replaced by the pictures, and `videos`, in them.

    What is missing or can't be listed stays in the list, so that it gets its line in the results.
    """
    found: dict[str, Path] = {}
    visited: set[str] = set()
    suffixes = IMAGE_SUFFIXES | VIDEO_SUFFIXES if videos else IMAGE_SUFFIXES
    for path in map(_absolute, paths):
        for photo in _scan(path, suffixes, visited) if os.path.isdir(path) else [path]:  # noqa: PTH112 (never raises)
            found.setdefault(os.path.realpath(photo), photo)
    return list(found.values())


def read_list(file: Path) -> list[Path]:
    """Read a path from each line of a text file. Relative ones start from the file's folder."""
    try:
        content = file.read_bytes()
    except OSError as error:
        raise RunError(f"The list {file} can't be read: {error.strerror}.") from error
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", "replace")
    else:
        text = content.decode("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise RunError(f"The list {file} is not text. Save it as UTF-8, with one path on each line.")
    names = (_unquoted(line.strip()) for line in text.replace("\r", "\n").split("\n"))
    return [file.parent / _expanded(name) for name in names if name]


def _unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 1 and name[0] == name[-1] and name[0] in "\"'" else name


def _expanded(name: str | Path) -> Path:
    path = Path(name)
    return path.expanduser() if path.parts[:1] == ("~",) else path


def _absolute(name: str | Path) -> Path:
    path = _expanded(name).absolute()
    if ".." not in path.parts:
        return path
    # After a link, ".." can't be cancelled by spelling. Later links keep their names, which may be people's.
    after = len(path.parts) - path.parts[::-1].index("..")
    return Path(os.path.realpath(Path(*path.parts[:after])), *path.parts[after:])


def _scan(folder: Path, suffixes: frozenset[str], visited: set[str]) -> Iterator[Path]:
    if (real := os.path.realpath(folder)) in visited:
        return
    visited.add(real)
    try:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
        subfolders = {entry: None for entry in entries if entry.is_dir()}
    except OSError:
        yield folder
        return
    for entry in entries:
        if entry not in subfolders and entry.suffix.lower() in suffixes and not is_face_file(entry):
            yield entry
    for subfolder in subfolders:
        if not ((marker := read_marker(subfolder)) and marker.dedicated):
            yield from _scan(subfolder, suffixes, visited)
