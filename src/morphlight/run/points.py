"""`--points`: which of a file's or a folder's points belong to which photo."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from morphlight.io.images import as_picture
from morphlight.io.point_names import IMM_POINTS, coordinates, landmarks_from_imm, landmarks_from_names
from morphlight.io.point_tables import PointTable, Written, read_csv, read_json
from morphlight.io.points import PointsError, read_asf, read_pts
from morphlight.run.errors import RunError
from morphlight.run.finding import Hints

_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".pts", ".asf")


class PointSource:
    """A `HintSource` for a run's photos. `unmarked` lists those that it has no points for.

    `convert` turns a photo's points into an array; by default, into the 68 landmarks.
    """

    def __init__(
        self, path: Path, photos: Sequence[Path], convert: Callable[[Written], np.ndarray] | None = None
    ) -> None:
        self._path, self._table, self._convert = path, None, convert or _landmarks
        if path.is_dir():
            files = [file for file in sorted(path.rglob("*")) if file.suffix.lower() in _SUFFIXES]
            names = {str(file.relative_to(path)): file.relative_to(path).with_suffix("").as_posix() for file in files}
        else:
            try:
                self._table = _read_table(path)
            except PointsError as error:
                raise RunError(str(error)) from error
            names = {name: name for name in self._table}
        if list(names) == [""]:
            if len(photos) > 1:
                raise RunError(
                    f"{path} has the points of one photo, but there are {len(photos)}. "
                    "Name the photos in it, or give a folder with a point file for each."
                )
            names = {"": photos[0].name}
        self._names = _matches(names, photos, path.absolute().parent)
        self._owners: dict[str, list[Path]] = defaultdict(list)
        for photo, matches in self._names.items():
            self._owners[matches[0]].append(photo)
        self.unmarked = [photo for photo in photos if photo not in self._names]
        if not self._names:
            advice = (
                f"It has names such as {next(iter(names))!r}, and needs ones such as {photos[0].name!r}."
                if self._table
                else f"Name each file after its photo, as in {photos[0].stem}.csv. Endings: {' '.join(_SUFFIXES)}"
            )
            raise RunError(f"{path} has no points for any of the photos. {advice}")

    def __call__(self, photo: Path) -> Hints | None:
        """Return a photo's landmarks, or raise `PointsError`."""
        if photo not in self._names:
            return None
        name, *others = self._names[photo]
        if others:
            raise PointsError(f"{name} and {others[0]} in {self._path} both fit this photo's name. Keep one.")
        if len(owners := self._owners[name]) > 1:
            raise PointsError(
                f"{name} in {self._path} could be for {owners[0]} or {owners[1]}. Add the photo's folder or ending."
            )
        file = self._path if self._table else self._path / name
        written = self._table[name] if self._table else _only_photo(file)
        try:
            landmarks = self._convert(written)
        except PointsError as error:
            raise PointsError(f"{file}: {error}") from None
        return Hints(landmarks * as_picture(photo).size if file.suffix.lower() == ".asf" else landmarks)


def _read_table(file: Path) -> PointTable:
    suffix = file.suffix.lower()
    if suffix in (".pts", ".asf"):
        points = read_pts(file) if suffix == ".pts" else read_asf(file).shares
        return {"": [(None, point) for point in points]}
    return read_json(file) if suffix == ".json" else read_csv(file)


def _only_photo(file: Path) -> Written:
    written, *others = _read_table(file).values()
    if others:
        raise PointsError(f"{file} has the points of several photos. Give that file to --points, not its folder.")
    return written


def _landmarks(written: Written) -> Float[np.ndarray, "68 2"]:
    for _, point in written:
        if isinstance(point, PointsError):
            raise point
    if any(name for name, _ in written):
        return landmarks_from_names((name or "", point) for name, point in written)
    points = np.array([coordinates(f"Point {number}", point) for number, (_, point) in enumerate(written, 1)])
    if len(points) not in (68, IMM_POINTS):
        raise PointsError(
            f"There are {len(points)} points without names. Give the 68 Multi-PIE points, IMM's {IMM_POINTS}, "
            "or a name such as nose_tip for each."
        )
    return points if len(points) == 68 else landmarks_from_imm(points)


def _matches(names: dict[str, str], photos: Iterable[Path], base: Path) -> dict[Path, list[str]]:
    """Return, for each photo, the keys of the names that spell the longest end of its path, in any letter case."""
    by_parts = defaultdict(list)
    for key, name in names.items():
        path = Path(name.replace("\\", "/"))
        by_parts[_parts(Path(os.path.normpath(base / path)) if ".." in path.parts else path)].append(key)
    matches = {}
    for photo in photos:
        spellings = _parts(photo), _parts(photo.with_suffix(""))
        ends = (parts[start:] for start in range(len(photo.parts)) for parts in spellings)
        if keys := next((by_parts[end] for end in ends if end in by_parts), None):
            matches[photo] = keys
    return matches


def _parts(path: Path) -> tuple[str, ...]:
    return tuple(part.casefold() for part in path.parts)
