"""The model restricted to a few surface points, where position, normal and albedo are linear in the coefficients."""

from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn import functional

from morphlight.geometry.camera import perspective
from morphlight.geometry.mesh import (
    Edges,
    SurfacePoints,
    blend,
    mesh_edges,
    normal_basis,
    scatter_points,
    triangle_areas,
    vertex_normals,
)
from morphlight.geometry.sampling import sample_texture
from morphlight.model.morphable import MorphableModel, Scene


@dataclass(frozen=True)
class Local:
    """All that a cost may read at each point: camera-frame geometry, sRGB albedo, the light and the lens.

    `normal` is not of unit length. It and `albedo` have no channels on a surface without appearance.
    """

    position: Float[Tensor, "B 3 N"]
    normal: Float[Tensor, "B 3 N"]
    albedo: Float[Tensor, "B 3 N"]
    light: Float[Tensor, "B L #N"]
    focal: Float[Tensor, "B 1 #N"]
    centre: Float[Tensor, "B 2 1"]

    @property
    def pixels(self) -> Float[Tensor, "B 2 N"]:
        """Where the points land in the picture."""
        return perspective(self.position, self.focal, self.centre)


@dataclass(frozen=True)
class Surface:
    """Bases at N points, with the mean as the last column. Without a batch axis, all faces share the points.

    `geometry` has the rows position and, with `albedo`, normal; its columns are expression and then identity.
    """

    geometry: Float[Tensor, "*batch N rows shape_columns"]
    albedo: Float[Tensor, "N 3 albedo_columns"] | None = None

    def __call__(self, scene: Scene) -> Local:
        """Evaluate the points of each face."""
        camera = scene.camera
        with torch.autocast(self.geometry.device.type, enabled=False):
            shape = _evaluate(self.geometry, torch.cat([scene.expression, scene.identity], 1))
            position = torch.baddbmm(camera.translation[..., None], camera.rotation, shape[:, :3])
            normal = albedo = position[:, :0]
            if self.albedo is not None:
                normal, albedo = camera.rotation @ shape[:, 3:], _evaluate(self.albedo, scene.albedo)
        light = scene.light[..., None].to(position.dtype)
        return Local(position, normal, albedo, light, camera.focal[:, None, None], camera.centre[..., None])


def _evaluate(basis: Float[Tensor, "*batch N C K"], coefficients: Float[Tensor, "B columns"]) -> Float[Tensor, "B C N"]:
    coefficients = functional.pad(coefficients.to(basis.dtype), (0, 1), value=1)
    if basis.ndim == 4:
        coefficients = coefficients[:, None]
    return (coefficients @ basis.flatten(-3, -2).mT).view(-1, *basis.shape[-3:-1]).mT.contiguous()


class Surfaces:
    """Makes the surfaces of one model, and keeps those that every fit uses. Move the model to its device first."""

    def __init__(self, model: MorphableModel) -> None:
        self.model = model
        self._modes = torch.cat([model.expression_basis, model.identity_basis])
        self._positions = torch.cat([self._modes, model.mean_shape[None]]).permute(1, 2, 0).contiguous()
        self._skin: dict[tuple[int, int], Surface] = {}

    def at(self, points: SurfacePoints) -> Surface:
        """Return the positions of fixed points."""
        return self.between(self.model.triangles[points.triangle], points.weights)

    def between(self, vertices: Int[Tensor, "*batch N K"], weights: Float[Tensor, "*batch N K"]) -> Surface:
        """Return the positions of weighted sums of vertices, which may differ from face to face."""
        return Surface(blend(self._positions.flatten(1), vertices, weights).unflatten(-1, (3, -1)))

    def skin_points(self, count: int) -> SurfacePoints:
        """Return samples of the face, denser about the eyes, nose and mouth."""
        model = self.model
        density = model.region("sampling")[model.triangles].mean(1)
        return scatter_points(density * triangle_areas(model.mean_shape, model.triangles), count)

    def skin(self, count: int, shrink: int = 1) -> Surface:
        """Return position, normal and albedo at `skin_points`, the albedo blurred to match a shrunk photo."""
        if (count, shrink) not in self._skin:
            model, points = self.model, self.skin_points(count)
            normals = points.interpolate(self._normals, model.triangles).unflatten(1, (3, -1))
            uv = points.interpolate(model.uvs, model.uv_triangles).T[None]
            textures = shrunk(torch.cat([model.albedo_basis, model.mean_albedo[None]]), shrink)
            albedo = sample_texture(textures, uv.expand(len(textures), -1, -1)).permute(2, 1, 0).contiguous()
            self._skin[count, shrink] = Surface(torch.cat([self.at(points).geometry, normals], 1), albedo)
        return self._skin[count, shrink]

    @cached_property
    def landmarks(self) -> Surface:
        """The 68 landmarks."""
        return self.at(self.model.landmarks)

    @cached_property
    def detector_points(self) -> Surface:
        """The points that the landmark network finds."""
        return self.at(self.model.detector_points)

    @cached_property
    def contour_edges(self) -> Edges:
        """The mesh edges that an occluding contour may cross."""
        edges = mesh_edges(self.model.triangles)
        allowed = self.model.region("contour")[edges.ends].amin(1) > 0.5
        return Edges(edges.ends[allowed], edges.sides[allowed])

    @cached_property
    def _normals(self) -> Float[Tensor, "V 3*columns"]:
        mean, triangles = self.model.mean_shape, self.model.triangles
        columns = [normal_basis(mean, self._modes, triangles), vertex_normals(mean[None], triangles)]
        return torch.cat(columns).permute(1, 2, 0).flatten(1).contiguous()


def shrunk(image: Float[Tensor, "B C H W"], factor: int) -> Float[Tensor, "B C h w"]:
    """Make pictures smaller, with a filter against aliasing."""
    size = [max(side // factor, 1) for side in image.shape[2:]]
    return image if factor == 1 else functional.interpolate(image, size, mode="bilinear", antialias=True)
