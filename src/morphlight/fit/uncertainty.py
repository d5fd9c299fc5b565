"""How far a fit's pose and shape may be from the truth, by its normal matrix."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.surface import Surfaces
from morphlight.fit.parameters import slices_of
from morphlight.settings.schema import Block

_SAMPLES = 1000
# The normal matrix knows nothing of the model's own faults. On synthetic heads, real errors are so many times larger.
_ANGLE_FACTOR, _SHAPE_FACTOR = 2.5, 1.7


@dataclass(frozen=True)
class Uncertainty:
    """Standard deviations: of each angle in degrees, and of the skin along its normal as an RMS over the face."""

    yaw: float
    pitch: float
    roll: float
    shape_mm: float


def spreads(surfaces: Surfaces, free: dict[Block, int], covariance: Float[Tensor, "B P P"]) -> Float[Tensor, "B 4"]:
    """Return the fields of `Uncertainty`, given the covariance of the `free` unknowns, which include the pose."""
    places, geometry = slices_of(free), surfaces.skin(_SAMPLES, 3).geometry
    angles = covariance.diagonal(dim1=1, dim2=2)[:, places["pose"]][:, :3].sqrt().rad2deg()
    first = 0 if free["expression"] else len(surfaces.model.expression_basis)
    shape = slice(places["expression"].start, places["identity"].stop)
    outwards = (geometry[:, :3, first : first + shape.stop - shape.start] * geometry[:, 3:, -1:]).sum(1)
    variance = (covariance[:, shape, shape] * (outwards.T @ outwards)).sum((1, 2)) / _SAMPLES
    return torch.cat([_ANGLE_FACTOR * angles, _SHAPE_FACTOR * variance.sqrt()[:, None]], 1)
