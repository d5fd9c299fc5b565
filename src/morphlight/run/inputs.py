"""From the paths that a user names to a list of photos."""

import codecs
import os
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Literal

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
    real_folder = lru_cache(os.path.realpath)
    for path in map(_absolute, paths):
        is_folder = os.path.isdir(path)  # noqa: PTH112 (never raises)
        for real, photo in _scan(path, suffixes, visited) if is_folder else [(_real(path, real_folder), path)]:
            found.setdefault(real, photo)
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


def as_path(name: str | Path) -> Path:
    """Do as `Path` does, but make no copy: a long run's memory is mostly its list of inputs."""
    return name if isinstance(name, Path) else Path(name)


def _unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 1 and name[0] == name[-1] and name[0] in "\"'" else name


def _expanded(name: str | Path) -> Path:
    path = as_path(name)
    return path.expanduser() if str(path).partition(os.sep)[0] == "~" else path


def _absolute(name: str | Path) -> Path:
    path = _expanded(name).absolute()
    if ".." not in str(path).split(os.sep):  # noqa: PTH206 (a path keeps its `parts`, which a million can't afford)
        return path
    # After a link, ".." can't be cancelled by spelling. Later links keep their names, which may be people's.
    after = len(path.parts) - path.parts[::-1].index("..")
    return Path(os.path.realpath(Path(*path.parts[:after])), *path.parts[after:])


def _real(file: Path, real_folder: Callable[[str], str]) -> str:
    """Follow links, those of a folder only once for all its files."""
    folder, name = os.path.split(file)
    real = os.path.realpath(file) if os.path.islink(file) else os.path.join(real_folder(folder), name)  # noqa: PTH114, PTH118
    return str(file) if real == str(file) else real  # one string in place of two


def _scan(root: Path, suffixes: frozenset[str], visited: set[str]) -> Iterator[tuple[str, Path]]:
    """Yield each file's real path and its path as found: a folder's own first, and then those of its subfolders."""
    folders = [root]
    while folders:
        if (real := os.path.realpath(folder := folders.pop())) in visited:
            continue
        visited.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = sorted((entry for entry in listing if not entry.name.startswith(".")), key=attrgetter("name"))
        except OSError:
            yield real, folder
            continue
        subfolders = []
        for entry in entries:
            path, kind = folder / entry.name, _kind(entry)
            if kind == "folder" and not ((marker := read_marker(path)) and marker.dedicated):
                subfolders.append(path)
            elif kind == "file" and path.suffix.lower() in suffixes and not is_face_file(path):
                yield os.path.realpath(path) if entry.is_symlink() else str(Path(real, entry.name)), path
        folders += reversed(subfolders)


def _kind(entry: os.DirEntry[str]) -> Literal["folder", "file", "special"]:
    """A link that leads nowhere counts as a file, so that the photo it stood for is reported."""
    try:
        return "folder" if entry.is_dir() else "special" if not entry.is_file() and entry.stat() else "file"
    except OSError:
        return "file"
