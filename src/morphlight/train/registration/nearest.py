"""The nearest points of a surface."""

import torch
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional
from trimesh.triangles import closest_point, points_to_barycentric

from morphlight.geometry.mesh import SurfacePoints, scatter_points, triangle_areas


def triangle_normals(vertices: Float[Tensor, "V 3"], triangles: Int[Tensor, "F 3"]) -> Float[Tensor, "F 3"]:
    """Return unit normals."""
    first, second, third = vertices[triangles].unbind(1)
    return functional.normalize(torch.linalg.cross(second - first, third - first), dim=1)


class Nearest:
    """Searches a mesh in millimetres, or its `allowed` triangles, through samples about `spacing` apart."""

    def __init__(
        self,
        vertices: Float[Tensor, "V 3"],
        triangles: Int[Tensor, "F 3"],
        allowed: Bool[Tensor, " F"] | None = None,
        spacing: float = 1.0,
    ) -> None:
        self.vertices, self.triangles, self.spacing = vertices, triangles, spacing
        areas = triangle_areas(vertices, triangles)
        areas = areas * (areas > 1e-8) * (1 if allowed is None else allowed)
        # Small triangles get more than their share, because they lie where the surface folds.
        mass = areas + (areas > 0) * min(float(areas[areas > 0].mean()) / 2, spacing**2)
        self.samples = scatter_points(mass, min(int(mass.sum() / spacing**2) + 1, 1_000_000))
        self.points = self.samples.interpolate(vertices, triangles)
        self.normals = triangle_normals(vertices, triangles)[self.samples.triangle]
        self._tree = KDTree(self.points, balanced_tree=False, compact_nodes=False)

    def sample_near(self, points: Float[Tensor, "N 3"], reach: float) -> tuple[Int[Tensor, " N"], Bool[Tensor, " N"]]:
        """Return each point's nearest sample, and whether it is within reach."""
        index = torch.from_numpy(self._tree.query(points, distance_upper_bound=reach)[1])
        return index % len(self.points), index < len(self.points)

    def __call__(
        self, points: Float[Tensor, "N 3"], normals: Float[Tensor, "N 3"] | None = None, turn_mm: float = 2.0
    ) -> SurfacePoints:
        """Return the nearest points. With `normals`, one that faces squarely away counts as `turn_mm` further off."""
        count = 8 if normals is None else 16
        near = torch.from_numpy(self._tree.query(points, count)[1]).clamp(max=len(self.points) - 1)
        candidates = self.samples.triangle[near]
        corners = self.vertices[self.triangles[candidates]]
        feet = closest_point(corners.flatten(0, 1).numpy(), points.repeat_interleave(count, 0).numpy())
        found = torch.from_numpy(feet).view(len(points), count, 3)
        cost = (found - points[:, None]).norm(dim=2)
        if normals is not None:
            cost = cost + turn_mm * (1 - (self.normals[near] * normals[:, None]).sum(2))
        best = torch.arange(len(points)), cost.nan_to_num(torch.inf).argmin(1)
        weights = torch.from_numpy(points_to_barycentric(corners[best].numpy(), found[best].numpy()))
        return SurfacePoints(candidates[best], functional.normalize(weights.nan_to_num(1).clamp(0, 1), p=1, dim=1))

    def distances(self, points: Float[Tensor, "N 3"]) -> Float[Tensor, " N"]:
        """Return each point's distance from the surface."""
        return (self(points).interpolate(self.vertices, self.triangles) - points).norm(dim=1)
