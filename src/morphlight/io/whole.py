"""Writes that an interruption or a full disk can't leave half done."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PREFIX, _SUFFIX = ".morphlight-", ".partial"


def write_whole(path: Path, content: bytes) -> None:
    """Write a file so that an interruption leaves the old one or the new one."""
    with replacing(path) as partial:
        partial.write_bytes(content)


def append_whole(path: Path, content: bytes) -> None:
    """Add all of `content` to a file, or if the disk is full or the run is interrupted, none."""
    with path.open("ab", buffering=0) as file:
        end = file.tell()
        try:
            while content:
                content = content[file.write(content) :]
        except BaseException:
            file.truncate(end)
            raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a file to write, which takes the place of `path` once it is whole, and is removed if that fails."""
    partial = partial_path(path)
    try:
        yield partial
        partial.replace(path)
    except BaseException as error:
        partial.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error  # under the name that the user knows
        raise


def partial_path(path: Path) -> Path:
    """Return the name that a file has while it is written."""
    return path.with_name(f"{_PREFIX}{path.name}{_SUFFIX}")


def is_partial(path: Path) -> bool:
    """Tell whether a file is one that a killed run was writing."""
    return path.name.startswith(_PREFIX) and path.suffix == _SUFFIX
