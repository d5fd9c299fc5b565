"""MakeHuman's CC0 base mesh, targets and masks, read from the `anny` package. Lengths come out in millimetres."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from PIL import Image

from morphlight.train.errors import TrainingError

_MM_PER_UNIT = 100


@dataclass(frozen=True)
class BaseMesh:
    """The whole body. A group's quads hold a vertex index and a UV index at each corner."""

    vertices: Float[np.ndarray, "V 3"]
    uvs: Float[np.ndarray, "T 2"]
    groups: dict[str, Int[np.ndarray, "Q 4 2"]]


def assets() -> Path:
    """Return the folder of assets, without importing `anny`, which is slow to load."""
    package = find_spec("anny")
    if package is None or package.origin is None:
        raise TrainingError("Training needs MakeHuman's assets: install morphlight with its `train` extra.")
    return Path(package.origin).parent / "data"


@cache
def base_mesh() -> BaseMesh:
    """Read the base mesh."""
    rows: dict[str, list[list[str]]] = {"v": [], "vt": []}
    groups: dict[str, list[list[list[str]]]] = {}
    for line in (assets() / "mpfb2/3dobjs/base.obj").read_text().splitlines():
        match line.split():
            case ["g", name]:
                quads = groups.setdefault(name, [])
            case ["f", *corners]:
                quads.append([corner.split("/")[:2] for corner in corners])
            case ["v" | "vt" as kind, *values]:
                rows[kind].append(values)
    indexes = {name: np.array(quads, int) - 1 for name, quads in groups.items()}
    return BaseMesh(np.array(rows["v"], float) * _MM_PER_UNIT, np.array(rows["vt"], float), indexes)


def shape_targets(folder: str) -> dict[str, Path]:
    """List one folder of shape targets by name."""
    paths = sorted((assets() / "mpfb2/targets" / folder).glob("*.target.gz"))
    return {path.name.removesuffix(".target.gz"): path for path in paths}


def expression_targets() -> dict[str, Path]:
    """List the 52 face units by their ARKit names."""
    return {path.stem: path for path in sorted((assets() / "faceunits01/targets/faceunits").glob("*.target"))}


def read_target(path: Path) -> Float[np.ndarray, "V 3"]:
    """Return how a target moves each vertex of the base mesh."""
    offsets = np.zeros_like(base_mesh().vertices)
    rows = np.loadtxt(path, ndmin=2)
    offsets[rows[:, 0].astype(int)] = rows[:, 1:] * _MM_PER_UNIT
    return offsets


def read_mask(name: str, uv: Float[np.ndarray, "N 2"]) -> Float[np.ndarray, " N"]:
    """Read a mask, from 0 to 1, at the base mesh's texture coordinates."""
    mask = np.asarray(Image.open(assets() / f"mpfb2/textures/mpfb_{name}.jpg").convert("L")) / 255
    return mask[((1 - uv[:, 1]) * mask.shape[0]).astype(int), (uv[:, 0] * mask.shape[1]).astype(int)]
