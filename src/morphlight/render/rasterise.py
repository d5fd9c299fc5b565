"""Which triangle is nearest at each pixel, by PyTorch3D's rasteriser or the built-in one."""

from dataclasses import dataclass
from functools import cache

import torch
from jaxtyping import Float, Int
from torch import Tensor

from morphlight.geometry.camera import NEAR_PLANE_MM
from morphlight.render.zbuffer import has_triton, zbuffer_loop, zbuffer_scatter
from morphlight.settings.schema import RasteriserName


@dataclass(frozen=True)
class Raster:
    """The nearest triangle at each pixel and its depth: -1 and infinity where there is none. No gradients."""

    triangle: Int[Tensor, "B H W"]
    depth: Float[Tensor, "B H W"]


@cache
def pytorch3d_problem() -> str | None:
    """Return why PyTorch3D cannot be used, or None if it can."""
    try:
        import pytorch3d.renderer  # noqa: F401
    except ImportError as error:
        return str(error)
    return None


def replayable(device: torch.device, rasteriser: RasteriserName) -> bool:
    """Tell whether `rasterise` never waits for this GPU, so that a CUDA graph can hold it."""
    return device.type == "cuda" and rasteriser == "builtin" and has_triton(device)


@torch.no_grad()
def rasterise(
    screen: Float[Tensor, "B V 3"],
    triangles: Int[Tensor, "F 3"],
    size: tuple[int, int],
    rasteriser: RasteriserName = "auto",
    cull: bool = False,
) -> Raster:
    """Rasterise vertices given as pixel x, pixel y and depth, into pictures of this height and width.

    Triangles that reach behind the camera are dropped, and with `cull` those that face away from it. On the CPU
    PyTorch3D tests every triangle at every pixel, so `auto` uses it on CUDA alone.
    """
    if rasteriser == "pytorch3d" or (rasteriser == "auto" and screen.is_cuda and pytorch3d_problem() is None):
        return _with_pytorch3d(screen, triangles, size, cull)
    zbuffer = zbuffer_loop if screen.device.type == "cpu" else zbuffer_scatter
    return Raster(*zbuffer(screen.detach(), triangles, size, cull))


def _with_pytorch3d(
    screen: Float[Tensor, "B V 3"], triangles: Int[Tensor, "F 3"], size: tuple[int, int], cull: bool
) -> Raster:
    # Imported here because PyTorch3D is optional, and slow to load.
    from pytorch3d.renderer.mesh.rasterize_meshes import rasterize_meshes
    from pytorch3d.structures import Meshes

    # Its x points left and its y up, and the picture's shorter side spans [-1, 1].
    middle = (screen.new_tensor(size[::-1]) - 1) / 2
    vertices = torch.cat([(middle - screen[..., :2]) * (2 / min(size)), screen[..., 2:]], -1).float()
    usable = ((screen[..., 2] > NEAR_PLANE_MM) & screen.isfinite().all(-1))[:, triangles].all(-1, keepdim=True)
    index, depth, _, _ = rasterize_meshes(
        Meshes(vertices.nan_to_num(0, 0, 0), triangles * usable),
        image_size=size,
        faces_per_pixel=1,
        # A full bin would drop triangles, with nothing but a printed line to say so.
        max_faces_per_bin=len(triangles),
        perspective_correct=True,
        cull_backfaces=cull,
    )
    covered = index[..., 0] >= 0
    return Raster(
        torch.where(covered, index[..., 0] % len(triangles), -1),
        torch.where(covered, depth[..., 0], torch.inf).to(screen.dtype),
    )
