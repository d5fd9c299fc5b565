"""Files that list any number of unnamed points: iBUG's .pts, the AAM-API's .asf, and plain lines of x and y."""

import codecs
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

_LARGEST_BYTES = 1 << 24
_ASF_COLUMNS = "path, type, x, y, number, previous and next"


class PointsError(ValueError):
    """Points that cannot be used; the message says why, and what to do."""


@dataclass(frozen=True)
class Outline:
    """One of an .asf file's paths: its id, the rows of its points in order, and whether the last joins the first."""

    id: int
    rows: tuple[int, ...]
    closed: bool


@dataclass(frozen=True)
class AsfShape:
    """An .asf file. Its points are shares of the picture's width and height."""

    shares: Float[np.ndarray, "N 2"]
    outlines: tuple[Outline, ...]

    def pixels(self, image_size: tuple[int, int]) -> Float[np.ndarray, "N 2"]:
        """Return the points in a picture of this width and height."""
        return self.shares * image_size


def read_points(path: Path, image_size: tuple[int, int]) -> Float[np.ndarray, "N 2"]:
    """Return the pixels in an .asf file, a .pts file, or any other with a line of x and y for each point."""
    suffix = path.suffix.lower()
    if suffix == ".asf":
        return read_asf(path).pixels(image_size)
    return read_pts(path) if suffix == ".pts" else read_xy(path)


def read_xy(path: Path) -> Float[np.ndarray, "N 2"]:
    """Read a line of x and y for each point. The first line may be a title, or the number of points."""
    lines = read_lines(path)
    first = split_numbers(lines[0][1])
    if len(first) == 1 and first[0].isdecimal():
        return _counted(path, _pairs(path, lines[1:]), int(first[0]))
    titled = all(to_number(cell) is None for cell in first)
    return _pairs(path, lines[titled:])


def read_pts(path: Path) -> Float[np.ndarray, "N 2"]:
    """Read a .pts file. The format counts pixels from 1, and the result from 0."""
    lines = read_lines(path)
    count = re.search(r"n_points\s*:\s*(\d{1,9})", " ".join(text for _, text in lines), re.IGNORECASE)
    bare = [(number, re.sub(r"(?i)(version|n_points)\s*:\s*[\d.]*|[{}]", "", text).strip()) for number, text in lines]
    points = _pairs(path, [line for line in bare if line[1]]) - 1
    return _counted(path, points, int(count[1])) if count else points


def read_asf(path: Path) -> AsfShape:
    """Read an .asf file: a count, a row for each point, and the name of its picture."""
    (_, count), *lines = read_lines(path)
    if not (count.isdecimal() and 0 < len(count) < 10):
        raise PointsError(f"{path} doesn't start with its number of points, as an .asf file must.")
    rows = []
    for number, text in lines[: int(count)]:
        cells = [to_number(cell) for cell in text.split()[:7]]
        if len(cells) == 7 and all(cell is not None and math.isfinite(cell) for cell in cells):
            rows.append(cells)
        elif number != lines[-1][0]:
            raise PointsError(f"Line {number} of {path} must be the numbers {_ASF_COLUMNS}, not {text[:60]!r}.")
    table = _counted(path, np.array(rows, float).reshape(-1, 7), int(count))
    outlines = []
    for path_id in dict.fromkeys(table[:, 0].tolist()):
        members = np.flatnonzero(table[:, 0] == path_id).tolist()
        closed = len(members) > 2 and table[members[-1], 6] == table[members[0], 4]
        outlines.append(Outline(int(path_id), tuple(members), bool(closed)))
    return AsfShape(table[:, 2:4], tuple(outlines))


def read_text(path: Path) -> str:
    """Return a point file's text, from UTF-8, from UTF-16 with a byte-order mark, or else from Windows' code page."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_BYTES + 1)
    except OSError as error:
        raise PointsError(f"{path} can't be read: {error.strerror}.") from error
    if len(content) > _LARGEST_BYTES:
        raise PointsError(f"{path} is over {_LARGEST_BYTES >> 20} MiB. Use a folder with a point file for each photo.")
    try:
        wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("cp1252", "replace")
    if "\0" in text:
        raise PointsError(f"{path} is not text. If it is a spreadsheet, save it as CSV in UTF-8.")
    return text


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return the lines that are neither empty nor comments, each with its number. There is at least one."""
    stripped = enumerate((line.strip() for line in read_text(path).splitlines()), 1)
    lines = [(number, text) for number, text in stripped if text.strip(",; \t") and not text.startswith("#")]
    if not lines:
        raise PointsError(f"{path} holds no points.")
    return lines


def split_numbers(text: str) -> list[str]:
    """Split a line at semicolons and spaces, or, if that leaves no pair, at commas."""
    cells = [cell.strip(',"') for cell in re.findall(r"[^;\s]+", text)]
    cells = [cell for cell in cells if cell]
    return cells if len(cells) > 1 else re.findall(r'(?<=")[^",][^"]*(?=")|[^",;\s]+', text)


def to_number(cell: str) -> float | None:
    """Return a number written with a decimal point or a decimal comma, or None."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def _pairs(path: Path, lines: list[tuple[int, str]]) -> Float[np.ndarray, "N 2"]:
    points = []
    for number, text in lines:
        point = [to_number(cell) for cell in split_numbers(text)]
        if len(point) != 2 or any(value is None or math.isinf(value) for value in point):
            raise PointsError(f"Line {number} of {path} must be two numbers, x and y, not {text[:60]!r}.")
        points.append(point)
    if not points:
        raise PointsError(f"{path} holds no points.")
    return np.array(points, float)


def _counted(path: Path, rows: Float[np.ndarray, "N columns"], count: int) -> Float[np.ndarray, "N columns"]:
    if len(rows) != count or not count:
        raise PointsError(f"{path} says that it has {count} points, but has {len(rows)}. It may have been cut short.")
    return rows
