"""Named points in CSV and JSON, for one photo or for many."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from morphlight.io.point_names import landmark_index, split_words
from morphlight.io.points import PointsError, read_lines, read_text, to_number

# One photo's points as they were written, each with its name or None; a row that can't be read leaves its error.
# They are checked only when that photo is fitted, so that a mistake in one row stops no other photo.
Written: TypeAlias = list[tuple[str | None, Any]]
# By the photo's name, which is empty if the file gives none.
PointTable: TypeAlias = dict[str, Written]

_PHOTO_TITLES = {"photo", "image", "picture", "img", "file", "filename", "path", "source"}
_NAME_TITLES = {"name", "point", "landmark", "label", "feature", "keypoint"}
_WRAPPERS = {"points", "landmarks", "keypoints", "shapes"}
# Spaces part the columns if there is no comma but decimal ones.
_SPACED = re.compile(r"^(?=.* )(?:[^,]|(?<=\d),(?=\d))*$")
_LAYOUT = "Give a point's name, x and y on each line. Beside decimal commas, put semicolons between them."


def read_csv(path: Path) -> PointTable:
    """Read rows of [photo,] name, x and y, or a row for each photo under titles such as nose_tip_x."""
    rows = list(_rows(path))
    first = next((at for at, (_, cells) in enumerate(rows) if _is_data(cells)), None)
    if first is None:
        raise PointsError(f"{path} has no coordinates. {_LAYOUT}")
    titles = next(filter(_has_axes, ([_words(cell) for cell in cells] for _, cells in reversed(rows[:first]))), None)
    if len(rows[first][1]) == 1 and rows[first][1][0].isdecimal():  # the number of points
        first += 1
    table: PointTable = defaultdict(list)
    for number, cells in rows[first:]:
        columns = titles or _guessed_titles(cells)
        photo, points = _row_points(list(zip(columns, cells + [""] * len(columns), strict=False)))
        if len(cells) > len(columns):
            points = [(None, PointsError(f"Line {number} has {len(cells)} values, which is too many. {_LAYOUT}"))]
        table[photo] += points
    if not table:
        raise PointsError(f"{path} holds no points.")
    return dict(table)


def read_json(path: Path) -> PointTable:
    """Read points by name, as a list, or either of those under each photo's name."""
    try:
        content = _unwrapped(json.loads(read_text(path), object_pairs_hook=_without_repeats))
    except json.JSONDecodeError as error:
        raise PointsError(f"{path} is not valid JSON: {error.msg} at line {error.lineno}.") from None
    except (ValueError, RecursionError) as error:
        raise PointsError(f"{path} can't be used: {error}") from None
    if not (content and isinstance(content, dict | list)):
        raise PointsError(f'{path} holds no points. Write them as {{"nose_tip": [x, y], ...}}.')
    if isinstance(content, dict) and any(map(_is_collection, content.values())):
        return {photo: _json_points(_unwrapped(points)) for photo, points in content.items()}
    return {"": _json_points(content)}


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    lines = read_lines(path)
    # The last line with a number has data, whereas a caption's punctuation says nothing about the columns.
    sample = next((text for _, text in reversed(lines) if re.search(r"\d", text)), "")
    delimiter = next((mark for mark in ";\t" if mark in sample), " " if _SPACED.search(sample) else ",")
    for number, text in lines:
        try:
            cells = [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))]
        except csv.Error as error:
            raise PointsError(f"Line {number} of {path} can't be read: {error}.") from None
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _words(title: str) -> list[str]:
    """Split a title such as "noseTipX" or "X (px)"."""
    return [word for word in split_words(title) if word not in ("px", "pixel", "pixels", "coordinate", "position")]


def _has_axes(titles: list[list[str]]) -> bool:
    return all(any(axis in words and other not in words for words in titles) for axis, other in ("xy", "yx"))


def _is_data(cells: list[str]) -> bool:
    """Tell a row of points from the titles and captions above it."""
    numbers = sum(to_number(cell) is not None for cell in cells)
    return numbers >= min(2, len(cells)) or landmark_index(cells[0]) is not None


def _guessed_titles(cells: list[str]) -> list[list[str]]:
    if to_number(cells[0]) is not None and len(cells) <= 2:
        return [["x"], ["y"]]
    with_photo = len(cells) > 3 and landmark_index(cells[0]) is None and to_number(cells[1]) is None
    return [["photo"], ["name"], ["x"], ["y"]][not with_photo :]


def _row_points(row: list[tuple[list[str], str]]) -> tuple[str, Written]:
    photo, name, others = "", None, []
    axes: dict[str, dict[str, str]] = defaultdict(dict)
    for words, cell in row:
        if axis := next((word for word in words if word in ("x", "y")), None):
            axes["_".join(word for word in words if word != axis)][axis] = cell
        elif _PHOTO_TITLES & {*words}:
            photo = cell
        elif _NAME_TITLES & {*words}:
            name = cell
        elif cell and to_number(cell) is None:
            others.append(cell)
    points = {title: point if any(point.values()) else None for title, point in axes.items()}
    if "" in points:
        return photo, [(name or next(iter(others), None), points[""])]
    return photo or name or next(iter(others), ""), list(points.items())


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise PointsError(f"{key} is given twice. Keep one.")
        values[key] = value
    return values


def _unwrapped(content: Any) -> Any:
    if not isinstance(content, dict):
        return content
    return next((value for key, value in content.items() if key.lower() in _WRAPPERS), content)


def _is_collection(value: Any) -> bool:
    """Tell several points from one."""
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return any(isinstance(member, dict | list) for member in members)


def _json_points(points: Any) -> Written:
    if isinstance(points, dict):
        return list(points.items())
    written: Written = []
    for point in points if isinstance(points, list) else [points]:
        fields = {key.lower(): value for key, value in point.items()} if isinstance(point, dict) else {}
        name = next((str(value) for key, value in fields.items() if key in _NAME_TITLES), None)
        # LabelMe keeps a point as a list of one.
        inner = fields.get("points")
        written.append((name, inner[0] if isinstance(inner, list) and len(inner) == 1 else point))
    return written
