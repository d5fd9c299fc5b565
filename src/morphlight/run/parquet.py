"""results.parquet: the lines of results.jsonl as typed columns, and back without loss."""

import json
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from morphlight.io.whole import replacing
from morphlight.run.errors import RunError
from morphlight.run.records import Record, compact

_ROWS_IN_A_GROUP = 2000
_TEXT = (
    "source", "status", "message", "person", "source_hash", "hints_hash", "mesh", "preview", "mask", "texture",
    "overlay",
)  # fmt: skip
# Their layout depends on the settings, so they are JSON text.
_JSON = ("light", "convergence")


def check_pyarrow() -> None:
    """Refuse at once if PyArrow is not installed."""
    if not find_spec("pyarrow"):
        raise RunError('Parquet needs PyArrow. Install it with: pip install "morphlight[parquet]"')


def write_parquet(file: Path, records: Iterable[Record]) -> None:
    """Write a row for each record. `extra` holds, as JSON, whatever the other columns can't."""
    import pyarrow as pa
    from pyarrow import parquet

    vector, named = pa.list_(pa.float64()), pa.map_(pa.string(), pa.float64())
    columns = {
        **dict.fromkeys(_TEXT + _JSON, pa.string()),
        **dict.fromkeys(("format_version", "frame", "face", "face_count", "iterations"), pa.int64()),
        **dict.fromkeys(("time", "pixel_error", "likeness"), pa.float64()),
        **dict.fromkeys(("box", "translation", "identity", "albedo", "gaze"), vector),
        **dict.fromkeys(("rotation", "intrinsics", "landmarks", "landmarks_3d"), pa.list_(vector)),
        **dict.fromkeys(("expression", "quality", "uncertainty"), named),
        "pose": pa.struct(dict.fromkeys(("yaw", "pitch", "roll"), pa.float64())),
        "model": pa.struct(dict.fromkeys(("name", "hash"), pa.string())),
        "image_size": pa.list_(pa.int64()),
        "last_frame": pa.bool_(),
        "extra": pa.string(),
    }
    schema, rows = pa.schema(columns), (_row(record, columns) for record in records)
    with replacing(file) as partial, partial.open("wb") as stream, parquet.ParquetWriter(stream, schema) as writer:
        while group := list(islice(rows, _ROWS_IN_A_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema))


def read_parquet(file: Path) -> Iterator[Record]:
    """Yield the records that were written."""
    check_pyarrow()
    from pyarrow import ArrowException, parquet

    with file.open("rb") as stream:
        try:
            for batch in parquet.ParquetFile(stream).iter_batches(256):
                for row in batch.to_pylist(maps_as_pydicts="strict"):
                    extra = json.loads(row.pop("extra") or "{}")
                    yield row | {name: row[name] and json.loads(row[name]) for name in _JSON} | extra
        except (ArrowException, KeyError) as error:
            raise RunError(f"{file} is damaged, or holds no morphlight results: {error}") from error


def count_rows(file: Path) -> int:
    """Count the records of a file that `read_parquet` has accepted."""
    from pyarrow import parquet

    with file.open("rb") as stream:
        return int(parquet.read_metadata(stream).num_rows)


def _row(record: Record, columns: dict[str, Any]) -> Record:
    row = record | {name: compact(record[name]).decode() for name in _JSON if record.get(name) is not None}
    extra = {name: value for name, value in record.items() if name not in columns}
    for name in _TEXT:
        # Parquet's text is UTF-8, and a file's name need not be.
        if (text := record.get(name)) and (legible := text.encode(errors="backslashreplace").decode()) != text:
            row[name], extra[name] = legible, text
    return row | {"extra": compact(extra).decode() if extra else None}
