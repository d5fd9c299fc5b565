"""The dark inside a mouth that is all but closed."""

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.model.morphable import MorphableModel

_INNER_LIPS = [62, 66]
# Between these gaps, in millimetres beyond the mean head's, the light reaches in.
_CLOSED_MM, _OPEN_MM = 1.0, 4.5
_DARKEST = 0.3


def mouth_shade(model: MorphableModel, vertices: Float[Tensor, "B V 3"]) -> Float[Tensor, "B V 1"]:
    """Return a factor on each vertex's sRGB colour. Without it, teeth would gleam through the least slit."""
    inside = model.any_region("teeth", "tongue", "mouth_interior")
    lips = model.landmarks[_INNER_LIPS].on(torch.cat([model.mean_shape[None], vertices]), model.triangles)
    gaps = lips[:, 0, 1] - lips[:, 1, 1]
    closed = ((_OPEN_MM - (gaps[1:] - gaps[0])) / (_OPEN_MM - _CLOSED_MM)).clamp(0, 1)
    return 1 - (1 - _DARKEST) * closed[:, None, None] * inside[:, None]
