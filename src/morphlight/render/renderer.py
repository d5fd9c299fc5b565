"""The differentiable renderer. Only the choice of triangle comes from a rasteriser; the rest exists once, here."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from morphlight.geometry.camera import Camera
from morphlight.geometry.mesh import blend, mesh_edges, vertex_normals
from morphlight.geometry.sampling import pixel_grid, sample_texture
from morphlight.model.morphable import MorphableModel, Scene
from morphlight.render.barycentric import edge_functions
from morphlight.render.colour import to_linear, to_srgb
from morphlight.render.harmonics import SphericalHarmonics
from morphlight.render.light import Light
from morphlight.render.mouth import mouth_shade
from morphlight.render.rasterise import Raster, rasterise
from morphlight.render.shadows import cast_shadows
from morphlight.render.silhouette import soft_silhouette
from morphlight.settings.schema import RasteriserName


def unit(vectors: Float[Tensor, "B C N"]) -> Float[Tensor, "B C N"]:
    """Normalise channels-first vectors."""
    return vectors * (vectors * vectors).sum(1, keepdim=True).clamp(min=1e-12).rsqrt()


@dataclass(frozen=True)
class Fragments:
    """The surface point at each pixel, with barycentric weights that are differentiable in the vertices."""

    covered: Bool[Tensor, "B H W"]
    triangle: Int[Tensor, "B HW"]
    weights: Float[Tensor, "B HW 3"]

    @classmethod
    def of(cls, raster: Raster, screen: Float[Tensor, "B V 3"], triangles: Int[Tensor, "F 3"]) -> "Fragments":
        """Find perspective-correct weights. They are zero where nothing is drawn."""
        covered = raster.triangle >= 0
        triangle, inside = raster.triangle.flatten(1).clamp(min=0), covered.flatten(1)
        table = screen.mT[:, :, triangles.T].flatten(1, 2)
        x, y, depth = table.gather(2, triangle[:, None].expand(-1, 9, -1)).chunk(3, 1)
        grid = pixel_grid((covered.shape[1], covered.shape[2]), screen)
        (ax, bx, cx), (ay, by, cy) = (x - grid[0]).unbind(1), (y - grid[1]).unbind(1)
        weights = torch.stack(edge_functions(ax, ay, bx, by, cx, cy), 1) / depth.clamp(min=1e-6)
        weights = weights * (inside / torch.where(inside, weights.sum(1), 1))[:, None]
        return cls(covered, triangle, weights.mT.contiguous())

    def interpolate(self, values: Float[Tensor, "#B V C"], corners: Int[Tensor, "F 3"]) -> Float[Tensor, "B C HW"]:
        """Blend per-vertex values at each pixel."""
        rows = corners.index_select(0, self.triangle.flatten()).view_as(self.weights)
        first_rows = torch.arange(len(values), device=rows.device) * values.shape[1]
        return blend(values.flatten(0, 1), rows + first_rows[:, None, None], self.weights).mT.contiguous()

    def as_image(self, values: Float[Tensor, "B C HW"]) -> Float[Tensor, "B C H W"]:
        """Lay values out as a picture, zero where nothing is drawn."""
        return values.unflatten(2, self.covered.shape[1:]) * self.covered[:, None]


@dataclass(frozen=True)
class Rendering:
    """An sRGB picture, black where nothing is drawn, with its coverage, camera-frame normals and depth."""

    image: Float[Tensor, "B 3 H W"]
    alpha: Float[Tensor, "B 1 H W"]
    normal: Float[Tensor, "B 3 H W"]
    depth: Float[Tensor, "B 1 H W"]
    fragments: Fragments


class Renderer(nn.Module):
    """Draws a morphable model under a light, differentiably in shape, albedo, pose, camera and light."""

    def __init__(self, model: MorphableModel, light: Light | None = None, rasteriser: RasteriserName = "auto") -> None:
        super().__init__()
        self.model = model
        self.light = SphericalHarmonics().to(model.mean_shape) if light is None else light
        self.rasteriser: RasteriserName = rasteriser

    def forward(self, scene: Scene, size: tuple[int, int], softness: float = 0.0) -> Rendering:
        """Draw pictures of this height and width.

        With a `softness`, in pixels, `alpha` is a soft silhouette, through which gradients move the outline.
        """
        vertices, texture = self.model(scene.identity, scene.expression, scene.albedo)
        return self.draw(vertices, texture, scene.camera, scene.light, size, softness)

    def draw(
        self,
        vertices: Float[Tensor, "B V 3"],
        texture: Float[Tensor, "B 3 rows columns"],
        camera: Camera,
        light: Float[Tensor, "B L"],
        size: tuple[int, int],
        softness: float = 0.0,
    ) -> Rendering:
        """Draw any vertices and sRGB albedo texture that have the model's triangles and UVs."""
        triangles = self.model.triangles
        screen = camera.screen(vertices)
        fragments = Fragments.of(rasterise(screen, triangles, size, self.rasteriser), screen, triangles)
        positions = camera.transform(vertices)
        surface = torch.cat([positions, vertex_normals(positions, triangles), mouth_shade(self.model, vertices)], -1)
        position, normal, shade = fragments.interpolate(surface, triangles).split(3, 1)
        normal = unit(normal)
        albedo = sample_texture(texture, fragments.interpolate(self.model.uvs[None], self.model.uv_triangles))
        shadows = self.shadows(positions, light, position, normal, min(max(*size, 128), 512))
        colour = self.shade(light[..., None], albedo, normal, position, shadows) * shade
        alpha = fragments.covered.to(colour.dtype)
        if softness > 0:
            alpha = soft_silhouette(screen[..., :2], triangles, mesh_edges(triangles), fragments.covered, softness)
        as_image = fragments.as_image
        return Rendering(as_image(colour), alpha[:, None], as_image(normal), as_image(position[:, 2:]), fragments)

    def shade(
        self,
        light: Float[Tensor, "B L #N"],
        albedo: Float[Tensor, "B 3 N"],
        normal: Float[Tensor, "B 3 N"],
        position: Float[Tensor, "B 3 N"],
        shadows: Float[Tensor, "B lamps 3 N"] | None = None,
    ) -> Float[Tensor, "B 3 N"]:
        """Return the sRGB colour of points with this sRGB albedo and unit normal, shaded in linear RGB."""
        return to_srgb(self.light(light, to_linear(albedo), normal, position, shadows))

    def shadows(
        self,
        mesh: Float[Tensor, "B V 3"],
        light: Float[Tensor, "B L"],
        position: Float[Tensor, "B 3 N"],
        normal: Float[Tensor, "B 3 N"],
        size: int = 160,
    ) -> Float[Tensor, "B lamps 3 N"] | None:
        """Return the shadows that a camera-frame mesh casts on points with unit normals, if the light has any."""
        lamps = self.light.casting_lamps(light)
        if lamps is None:
            return None
        with torch.autocast(mesh.device.type, enabled=False):
            lamps, position, normal = (part.to(mesh.dtype) for part in (lamps, position, normal))
            return cast_shadows(mesh, self.model.triangles, lamps, position, normal, size, self.rasteriser)

    def rasterise(
        self, vertices: Float[Tensor, "B V 3"], camera: Camera, size: tuple[int, int], cull: bool = False
    ) -> Raster:
        """Find what each pixel sees, without gradients or shading."""
        return rasterise(camera.screen(vertices), self.model.triangles, size, self.rasteriser, cull)
