"""ICT-FaceKit: a folder with an OBJ file for the neutral head and for each mode added to it, in centimetres."""

import json
import re
from collections import defaultdict
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from morphlight.model.cache import ICT_NEUTRAL
from morphlight.model.file import ModelError, check_size
from morphlight.train.importers.source import Arrays, Part, Source

_TERMS = """ICT-FaceKit (Li et al. 2020), Copyright (c) 2020 USC Institute for Creative Technologies.
Licence: MIT (github.com/ICT-VGL/ICT-FaceKit)."""
_MM, _INDEX = 10.0, "vertex_indices.json"
_MATERIALS = {
    "M_GumsTongue": Part.MOUTH_INTERIOR,
    "M_Teeth": Part.TEETH,
    **dict.fromkeys(("M_ScleraLeft", "M_ScleraRight"), Part.EYES),
    **dict.fromkeys(
        ("M_IrisLeft", "M_IrisRight", "M_LacrimalFluid", "M_EyeBlend", "M_EyeOcclusion", "M_EyeLashes"), Part.UNSEEN
    ),
}
# The mouth's socket shares the scalp's material. These are from the table in the model's README.
_VERTICES, _MOUTH_SOCKET = 26719, slice(11248, 13294)


def read_ict(folder: Path) -> Source:
    """Read the folder FaceXModel. Its `vertex_indices.json` gives the expressions' order, and the landmarks."""
    if not (folder / _INDEX).is_file():
        raise ModelError(f"it lacks {_INDEX}.")
    check_size(sum(file.stat().st_size for file in [*folder.glob("*.obj"), folder / _INDEX]))
    index = Arrays(json.loads((folder / _INDEX).read_bytes()))
    names = index.names("expressions", "expressions")
    if len(set(names)) < len(names) or not all(re.fullmatch(r"\w+", name) for name in names):
        raise ModelError(f"the expressions in {_INDEX} are not the plain names of different files.")
    numbered = (folder / f"identity{number:03}.obj" for number in count())
    identities = list(takewhile(Path.is_file, numbered))
    if not identities or len(identities) < len(list(folder.glob("identity[0-9][0-9][0-9].obj"))):
        raise ModelError(f"it lacks identity{len(identities):03}.obj.")

    mean = _vertices(folder / ICT_NEUTRAL)
    triangles, parts = _triangles(folder / ICT_NEUTRAL, mean)
    if len(mean) == _VERTICES:
        parts[_MOUTH_SOCKET] = Part.MOUTH_INTERIOR
    identity, expression = (
        torch.stack([_vertices(file, len(mean)) - mean for file in files])
        for files in (identities, [folder / f"{name}.obj" for name in names])
    )
    units = defaultdict(list)
    for row, name in enumerate(names):
        # ARKit has one browInnerUp and one cheekPuff for both sides.
        for unit in {name.replace("_L", "Left").replace("_R", "Right"), name.partition("_")[0]}:
            units[unit].append(row)
    landmarks = index.indexes("idx_to_landmark_verts", 68)
    return Source(
        "ICT-FaceKit", _TERMS, _MM, mean, triangles, parts, identity, expression, dict(units), landmarks=landmarks
    )


def _vertices(file: Path, expected: int | None = None) -> Float[Tensor, "V 3"]:
    # A mesh library would renumber the vertices along the UV seams, and take ten times as long.
    if not file.is_file():
        raise ModelError(f"it lacks {file.name}.")
    content = file.read_bytes()
    rows = re.findall(rb"^v +(\S+) +(\S+) +(\S+)", content, re.MULTILINE)
    if not rows or len(rows) != (expected or len(rows)) or b"\nf " not in content:
        raise ModelError(f"{file.name} is cut short, or is another mesh: it has {len(rows)} vertices.")
    return Arrays({file.name: np.array(rows).astype(np.float64)}).numbers(file.name, "vertices", 3) * _MM


def _triangles(file: Path, mean: Float[Tensor, "V 3"]) -> tuple[Int[Tensor, "F 3"], Int[Tensor, " V"]]:
    triangles, parts, part = [], np.full(len(mean), Part.UNSEEN), Part.SKIN
    for kind, rest in re.findall(r"^(usemtl|f) +(.*)", file.read_text("latin1"), re.MULTILINE):
        if kind == "usemtl":
            part = _MATERIALS.get(rest.strip(), Part.SKIN)
            continue
        corners = [int(corner.partition("/")[0]) - 1 for corner in rest.split()]
        if not all(0 <= corner < len(mean) for corner in corners):
            raise ModelError(f"a face of {file.name} names a vertex that it lacks.")
        parts[corners] = part
        triangles += [(corners[0], *corners[at : at + 2]) for at in range(1, len(corners) - 1)]
    if len(np.unique(triangles)) < len(mean):
        raise ModelError(f"{file.name} is cut short: some of its vertices are in no face.")
    return torch.tensor(triangles), torch.from_numpy(parts)
