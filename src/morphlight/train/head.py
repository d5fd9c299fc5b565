"""Cuts a head out of MakeHuman's body, gives it eyeballs, and lays it out in a mirror-symmetric UV atlas.

Coordinates in this file are the base mesh's, in millimetres.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from morphlight.train.makehuman import BaseMesh, base_mesh

_THROAT = np.array([0, 577.0, 70])
_EYE_RADIUS = 14.4
_EYE_RINGS_DEGREES = (9, 18, 26, 36, 50, 68, 90, 120)
_EYE_SEGMENTS = 16


@dataclass(frozen=True)
class Head:
    """A triangle mesh whose vertices are `source` times those of the base mesh, so that targets carry over."""

    source: sparse.csr_array
    triangles: Int[np.ndarray, "F 3"]
    corner_uvs: Float[np.ndarray, "F 3 2"]
    part: np.ndarray  # each triangle's part, by name
    base_uv: Float[np.ndarray, "V 2"]  # where each vertex lies in MakeHuman's masks

    @property
    def vertices(self) -> Float[np.ndarray, "V 3"]:
        """The head before any target."""
        return self.source @ base_mesh().vertices

    def within(self, *parts: str) -> np.ndarray:
        """Tell which vertices belong to any of these parts."""
        return np.isin(np.arange(self.source.shape[0]), self.triangles[np.isin(self.part, parts)])


def build_head() -> Head:
    """Assemble skin, neck, eye sockets, mouth, teeth, tongue and eyeballs."""
    base = base_mesh()
    quads = _body_parts(base) | {
        name: base.groups[f"helper-{name.replace('_', '-')}"] for name in ("upper_teeth", "lower_teeth", "tongue")
    }
    corners = {name: _triangulate(part, base.vertices) for name, part in quads.items()}
    triangles = [part[..., 0] for part in corners.values()]
    names = list(corners)
    source = sparse.eye_array(len(base.vertices), format="csr")
    for side in "lr":
        rows, ball = _eyeball(base, np.unique(base.groups[f"helper-{side}-eye"][..., 0]))
        triangles.append(ball + source.shape[0])
        names.append("eyes")
        source = sparse.vstack([source, rows], format="csr")

    base_uv = np.zeros((source.shape[0], 2)) + 0.5
    base_uv[corners["skin"][..., 0]] = base.uvs[corners["skin"][..., 1]]
    points = source @ base.vertices
    uvs = [
        _skin_uv(base.uvs[corners[name][..., 1]]) if name == "skin" else _patch_uv(name, points[part])
        for name, part in zip(names, triangles, strict=True)
    ]
    used, renumbered = np.unique(np.concatenate(triangles), return_inverse=True)
    part = np.repeat(names, [len(each) for each in triangles])
    return Head(source[used], renumbered.reshape(-1, 3), np.concatenate(uvs), part, base_uv[used])


def _components(quads: Int[np.ndarray, "Q 4"]) -> Int[np.ndarray, " Q"]:
    links = sparse.coo_array((np.ones(quads.size), (quads.ravel(), np.roll(quads, 1, 1).ravel())))
    return connected_components(links, directed=False)[1][quads[:, 0]]


def _body_parts(base: BaseMesh) -> dict[str, Int[np.ndarray, "Q 4 2"]]:
    body = base.groups["body"]
    quads, centres = body[..., 0], base.vertices[body[..., 0]].mean(1)
    on_loop = np.isin(quads, _loop_around_neck(quads, base.vertices)).any(1)
    pieces = _components(quads[~on_loop])
    above = np.unique(quads[~on_loop][pieces == pieces[centres[~on_loop, 1].argmax()]])
    kept = np.isin(quads, above).any(1)

    # MakeHuman's UV islands already part the skin from the neck, the mouth and the sockets.
    island = _components(body[..., 1])
    skin = island == island[centres[:, 1].argmax()]
    neck = island == island[np.linalg.norm(centres - _THROAT, axis=1).argmin()]
    inner = kept & ~skin & ~neck
    is_socket = centres[:, 1] > 705
    masks = {"skin": skin, "neck": kept & neck, "sockets": inner & is_socket, "mouth": inner & ~is_socket}
    return {name: body[mask] for name, mask in masks.items()}


def _loop_around_neck(quads: Int[np.ndarray, "Q 4"], vertices: Float[np.ndarray, "V 3"]) -> list[int]:
    neighbours, beside = defaultdict(set), defaultdict(set)
    for quad in quads.tolist():
        for first, second in zip(quad, quad[1:] + quad[:1], strict=True):
            neighbours[first].add(second)
            beside[min(first, second), max(first, second)].update(quad)
    start = min(neighbours, key=lambda vertex: np.linalg.norm(vertices[vertex] - _THROAT))
    loop = [start, max(neighbours[start], key=lambda vertex: vertices[vertex, 0])]
    while loop[-1] != start:
        # Straight on is the one neighbour that shares no quad with the last edge.
        (ahead,) = neighbours[loop[-1]] - beside[min(loop[-2:]), max(loop[-2:])]
        loop.append(ahead)
    return loop


def _triangulate(quads: Int[np.ndarray, "Q 4 2"], vertices: Float[np.ndarray, "V 3"]) -> Int[np.ndarray, "F 3 2"]:
    # The shorter diagonal gives the better triangles, and the same ones on both sides of the face.
    a, b, c, d = vertices[quads[..., 0]].transpose(1, 0, 2)
    turn = np.linalg.norm(a - c, axis=1) > np.linalg.norm(b - d, axis=1)
    return np.where(turn[:, None, None], np.roll(quads, 1, 1), quads)[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3, 2)


def _eyeball(base: BaseMesh, helper: Int[np.ndarray, " N"]) -> tuple[sparse.csr_array, Int[np.ndarray, "F 3"]]:
    """A smooth ball that follows the affine motion of MakeHuman's coarse stand-in."""
    polar, around = np.meshgrid(np.radians(_EYE_RINGS_DEGREES), np.arange(_EYE_SEGMENTS), indexing="ij")
    around = around * 2 * np.pi / _EYE_SEGMENTS
    rings = np.stack([np.sin(polar) * np.cos(around), np.sin(polar) * np.sin(around), np.cos(polar)], -1)
    ball = _EYE_RADIUS * np.vstack([rings.reshape(-1, 3), [0, 0, 1]]) + base.vertices[helper].mean(0)
    rows = np.zeros((len(ball), len(base.vertices)))
    rows[:, helper] = np.c_[ball, np.ones(len(ball))] @ np.linalg.pinv(
        np.c_[base.vertices[helper], np.ones(len(helper))]
    )

    this = np.arange(polar.size).reshape(polar.shape)
    beside = np.roll(this, -1, 1)
    cap = np.stack([np.full(_EYE_SEGMENTS, polar.size), this[0], beside[0]], -1)
    bands = np.stack([this[:-1], this[1:], beside[1:], this[:-1], beside[1:], beside[:-1]], -1)
    return sparse.csr_array(rows), np.vstack([cap, bands.reshape(-1, 3)])


