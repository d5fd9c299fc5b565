"""Lighting examples from real pictures: each folder holds one person, who kept still while the light moved."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor

from morphlight.aia.closeups import Closeups
from morphlight.aia.examples import Report, point_file, points_from_file, read_examples
from morphlight.aia.subspaces import Lighting
from morphlight.io.images import UnreadableImage, as_picture
from morphlight.io.points import PointsError
from morphlight.views.staging import lamp_direction

_FLASH = re.compile(r"A([+-]\d{1,3})E([+-]\d{1,2})")

Finder = Callable[[Image.Image], Float[np.ndarray, "N 2"]]


def flash_direction(path: Path) -> Float[Tensor, " 3"]:
    """Return the direction in a name such as Yale B's ``A-035E+15``, or NaN. A positive azimuth is on the left."""
    if (match := _FLASH.search(path.name)) is None:
        return torch.full((3,), torch.nan)
    return lamp_direction((-int(match[1]), int(match[2])))[0]


def within(paths: Sequence[Path], max_angle: float) -> list[Path]:
    """Leave out the pictures whose names put the light further than this from the camera, and Yale B's unlit one."""
    limit = np.cos(np.radians(max_angle)) - 1e-6
    return [path for path in paths if not (-flash_direction(path)[2] < limit or path.stem.endswith("_Ambient"))]


def staged_examples(
    paths: Sequence[Path], count: int, resolution: int, find: Finder, report: Report
) -> Lighting | None:
    """Read one person's pictures. Those without a point file take the points of the best-lit one with a file.

    If none has a file, `find` labels the best-lit picture.
    """
    shadiness, sizes = {}, {}
    for path in paths:
        try:
            picture = as_picture(path)
            shadiness[path], sizes[path] = _shadiness(path, picture), picture.size
        except UnreadableImage as error:
            report(f"{path}: {error}")
    ordered = sorted(shadiness, key=shadiness.__getitem__)
    if not ordered:
        return None
    leader = next((path for path in ordered if point_file(path)), ordered[0])

    def first_label(path: Path, picture: Image.Image) -> Float[np.ndarray, "N 2"]:
        return points_from_file(path, picture) if point_file(path) else find(picture)

    if not (labelled := read_examples([leader], report, first_label, count)):
        return None

    def label(path: Path, picture: Image.Image) -> Float[np.ndarray, "N 2"]:
        if point_file(path):
            return points_from_file(path, picture)
        if picture.size != sizes[leader]:
            raise PointsError(f"It has no points, and can't share those of {leader.name}, which has another size.")
        return labelled[0].points.numpy()

    examples = read_examples(ordered, report, label, count)
    if len(examples) < 2:
        report(f"{leader.parent}: A person needs pictures under two lights or more, but only {leader.name} is usable.")
        return None
    directions = torch.stack([flash_direction(Path(str(example.image))) for example in examples])
    faces = Closeups.join([example.closeup(resolution) for example in examples])
    return Lighting(faces, torch.zeros(len(faces), dtype=torch.long), directions)


def _shadiness(path: Path, picture: Image.Image) -> tuple[float, float]:
    """Sorts the frontal light first: by the name's angle, or else by how dark the darker half of the middle is."""
    grey = np.array(picture.convert("L").resize((32, 32)))[8:24, 8:24]
    darker_half = min(half.mean() for axis in (0, 1) for half in np.split(grey, 2, axis))
    return float(flash_direction(path)[2].nan_to_num(1)), -float(darker_half)
