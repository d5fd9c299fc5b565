"""A face's skin on a flat chart, on which each pixel is the same point of every face in any pose and expression."""

from functools import lru_cache

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.model.morphable import MorphableModel
from morphlight.render.rasterise import rasterise
from morphlight.render.renderer import Fragments

SIZE = (108, 108)
PIXEL_MM = 1.5
_RADIUS_MM = 80.0
_NOSE_TIP, _CHIN = 30, 8


@lru_cache(maxsize=2)
def chart_of(model: MorphableModel) -> tuple[Fragments, Float[Tensor, "1 H W"]]:
    """Unroll the mean head from an upright cylinder. Also return where the chart shows the face.

    Unlike the UV atlas, the chart has the eyes in their sockets, and the same scale for every model.
    """
    landmarks = model.landmarks.interpolate(model.mean_shape, model.triangles)
    x, y, z = model.mean_shape.T
    forward = z - (landmarks[_NOSE_TIP, 2] - 1.3 * _RADIUS_MM)
    height, width = SIZE
    column = torch.atan2(x, forward) * _RADIUS_MM / PIXEL_MM + (width - 1) / 2
    row = height - 1 - (y - landmarks[_CHIN, 1]) / PIXEL_MM
    screen = torch.stack([column, row, 1e5 - torch.hypot(x, forward)], 1)[None]
    # A triangle across the back of the head would span the whole chart, so it is collapsed.
    triangles = model.triangles * (forward[model.triangles] > 0).all(1, keepdim=True)
    points = Fragments.of(rasterise(screen, triangles, SIZE, "builtin"), screen, triangles)
    return points, points.as_image(points.interpolate(model.region("face")[None, :, None], model.triangles))[0]
