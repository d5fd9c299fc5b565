"""The built-in rasteriser: a z-buffer that visits only the pixels in each triangle's bounding box."""

from contextlib import suppress
from functools import cache

import numba
import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from morphlight.geometry.camera import NEAR_PLANE_MM
from morphlight.geometry.constants import constant
from morphlight.render.barycentric import edge_functions

_PIXELS_PER_PASS = 1 << 23
# Positive floats sort like their bits, so depth and triangle pack into one integer whose minimum wins.
_EMPTY = (0x7F800000 << 32) | 0xFFFFFFFF


_edge_functions = numba.njit(inline="always")(edge_functions)


@numba.njit(nogil=True, error_model="numpy")
def _fill(
    screen: Float[np.ndarray, "B V 3"],
    triangles: Int[np.ndarray, "F 3"],
    index: Int[np.ndarray, "B H W"],
    nearness: Float[np.ndarray, "B H W"],
    cull: bool,
) -> None:
    batch, height, width = index.shape
    for mesh in range(batch):
        for triangle in range(len(triangles)):
            i, j, k = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
            ax, ay, az = screen[mesh, i, 0], screen[mesh, i, 1], screen[mesh, i, 2]
            bx, by, bz = screen[mesh, j, 0], screen[mesh, j, 1], screen[mesh, j, 2]
            cx, cy, cz = screen[mesh, k, 0], screen[mesh, k, 1], screen[mesh, k, 2]
            area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
            if cull and area > 0:
                continue
            if not (min(az, bz, cz) > NEAR_PLANE_MM and az + bz + cz < np.inf and 0 < abs(area) < np.inf):
                continue
            left, right = max(np.ceil(min(ax, bx, cx)), 0.0), min(np.floor(max(ax, bx, cx)), width - 1.0)
            top, bottom = max(np.ceil(min(ay, by, cy)), 0.0), min(np.floor(max(ay, by, cy)), height - 1.0)
            if left > right or top > bottom:
                continue
            near_a, near_b, near_c = 1 / (area * az), 1 / (area * bz), 1 / (area * cz)
            for y in range(int(top), int(bottom) + 1):
                for x in range(int(left), int(right) + 1):
                    a, b, c = _edge_functions(ax - x, ay - y, bx - x, by - y, cx - x, cy - y)
                    a, b, c = a * near_a, b * near_b, c * near_c
                    if min(a, b, c) >= 0 and a + b + c > nearness[mesh, y, x]:
                        nearness[mesh, y, x] = a + b + c
                        index[mesh, y, x] = triangle


with suppress(RuntimeError):  # with neither the package nor the home folder writable, each process compiles it
    _fill.enable_caching()


def zbuffer_loop(
    screen: Float[Tensor, "B V 3"], triangles: Int[Tensor, "F 3"], size: tuple[int, int], cull: bool = False
) -> tuple[Int[Tensor, "B H W"], Float[Tensor, "B H W"]]:
    """Rasterise on the CPU, in a compiled loop."""
    index = torch.full((len(screen), *size), -1)
    nearness = torch.zeros(index.shape, dtype=torch.float64)
    _fill(screen.double().contiguous().numpy(), triangles.contiguous().numpy(), index.numpy(), nearness.numpy(), cull)
    return index, nearness.to(screen.dtype).reciprocal()


def zbuffer_scatter(
    screen: Float[Tensor, "B V 3"], triangles: Int[Tensor, "F 3"], size: tuple[int, int], cull: bool = False
) -> tuple[Int[Tensor, "B H W"], Float[Tensor, "B H W"]]:
    """Rasterise on any device: each pixel of each triangle's box bids for its place, and the nearest wins."""
    corners = screen[:, triangles].flatten(0, 1)
    usable = (corners[..., 2].amin(1) > NEAR_PLANE_MM) & corners.isfinite().flatten(1).all(1)
    if cull:
        (bx, by), (cx, cy) = (corners[:, 1:, :2] - corners[:, :1, :2]).permute(1, 2, 0)
        usable &= bx * cy <= cx * by
    limit = constant(size[::-1], corners)
    first = corners[..., :2].amin(1).ceil().clamp(min=0).minimum(limit).long()
    last = corners[..., :2].amax(1).floor().clamp(min=-1).minimum(limit - 1).long()
    boxes = torch.cat([first, (last - first + 1).clamp(min=0) * usable[:, None]], 1)
    nearest = torch.full((len(screen), *size), _EMPTY, device=screen.device)
    if screen.is_cuda and has_triton(screen.device):
        from morphlight.render.zbuffer_kernel import fill

        fill(corners, boxes, nearest)
    else:
        fill_by_scatter(corners, boxes, nearest)
    depth = (nearest >> 32).int().view(torch.float32).to(screen.dtype)
    return torch.where(nearest == _EMPTY, -1, nearest & 0xFFFFFFFF), depth


def fill_by_scatter(
    corners: Float[Tensor, "BF 3 3"], boxes: Int[Tensor, "BF 4"], nearest: Int[Tensor, "B H W"]
) -> None:
    """Lower `nearest` to the least depth and its triangle. A box is its left, top, width and height."""
    batch, height, width = nearest.shape
    counts, per_mesh = boxes[:, 2] * boxes[:, 3], len(corners) // batch
    ends = counts.cumsum(0)
    total = int(ends[-1])
    for begin in range(0, total, _PIXELS_PER_PASS):
        candidate = torch.arange(begin, min(begin + _PIXELS_PER_PASS, total), device=corners.device)
        owner = torch.searchsorted(ends, candidate, right=True)
        place, columns = candidate - (ends - counts)[owner], boxes[owner, 2]
        pixel = boxes[owner, :2] + torch.stack([place % columns, place // columns], 1)
        own = corners[owner]
        weights = torch.stack(edge_functions(*(own[..., :2] - pixel[:, None]).flatten(1).unbind(1)), 1)
        weights = weights / weights.sum(1, keepdim=True)
        depth = (weights / own[..., 2]).sum(1).reciprocal().float()
        key = (depth.view(torch.int32).long() << 32) | (owner % per_mesh)
        target = (owner // per_mesh * height + pixel[:, 1]) * width + pixel[:, 0]
        inside = (weights >= 0).all(1) & (depth > 0)
        nearest.view(-1).scatter_reduce_(0, target, torch.where(inside, key, _EMPTY), "amin")


@cache
def has_triton(device: torch.device) -> bool:
    """Tell whether Triton runs on a GPU. torch brings it on Linux alone, and it needs a C compiler and Python.h."""
    corners, boxes = torch.ones(16, 3, 3, device=device), torch.zeros(16, 4, dtype=torch.long, device=device)
    try:
        from morphlight.render.zbuffer_kernel import fill

        fill(corners, boxes, boxes[None])
    except Exception:  # each lack raises something else, and the scatter draws the same
        return False
    return True
