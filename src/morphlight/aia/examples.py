"""Landmarked pictures, read from files. One that can't be used is reported, and stops nothing else."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor

from morphlight.aia.closeups import Closeups
from morphlight.io.images import ImageLike, UnreadableImage, as_picture
from morphlight.io.points import Outline, PointsError, read_asf, read_points

POINT_SUFFIXES = (".asf", ".pts", ".txt")
FEWEST_POINTS = 3
_MULTI_PIE = [(0, 17, False), (17, 22, False), (22, 27, False), (27, 31, False), (31, 36, False)]
_MULTI_PIE += [(36, 42, True), (42, 48, True), (48, 60, True), (60, 68, True)]

Report = Callable[[str], None]
Labeller = Callable[[Path, Image.Image], Float[np.ndarray, "N 2"]]


@dataclass(frozen=True)
class Example:
    """A picture and its points. A path is read whenever the picture is needed, so that large sets fit in memory."""

    image: ImageLike
    points: Float[Tensor, "N 2"]

    def closeup(self, resolution: int) -> Closeups:
        """Cut the face out."""
        return Closeups.cut(as_picture(self.image), self.points, resolution)


def point_file(picture: Path, folder: Path | None = None, suffixes: Sequence[str] = POINT_SUFFIXES) -> Path | None:
    """Return the file of a picture's points, named like it, beside it or in `folder`."""
    names = (stem + each for stem in (picture.name, picture.stem) for suffix in suffixes for each in _cases(suffix))
    return next((file for name in names if (file := (folder or picture.parent) / name).is_file()), None)


def _cases(suffix: str) -> tuple[str, str]:
    return suffix, suffix.upper()


def points_from_file(path: Path, picture: Image.Image) -> Float[np.ndarray, "N 2"]:
    """Read the points beside a picture."""
    if (file := point_file(path)) is None:
        raise PointsError(f"It has no points: there is no {path.stem}.asf, .pts or .txt beside it.")
    return read_points(file, picture.size)


def checked_points(points: object, size: tuple[int, int], count: int | None = None) -> Float[Tensor, "N 2"]:
    """Return points as a tensor, if they are as many as `count` and could be a face in a picture of this size."""
    rows = points.detach().cpu().float() if isinstance(points, Tensor) else torch.from_numpy(np.array(points, "f4"))
    if rows.ndim != 2 or rows.shape[1] != 2:
        raise PointsError(f"The points must be rows of x and y, not of the shape {tuple(rows.shape)}.")
    if count is not None and len(rows) != count:
        raise PointsError(f"There are {len(rows)} points, but the model has {count}.")
    if not rows.isfinite().all():
        raise PointsError("Some points are missing or not finite. Every point needs its place.")
    if len(rows) < FEWEST_POINTS or torch.linalg.svdvals(rows - rows.mean(0))[1] < len(rows) ** 0.5 / 2:
        raise PointsError("The points lie on one line or in one spot. They must be in pixels, and span the face.")
    if not (share_inside(rows, size) > 0 and rows.abs().max() < 4 * max(size)):
        raise PointsError(f"The points lie outside the picture, which is {size[0]}×{size[1]}.")
    return rows


def share_inside(points: Float[Tensor, "N 2"], size: tuple[int, int]) -> float:
    """Return the share of the points that lie in a picture of this width and height."""
    return float(((points >= -0.5) & (points <= points.new_tensor(size) - 0.5)).all(1).float().mean())


def read_examples(
    paths: Iterable[Path], report: Report, label: Labeller = points_from_file, count: int | None = None
) -> list[Example]:
    """Return the pictures that have `count` points, or as many as most have. `report` is told about each other one."""
    examples: dict[Path, Example] = {}
    for path in paths:
        try:
            picture = as_picture(path)
            examples[path] = Example(path, checked_points(label(path, picture), picture.size))
        except (UnreadableImage, PointsError) as error:
            report(f"{path}: {error}")
    counts = Counter(len(example.points) for example in examples.values())
    wanted, others = (
        (count, "the model has") if count else (max(counts, key=counts.__getitem__, default=0), "most have")
    )
    for path, example in examples.items():
        if len(example.points) != wanted:
            report(f"{path}: {point_file(path)} has {len(example.points)} points, but {others} {wanted}.")
    return [example for example in examples.values() if len(example.points) == wanted]


def outlines_of(example: Example) -> tuple[Outline, ...]:
    """Return the curves that the points lie on: an .asf file's paths, Multi-PIE's for 68 points, or else one line."""
    count = len(example.points)
    if isinstance(example.image, Path) and (file := point_file(example.image, suffixes=[".asf"])):
        shape = read_asf(file)
        if len(shape.shares) == count:
            return shape.outlines
    runs = _MULTI_PIE if count == _MULTI_PIE[-1][1] else [(0, count, False)]
    return tuple(Outline(number, tuple(range(first, end)), closed) for number, (first, end, closed) in enumerate(runs))
