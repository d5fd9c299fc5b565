"""Normals, edges and points of triangle meshes."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class SurfacePoints:
    """Points fixed to a mesh: each is a triangle and three barycentric weights."""

    triangle: Int[Tensor, "*shape"]
    weights: Float[Tensor, "*shape 3"]

    def __len__(self) -> int:
        return self.triangle.shape[-1]

    def __getitem__(self, index: slice | Tensor | list[int]) -> "SurfacePoints":
        return SurfacePoints(self.triangle[index], self.weights[index])

    def interpolate(self, values: Float[Tensor, "V C"], corners: Int[Tensor, "F 3"]) -> Float[Tensor, "*shape C"]:
        """Blend a table of per-vertex values at the points."""
        return blend(values, corners[self.triangle], self.weights)

    def on(self, vertices: Float[Tensor, "B V C"], triangles: Int[Tensor, "F 3"]) -> Float[Tensor, "B N C"]:
        """Locate the same points on each mesh of a batch."""
        return (vertices[:, triangles[self.triangle]] * self.weights[..., None]).sum(-2)


def blend(
    table: Float[Tensor, "V C"], rows: Int[Tensor, "*shape K"], weights: Float[Tensor, "*shape K"]
) -> Float[Tensor, "*shape C"]:
    """Return weighted sums of a table's rows, without making a copy of each row."""
    flat_weights = weights.flatten(0, -2).to(table.dtype)
    sums = functional.embedding_bag(
        rows.flatten(0, -2), table.contiguous(), per_sample_weights=flat_weights, mode="sum"
    )
    return sums.unflatten(0, rows.shape[:-1])


def _sides(vertices: Float[Tensor, "B V 3"], triangles: Int[Tensor, "F 3"]) -> tuple[Tensor, Tensor]:
    """Two sides of each triangle, as (3, B, F): with the coordinate outermost, cross products vectorise."""
    table = vertices.permute(2, 0, 1).flatten(0, 1)
    a, b, c = (table.gather(1, corner.expand(len(table), -1)).unflatten(0, (3, -1)) for corner in triangles.T)
    return b - a, c - a


def cross(first: Float[Tensor, "*#shape"], second: Float[Tensor, "*#shape"], dim: int = 0) -> Float[Tensor, "*shape"]:
    """Return cross products along an outer axis, where torch's own is several times slower."""
    a, b = first.unbind(dim), second.unbind(dim)
    return torch.stack([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))], dim)


def _sum_at_vertices(values: Float[Tensor, "3 B F"], triangles: Int[Tensor, "F 3"], count: int) -> Tensor:
    total = values.new_zeros(*values.shape[:2], count)
    for corner in triangles.T:
        total = total.scatter_add(2, corner.expand_as(values), values)
    return total


def _length(vectors: Float[Tensor, "3 *shape"]) -> Float[Tensor, "*shape"]:
    return vectors.square().sum(0).clamp(min=1e-20).sqrt()


def triangle_areas(vertices: Float[Tensor, "V 3"], triangles: Int[Tensor, "F 3"]) -> Float[Tensor, " F"]:
    """Return each triangle's area."""
    return _length(cross(*_sides(vertices[None], triangles)))[0] / 2


def vertex_normals(vertices: Float[Tensor, "B V 3"], triangles: Int[Tensor, "F 3"]) -> Float[Tensor, "B V 3"]:
    """Return unit normals, each the area-weighted mean of the triangles at a vertex."""
    total = _sum_at_vertices(cross(*_sides(vertices, triangles)), triangles, vertices.shape[1])
    return (total / _length(total)).permute(1, 2, 0)


def normal_basis(
    mean: Float[Tensor, "V 3"], basis: Float[Tensor, "K V 3"], triangles: Int[Tensor, "F 3"]
) -> Float[Tensor, "K V 3"]:
    """Return the first-order change of the mean's vertex normals, before they are renormalised, along each mode."""
    first, second = _sides(mean[None], triangles)
    first_change, second_change = _sides(basis, triangles)
    change = _sum_at_vertices(cross(first_change, second) + cross(first, second_change), triangles, len(mean))
    return (change / _length(_sum_at_vertices(cross(first, second), triangles, len(mean)))).permute(1, 2, 0)


@dataclass(frozen=True)
class Edges:
    """A mesh's edges, and the triangles beside each. On a border both are the same triangle."""

    ends: Int[Tensor, "E 2"]
    sides: Int[Tensor, "E 2"]


def mesh_edges(triangles: Int[Tensor, "F 3"]) -> Edges:
    """List each edge once."""
    pairs = torch.stack([triangles, triangles.roll(1, 1)], -1).flatten(0, 1).sort(-1).values
    count = int(triangles.max()) + 1
    keys, edge = torch.unique(pairs[:, 0] * count + pairs[:, 1], return_inverse=True)
    owner = torch.arange(len(pairs), device=triangles.device) // 3
    sides = [keys.scatter_reduce(0, edge, owner, end, include_self=False) for end in ("amin", "amax")]
    return Edges(torch.stack([keys // count, keys % count], -1), torch.stack(sides, -1))


def scatter_points(mass: Float[Tensor, " F"], count: int) -> SurfacePoints:
    """Spread points evenly and repeatably over triangles, in proportion to their mass."""
    # Stratified along the triangles and a low-discrepancy (R2) sequence inside them: even, with no random state.
    index = torch.arange(count, dtype=torch.float64) + 0.5
    cumulative = mass.double().cpu().cumsum(0)
    triangle = torch.searchsorted(cumulative, index / count * cumulative[-1])
    radius, across = (index * 0.7548776662466927 % 1).sqrt(), index * 0.5698402909980532 % 1
    weights = torch.stack([1 - radius, radius * across, radius * (1 - across)], -1)
    return SurfacePoints(triangle.to(mass.device), weights.to(mass))
