"""The poses that explain a few 2D points: a table of yaws and pitches, each with its best roll, scale and place.

This is the thesis's section 3.2. Its regression for the roll (eq. 3.6), its look-up (eq. 3.7 and 3.8) and its scale
(eq. 3.9) are one weighted least-squares similarity here.
"""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.fit.calibration import NetworkView
from morphlight.geometry.rotations import angle_between, rotation_from_angles

# The thesis's range of poses, widened to full profiles.
_YAW_LIMIT, _PITCH_LIMIT, _GRID_STEP = 90, 44, 2
_YAW_SIGMA, _PITCH_SIGMA, _ROLL_SIGMA = math.radians(40), math.radians(15), math.radians(20)
# Points further than this from the midline belong to one side of the face, which is hidden beyond this yaw.
_MIDLINE_MM, _HIDING_YAW = 10.0, math.radians(50)


@dataclass(frozen=True)
class PoseTable:
    """Every pose, cheapest first. A cost is the points' squared misfit, in standard deviations, plus a prior."""

    views: NetworkView
    costs: Float[Tensor, " T"]

    def view(self, row: int) -> NetworkView:
        """Return one pose."""
        return NetworkView(*(values[row : row + 1] for values in vars(self.views).values()))

    def distinct(self, count: int, spacing_degrees: float, margin: float) -> list[NetworkView]:
        """Return the cheapest poses that differ from each other, and cost at most `margin` more than the best."""
        rows, left = [0], (self.costs <= self.costs[0] + margin).nonzero()[:, 0]
        rotations = self.views.rotation
        while len(rows) < count:
            left = left[angle_between(rotations[left], rotations[rows[-1]]).rad2deg() >= spacing_degrees]
            if not len(left):
                break
            rows.append(int(left[0]))
        return [self.view(row) for row in rows]


def look_up_poses(
    points: Float[Tensor, "N 3"], pixels: Float[Tensor, "N 2"], sigma_mm: Float[Tensor, " N"]
) -> PoseTable:
    """Rank the poses by how well they take head-frame points onto their pixels."""
    yaws, pitches = (torch.arange(-limit, limit + 1.0, _GRID_STEP) for limit in (_YAW_LIMIT, _PITCH_LIMIT))
    angles = torch.cartesian_prod(yaws, pitches, torch.zeros(1)).deg2rad()
    sides = points[:, 0][points[:, 0].abs() > _MIDLINE_MM].sign().unique()
    if len(sides) == 1:
        angles = angles[angles[:, 0] * sides < _HIDING_YAW]
    rotations = rotation_from_angles(angles)
    # As complex numbers, a 2D similarity is one product and one sum.
    projected = torch.view_as_complex((points @ rotations.mT)[..., :2].contiguous())
    seen = torch.view_as_complex(pixels.contiguous())
    weights = sigma_mm**-2
    projected_mean, seen_mean = (
        (values * weights).sum(-1, keepdim=True) / weights.sum() for values in (projected, seen)
    )
    source, target = projected - projected_mean, seen - seen_mean
    factor = (weights * source.conj() * target).sum(1) / (weights * source.abs() ** 2).sum(1)
    misfit = (weights * (source - target / factor[:, None]).abs() ** 2).sum(1)
    # The roll's prior has a long tail, since photos are also taken sideways and upside down.
    roll = factor.angle()
    prior = (
        (angles[:, 0] / _YAW_SIGMA) ** 2 + (angles[:, 1] / _PITCH_SIGMA) ** 2 + (roll / _ROLL_SIGMA).square().log1p()
    )
    costs, order = (misfit + prior).nan_to_num(torch.inf).sort(stable=True)

    zero = torch.zeros_like(roll)
    turns = torch.stack([roll.cos(), -roll.sin(), zero, roll.sin(), roll.cos(), zero, zero, zero, zero + 1], 1)
    origins = torch.view_as_real(seen_mean - factor * projected_mean[:, 0])
    return PoseTable(NetworkView((turns.view(-1, 3, 3) @ rotations)[order], factor.abs()[order], origins[order]), costs)
