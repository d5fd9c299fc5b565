"""The output folder of a command that works from results, such as `render` or `match`."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from morphlight.io.whole import append_whole, write_whole
from morphlight.run.errors import RunError
from morphlight.run.marker import MARKER, Marker
from morphlight.run.records import Record
from morphlight.run.spreading import Failure
from morphlight.settings.compose import to_yaml


@dataclass(frozen=True)
class Product:
    """What became of one face: its files, relative to the folder, or why it has none."""

    source: str
    frame: int | None
    face: int | None
    files: list[str]
    message: str | None = None

    @classmethod
    def of(cls, record: Record, made: list[str] | Failure) -> "Product":
        """Take a line's files, or its failure."""
        files, message = ([], made.message) if isinstance(made, Failure) else (made, None)
        return cls(record["source"], record["frame"], record["face"], files, message)


def listed(index: Path, products: Iterable[Product]) -> Iterator[Product]:
    """Pass products on, and give each a line in a new index."""
    index.write_bytes(b"")
    for product in products:
        append_whole(index, f"{json.dumps(vars(product))}\n".encode())
        yield product


def remove_listed(folder: Path, index: str, ours: re.Pattern[str]) -> None:
    """Remove the files that an earlier run's index lists. The pattern must admit no name outside the folder."""
    if (folder / index).is_file():
        for line in (folder / index).read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError):
                for name in filter(ours.fullmatch, json.loads(line)["files"]):
                    (folder / name).unlink(missing_ok=True)


@contextmanager
def claimed(
    folder: Path, command: str, settings: object, inputs: Mapping[str, Path], names: Sequence[str], overwrite: bool
) -> Iterator[None]:
    """Lock a folder and save settings and inputs as `<command>.yaml`. `names` are what the command replaces.

    Without `overwrite`, the folder must have none of them, or have them from a run with the same of both.
    """
    saved = folder / f"{command}.yaml"
    config = to_yaml(settings) + yaml.safe_dump({name: str(path.resolve()) for name, path in inputs.items()})
    if folder.exists() and not folder.is_dir():
        raise RunError(f"Cannot write to {folder}: it is a file. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / f"{MARKER}.lock").acquire(timeout=0)
    except Timeout:
        raise RunError(f"Another run is writing to {folder}. Wait for it, or choose another folder.") from None
    with lock:
        taken = [name for name in (saved.name, *names) if os.path.lexists(folder / name)]
        if taken and not overwrite and not (saved.is_file() and saved.read_bytes() == config.encode()):
            raise RunError(
                f"{folder} holds {', '.join(taken[:3])} from another call. "
                "Choose another folder, or add --overwrite to replace them."
            )
        # The marker keeps a later search for photos from taking our pictures for the user's.
        if all(entry.name.startswith(".") for entry in folder.iterdir()):
            Marker(dedicated=True).write(folder)
        write_whole(saved, config.encode())
        yield
