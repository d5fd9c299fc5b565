"""Cast shadows, from depth maps drawn along a lamp's rays."""

import math

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn import functional

from morphlight.geometry.constants import constant
from morphlight.geometry.mesh import cross
from morphlight.geometry.sampling import sample_pixels
from morphlight.render.rasterise import rasterise
from morphlight.settings.schema import RasteriserName

_LAMP_RADIUS = math.radians(5)
_SPAN_MM = 320.0
_FAR_MM = 1e4
# A point is lifted off the surface by this many texels, so that the surface doesn't shade itself.
_LIFT_TEXELS = 1.0
_PENUMBRA_MM = 3.0


@torch.no_grad()
def cast_shadows(
    mesh: Float[Tensor, "B V 3"],
    triangles: Int[Tensor, "F 3"],
    lamps: Float[Tensor, "B K 3"],
    position: Float[Tensor, "B 3 N"],
    normal: Float[Tensor, "B 3 N"],
    size: int,
    rasteriser: RasteriserName = "auto",
) -> Float[Tensor, "B K 3 N"]:
    """Return, for each lamp and point, a vector whose product with the lamp's direction is the share that is blocked.

    Each lamp is tried at three places about its direction. That softens the shadow, and makes it linear in the
    direction nearby, so that a shadow's edge can steer the lamp while the depth maps stay fixed.
    """
    batch, count = lamps.shape[:2]
    middle = (mesh.amin(1, keepdim=True) + mesh.amax(1, keepdim=True)) / 2
    around = torch.arange(3, dtype=mesh.dtype, device=mesh.device) * (2 * math.pi / 3)
    ring = torch.stack([around.cos(), around.sin(), torch.full_like(around, 1 / math.tan(_LAMP_RADIUS))], 1)
    rays = functional.normalize(ring, dim=1) @ _frames(lamps)
    zoom = size / _SPAN_MM
    # Rows x and y are in texels; row z is the depth from far off, along the ray.
    views = _frames(rays.flatten(1, 2)) * constant((zoom, zoom, -1), mesh)[:, None]
    offset = constant((size / 2, size / 2, _FAR_MM), mesh)
    screen = ((mesh - middle)[:, None] @ views.mT + offset).flatten(0, 1)
    lifted = position - middle.mT + normal * (_LIFT_TEXELS / zoom)
    points = (views @ lifted[:, None] + offset[:, None]).flatten(0, 1)
    depth = rasterise(screen, triangles, (size, size), rasteriser).depth.clamp(max=2 * _FAR_MM)[:, None]

    # Comparing first and blending after gives a shadow an edge that moves smoothly.
    corner = points[:, :2].floor()
    across, down = (points[:, :2] - corner).unbind(1)
    blocked = torch.zeros_like(across)
    for x, y in ((0, 0), (0, 1), (1, 0), (1, 1)):
        front = sample_pixels(depth, torch.stack([corner[:, 0] + x, corner[:, 1] + y], 1), "nearest")[:, 0]
        share = (across if x else 1 - across) * (down if y else 1 - down)
        blocked += share * ((points[:, 2] - front) / _PENUMBRA_MM).clamp(0, 1)
    # The rays' inverse, by cross products: torch's own may wait for the device.
    duals = cross(rays.roll(-1, 2), rays.roll(1, 2), 3)
    return (duals / (duals * rays).sum(3, keepdim=True)).mT @ blocked.view(batch, count, 3, -1)


def _frames(direction: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3 3"]:
    """Return orthonormal rows, the last along the direction. They turn smoothly except straight behind the head."""
    x, y, z = functional.normalize(direction, dim=-1).unbind(-1)
    k = 1 / (1 - z).clamp(min=1e-6)
    behind = z > 1 - 1e-6
    first = torch.stack([torch.where(behind, 1, 1 - k * x * x), -k * x * y, x], -1)
    second = torch.stack([-k * x * y, torch.where(behind, 1, 1 - k * y * y), y], -1)
    return torch.stack([first, second, torch.stack([x, y, z], -1)], -2)