def _skin_uv(base_uv: Float[np.ndarray, "F 3 2"]) -> Float[np.ndarray, "F 3 2"]:
    """Turn MakeHuman's island upright, and give the face most of the texture."""
    across = base_uv[..., 1] - (base_uv[..., 1].min() + base_uv[..., 1].max()) / 2
    u = 0.5 + np.sign(across) * np.interp(abs(across), [0, 0.06, 0.11, 0.16, 0.336], [0, 0.24, 0.37, 0.44, 0.495])
    v = np.interp(base_uv[..., 0], [0.64, 0.76, 0.80, 0.93, 0.995], [0.995, 0.93, 0.83, 0.35, 0.2])
    return np.stack([u, v], -1)


def _patch_uv(part: str, corners: Float[np.ndarray, "F 3 3"]) -> Float[np.ndarray, "F 3 2"]:
    """Project the small parts into patches along the bottom of the texture."""
    x, y, z = corners.transpose(2, 0, 1)
    side = np.where(x.mean(1, keepdims=True) < 0, -1, 1)
    if part in ("eyes", "sockets"):
        across, up = 0.40 + (abs(x) - 30.8) / 200, 0.095 + (y - 728.4) / 200
    elif part == "neck":
        across, up = np.arctan2(abs(x), z - 25) / np.pi * 0.1, np.interp(y, [y.min(), y.max()], [0.015, 0.175])
    else:
        left, right = (0.12, 0.235) if "teeth" in part else (0.255, 0.3)
        bottom, top = (0.105, 0.175) if part in ("upper_teeth", "tongue") else (0.015, 0.085)
        across, up = (
            np.interp(abs(x), [0, abs(x).max()], [left, right]),
            np.interp(y, [y.min(), y.max()], [bottom, top]),
        )
    return np.stack([0.5 + side * across, up], -1)
