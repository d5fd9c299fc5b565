"""Splits a model's mesh into the objects that an artist expects, with one UV for each vertex."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from jaxtyping import Float, Int

from morphlight.model.morphable import MorphableModel

HEAD = "head"
MOUTH = ("teeth", "tongue", "mouth_interior")


@dataclass(frozen=True)
class Part:
    """`vertices` index the model's, and repeat along a seam of the atlas. `triangles` index `vertices` and `uvs`."""

    name: str
    vertices: Int[np.ndarray, " N"]
    uvs: Float[np.ndarray, "N 2"]
    triangles: Int[np.ndarray, "F 3"]


def triangle_groups(model: MorphableModel) -> dict[str, Int[np.ndarray, " F"]]:
    """Return each part's triangles, the head's first. What the model has no region for stays in the head."""
    triangles = model.triangles.numpy()
    owner = np.full(len(triangles), HEAD, object)
    for region in ("eyes", *MOUTH):
        owner[(model.any_region(region).numpy() > 0.5)[triangles].all(1)] = region
    on_left = model.mean_shape.numpy()[triangles, 0].mean(1) > 0
    owner = np.where(owner == "eyes", np.where(on_left, "eye_left", "eye_right"), owner)
    return {name: np.flatnonzero(owner == name) for name in (HEAD, "eye_left", "eye_right", *MOUTH) if name in owner}


@lru_cache(maxsize=2)
def parts_of(model: MorphableModel) -> tuple[Part, ...]:
    """Return the parts, which are the same for every face of a model."""
    corners = np.stack([model.triangles.numpy(), model.uv_triangles.numpy()], -1)
    parts = []
    for name, rows in triangle_groups(model).items():
        pairs, renumbered = np.unique(corners[rows].reshape(-1, 2), axis=0, return_inverse=True)
        parts.append(Part(name, pairs[:, 0], model.uvs.numpy()[pairs[:, 1]], renumbered.reshape(-1, 3)))
    return tuple(parts)
