"""Which surface point each texel of the UV atlas belongs to."""

import torch

from morphlight.model.morphable import MorphableModel
from morphlight.render.rasterise import rasterise
from morphlight.render.renderer import Fragments


def texel_fragments(model: MorphableModel, size: int) -> Fragments:
    """Rasterise the atlas. Where parts share texels, the foremost gets them."""
    forward = model.uvs.new_zeros(len(model.uvs))
    forward[model.uv_triangles] = model.mean_shape[model.triangles, 2]
    u, v = model.uvs.T
    # From so far away, perspective does not bend the weights.
    screen = torch.stack([u * size - 0.5, (1 - v) * size - 0.5, 1e5 - forward], -1)[None]
    return Fragments.of(rasterise(screen, model.uv_triangles, (size, size), "builtin"), screen, model.uv_triangles)
