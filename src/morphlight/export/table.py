"""Pose and expression as CSV."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from morphlight.recognition.tables import as_text
from morphlight.run.records import FITTED, Record

_LABELS = ("frame", "time", "face", "status")
_ANGLES = ("yaw", "pitch", "roll")


class Table:
    """Writes a row for each line of results. One without a fit has empty cells, so that no frame goes missing."""

    def __init__(self, stream: TextIO, units: Sequence[str]) -> None:
        self._writer, self._units = csv.writer(stream), units
        self._writer.writerow(["source", "name", *_LABELS, *_ANGLES, "x_mm", "y_mm", "z_mm", *map(as_text, units)])

    def add(self, record: Record) -> None:
        """Append a row."""
        numbers: list[Any] = [None] * (len(_ANGLES) + 3 + len(self._units))
        if record["status"] in FITTED:
            x, y, z = record["translation"]
            angles = (record["pose"][angle] for angle in _ANGLES)
            numbers = [*angles, x, y, z, *(record["expression"][unit] for unit in self._units)]
        names = record["source"], Path(record["source"]).name
        cells = [*names, *(record[label] for label in _LABELS), *numbers]
        self._writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
