"""Who is in each photo, which the measures need and the scores don't."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from morphlight.settings.match import LabelRule

Labeller: TypeAlias = Callable[[Path], str | None]

RULES: dict[LabelRule, Labeller] = {
    "folder": lambda photo: photo.parent.name,
    "prefix": lambda photo: re.split(r"[-_ ]", photo.stem)[0],
    "none": lambda _: None,
}


def read_labels(file: Path) -> Labeller:
    """Read rows of photo and person. A photo is named by its path from the file's folder, or by its name alone."""
    try:
        with file.open(newline="", encoding="utf-8-sig", errors="surrogateescape") as stream:
            rows = [[cell.strip() for cell in row] for row in csv.reader(stream) if row]
    except csv.Error as error:
        raise ValueError(f"{file} is not a CSV file: {error}.") from error
    if not rows or any(len(row) != 2 or "\0" in row[0] for row in rows):
        raise ValueError(f"{file} must have two cells in each row: a photo, and the person in it.")
    by_name = {row[0]: row[1] for row in rows}
    by_path = {(file.parent / photo).resolve(): person for photo, person in rows}
    return lambda photo: by_path.get(photo.resolve(), by_name.get(photo.name)) or None
