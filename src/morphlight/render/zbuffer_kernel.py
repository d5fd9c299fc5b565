"""The z-buffer's inner loop in Triton. Import it only where `zbuffer.has_triton` says so."""

import torch
import triton
import triton.language as tl
from jaxtyping import Float, Int
from torch import Tensor

from morphlight.render.barycentric import edge_functions

# Most triangles cover a few pixels, so a program takes many of them, a few pixels at a time.
_TRIANGLES, _PIXELS = 32, 8

_edge_functions = triton.jit(edge_functions)


@triton.jit
def _fill(
    corners: tl.tensor,
    boxes: tl.tensor,
    nearest: tl.tensor,
    count: int,
    per_mesh: int,
    height: int,
    width: int,
    triangles: tl.constexpr,
    pixels: tl.constexpr,
) -> None:
    owner = tl.program_id(0).to(tl.int64) * triangles + tl.arange(0, triangles)[:, None]
    real = owner < count
    corner, box = corners + 9 * owner, boxes + 4 * owner
    ax, ay, az = tl.load(corner, real), tl.load(corner + 1, real), tl.load(corner + 2, real)
    bx, by, bz = tl.load(corner + 3, real), tl.load(corner + 4, real), tl.load(corner + 5, real)
    cx, cy, cz = tl.load(corner + 6, real), tl.load(corner + 7, real), tl.load(corner + 8, real)
    left, top, columns = tl.load(box, real), tl.load(box + 1, real), tl.load(box + 2, real, 0)
    area = columns * tl.load(box + 3, real, 0)
    picture, triangle = nearest + owner // per_mesh * height * width, owner % per_mesh
    begin, end = 0, tl.max(area)
    while begin < end:
        place = begin + tl.arange(0, pixels)[None, :]
        x, y = left + place % tl.maximum(columns, 1), top + place // tl.maximum(columns, 1)
        a, b, c = _edge_functions(ax - x, ay - y, bx - x, by - y, cx - x, cy - y)
        total = a + b + c
        a, b, c = a / total, b / total, c / total
        depth = (1 / (a / az + b / bz + c / cz)).to(tl.float32)
        key = (depth.to(tl.int32, bitcast=True).to(tl.int64) << 32) | triangle
        inside = (place < area) & (a >= 0) & (b >= 0) & (c >= 0) & (depth > 0)
        tl.atomic_min(picture + y * width + x, key, inside, sem="relaxed")
        begin += pixels


def fill(corners: Float[Tensor, "BF 3 3"], boxes: Int[Tensor, "BF 4"], nearest: Int[Tensor, "B H W"]) -> None:
    """Do what `zbuffer.fill_by_scatter` does, in one launch that never waits for a count."""
    count, (batch, height, width) = len(corners), nearest.shape
    # A fused multiply-add would round a shared edge differently for its two triangles, and leave cracks.
    with torch.cuda.device_of(nearest):
        _fill[(triton.cdiv(count, _TRIANGLES),)](
            corners.contiguous(), boxes.int(), nearest, count, count // batch, height, width, _TRIANGLES, _PIXELS,
            enable_fp_fusion=False,
        )  # fmt: skip
