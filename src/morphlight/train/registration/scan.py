"""A surface in any pose and unit, and its file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import trimesh
from jaxtyping import Float, Int
from torch import Tensor

from morphlight.geometry.mesh import SurfacePoints, triangle_areas
from morphlight.geometry.procrustes import Similarity
from morphlight.geometry.sampling import sample_texture
from morphlight.io.images import MAX_PIXELS
from morphlight.render.colour import to_srgb
from morphlight.train.errors import TrainingError

SCAN_SUFFIXES = (".obj", ".ply", ".glb", ".gltf")
MAX_SCAN_BYTES, MAX_SCAN_TRIANGLES = 10**9, 10**7


@dataclass(frozen=True)
class Paint:
    """The sRGB colour of a run of triangles: given at their corners, or read from a texture at their corners' UVs."""

    first: int
    corners: Float[Tensor, "F 3 channels"]
    texture: Float[Tensor, "3 H W"] | None = None


@dataclass(frozen=True)
class Scan:
    """Triangles that need not be joined."""

    vertices: Float[Tensor, "V 3"]
    triangles: Int[Tensor, "F 3"]
    paints: tuple[Paint, ...] = ()

    def moved(self, placement: Similarity) -> "Scan":
        """Return the scan in another frame."""
        return replace(self, vertices=placement(self.vertices))

    def inside_out(self) -> "Scan":
        """Return the scan with its triangles wound the other way."""
        paints = tuple(replace(paint, corners=paint.corners.flip(1)) for paint in self.paints)
        return Scan(self.vertices, self.triangles.flip(1), paints)

    def colours(self, points: SurfacePoints) -> Float[Tensor, "N 3"]:
        """Return sRGB colours, NaN where the scan has none."""
        colours = torch.full((len(points), 3), torch.nan)
        for paint in self.paints:
            rows = points.triangle - paint.first
            mine = (rows >= 0) & (rows < len(paint.corners))
            values = (paint.corners[rows[mine]] * points.weights[mine, :, None].float()).sum(1)
            if paint.texture is not None:
                # Textures repeat.
                values = sample_texture(paint.texture[None], (values % 1).T[None])[0].T
            colours[mine] = values
        return colours


def read_scan(path: Path) -> Scan:
    """Read all the meshes of an OBJ, PLY or glTF file, with their textures or vertex colours."""
    if path.suffix.lower() not in SCAN_SUFFIXES or not path.is_file():
        raise TrainingError(f"it is not a file whose name ends in {', '.join(SCAN_SUFFIXES)}.")
    if path.stat().st_size > MAX_SCAN_BYTES:
        raise TrainingError(f"it is larger than the limit of {MAX_SCAN_BYTES / 1e9:g} GB.")
    try:
        scene = trimesh.load_scene(path, process=False)
        placed = [(scene.geometry[scene.graph[node][1]], scene.graph[node][0]) for node in scene.graph.nodes_geometry]
        meshes = [(mesh, matrix) for mesh, matrix in placed if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces)]
        if sum(len(mesh.faces) for mesh, _ in meshes) > MAX_SCAN_TRIANGLES:
            raise TrainingError(f"it has more than the limit of {MAX_SCAN_TRIANGLES:,} triangles.")
        return _joined(meshes, linear_colours=path.suffix.lower() in (".glb", ".gltf"))
    except TrainingError:
        raise
    except Exception as error:  # the parsers raise whatever a damaged file trips
        raise TrainingError(f"it is damaged, or not a mesh ({type(error).__name__}: {error}).") from error


def _joined(meshes: list[tuple[trimesh.Trimesh, Float[np.ndarray, "4 4"]]], linear_colours: bool) -> Scan:
    if not meshes:
        raise TrainingError("it holds no triangles. A cloud of points must be meshed first.")
    vertices: list[Tensor] = []
    triangles: list[Tensor] = []
    paints = []
    for mesh, matrix in meshes:
        points, faces = torch.tensor(trimesh.transform_points(mesh.vertices, matrix)), torch.tensor(mesh.faces)
        if faces.min() < 0 or faces.max() >= len(points):
            raise TrainingError("a triangle names a vertex that the file lacks.")
        # Scanners mark what they missed with NaN.
        faces = faces[points.isfinite().all(1)[faces].all(1)]
        paints += _paint_of(mesh.visual, faces, sum(map(len, triangles)), linear_colours)
        triangles.append(faces + sum(map(len, vertices)))
        vertices.append(points.nan_to_num(0, 0, 0))
    scan = Scan(torch.cat(vertices), torch.cat(triangles), tuple(paints))
    # Some scanners' unit is so large that a triangle's area would round to nothing.
    extent = scan.vertices.std(0).norm()
    if not len(scan.triangles) or not triangle_areas(scan.vertices / extent, scan.triangles).max() > 1e-9:
        raise TrainingError("its triangles have no area.")
    return scan


def _paint_of(visual: Any, faces: Int[Tensor, "F 3"], first: int, linear_colours: bool) -> list[Paint]:
    if visual.kind == "vertex":
        colours = torch.tensor(visual.vertex_colors[:, :3]) / 255
        return [Paint(first, (to_srgb(colours) if linear_colours else colours)[faces])]
    if visual.kind != "texture" or visual.uv is None:
        return []
    image = getattr(visual.material, "baseColorTexture", None) or getattr(visual.material, "image", None)
    # For a texture that it cannot find, trimesh makes up one of two by two.
    if image is None or image.width <= 2:
        return []
    if image.width * image.height > MAX_PIXELS:
        raise TrainingError(f"its texture has more than the limit of {MAX_PIXELS:,} pixels.")
    # Finer detail than this would only alias in the model's texture.
    image = image.convert("RGB").reduce(max(max(image.size) // 1024, 1))
    texture = torch.tensor(np.asarray(image)).permute(2, 0, 1) / 255
    return [Paint(first, torch.tensor(visual.uv).float().nan_to_num()[faces], texture)]
