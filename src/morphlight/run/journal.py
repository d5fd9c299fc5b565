"""results.jsonl as a file that grows a photo at a time, and may have been cut off anywhere."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path

from morphlight.io.whole import append_whole, replacing
from morphlight.run.errors import RunError
from morphlight.run.parquet import read_parquet
from morphlight.run.records import FORMAT_VERSION, Record, damaged_field, from_line, to_line


def read_records(path: Path) -> Iterator[Record]:
    """Yield the records of the lines that are whole, or of a Parquet file's rows."""
    for record in read_parquet(path) if path.suffix == ".parquet" else (record for record, _ in _lines(path)):
        if (version := record["format_version"]) > FORMAT_VERSION:
            raise RunError(
                f"{path} has format version {version}, and this morphlight reads up to {FORMAT_VERSION}. "
                "Upgrade morphlight."
            )
        if field := damaged_field(record):
            raise RunError(
                f"{path} has a line whose `{field}` is missing or damaged. Restore it, or fit again with --overwrite."
            )
        yield record


def finished_photos(path: Path) -> Iterator[list[Record]]:
    """Yield the records of each photo, or frame of a video, that has all its lines."""
    for _, group in groupby(read_records(path), _photo):
        if _is_whole(records := list(group)):
            yield records


def append(path: Path, records: Iterable[Record]) -> None:
    """Add one photo's lines: all of them, or if the disk is full or the run is interrupted, none."""
    append_whole(path, b"".join(map(to_line, records)))


def prune(path: Path, sources: Collection[Path], frames_done: Mapping[Path, int] | None = None) -> None:
    """Drop the lines of these inputs, but for a video's `frames_done`, and those of any photo that was cut off."""
    kept: list[range] = []
    for _, group in groupby(_lines(path), lambda line: _photo(line[0])):
        records, spans = zip(*group, strict=True)
        source, frame = Path(records[0]["source"]), records[0].get("frame")
        done = frame is not None and frame < (frames_done or {}).get(source, 0)
        for span in spans if _is_whole(records) and (source not in sources or done) else ():
            joins = kept and kept[-1].stop == span.start
            kept.append(range(kept.pop().start, span.stop) if joins else span)
    # After a kill only the end is lost, and cutting it off needs no room on the disk.
    if len(kept) <= 1 and not (kept and kept[0].start):
        os.truncate(path, kept[0].stop if kept else 0)
        _end_line(path)
        return
    with replacing(path) as partial, path.open("rb") as old, partial.open("wb") as new:
        for span in kept:
            old.seek(span.start)
            while old.tell() < span.stop:
                new.write(old.readline().removesuffix(b"\n") + b"\n")
        new.flush()
        os.fsync(new.fileno())


def _end_line(path: Path) -> None:
    with path.open("r+b") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        if file.read() not in (b"", b"\n"):
            file.write(b"\n")


def _lines(path: Path) -> Iterator[tuple[Record, range]]:
    """Yield each whole line's record, and where its bytes are."""
    with path.open("rb") as lines:
        end = 0
        for line in lines:
            end += len(line)
            if record := from_line(line):
                yield record, range(end - len(line), end)


def _photo(record: Record) -> tuple[str, int | None]:
    return record["source"], record.get("frame")


def _is_whole(records: Collection[Record]) -> bool:
    return len(records) == max(next(iter(records))["face_count"], 1)
