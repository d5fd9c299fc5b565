"""results.jsonl as a file that grows a photo at a time, and may have been cut off anywhere."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path

from morphlight.run.errors import RunError
from morphlight.run.marker import partial_path
from morphlight.run.records import FORMAT_VERSION, Record, from_line, to_line


def read_records(path: Path) -> Iterator[Record]:
    """Yield the records of the lines that are whole."""
    with path.open("rb") as lines:
        for record in filter(None, map(from_line, lines)):
            if (version := record["format_version"]) > FORMAT_VERSION:
                raise RunError(
                    f"{path} has format version {version}, and this morphlight reads up to {FORMAT_VERSION}. "
                    "Upgrade morphlight."
                )
            yield record


def finished_photos(path: Path) -> Iterator[list[Record]]:
    """Yield the records of each photo, or frame of a video, that has all its lines."""
    for _, group in groupby(read_records(path), lambda record: (record["source"], record.get("frame"))):
        records = list(group)
        if len(records) == max(records[0]["face_count"], 1):
            yield records


def append(path: Path, records: Iterable[Record]) -> None:
    """Add one photo's lines."""
    with path.open("ab") as file:
        file.write(b"".join(map(to_line, records)))


def prune(path: Path, sources: Collection[Path], frames_done: Mapping[Path, int] | None = None) -> None:
    """Drop the lines of these inputs, but for a video's `frames_done`, and those of any photo that was cut off."""
    partial = partial_path(path)
    with partial.open("wb") as file:
        for records in finished_photos(path):
            source, frame = Path(records[0]["source"]), records[0].get("frame")
            if source not in sources or (frame is not None and frame < (frames_done or {}).get(source, 0)):
                file.writelines(map(to_line, records))
    partial.replace(path)
