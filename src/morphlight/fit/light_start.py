"""A first light, from the face's brightness on a 4 by 4 grid about the nose tip (thesis section 4.3)."""

from itertools import product

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.pixel import PixelCost
from morphlight.geometry.constants import constant
from morphlight.model.morphable import Scene
from morphlight.render.colour import luma, to_linear
from morphlight.render.renderer import unit

_AZIMUTHS, _ELEVATIONS = range(-90, 91, 15), range(-60, 61, 15)
# The thesis tries 40% alone, and stretches the contrast to make up for it.
_AMBIENT_SHARES = (0.03, 0.15, 0.4, 0.7)
_LAMPS = tuple(product(_AZIMUTHS, _ELEVATIONS, _AMBIENT_SHARES))
_GAMMA = 2.2


def first_light(cost: PixelCost, scene: Scene, nose_tip: Float[Tensor, "B 2"]) -> Float[Tensor, "B L"]:
    """Return the lamp, of a table of them, whose grid on this head is nearest to the photo's (eq. 4.1)."""
    local = cost.surface(scene)
    weights = cost.weights * torch.ones_like(local.position[:, 0])
    weights = weights / weights.sum(1, keepdim=True).clamp(min=1e-9)
    cells = _cells(local.pixels - nose_tip[..., None], weights)
    photo = cost.colours(local)[1]

    table = constant(_LAMPS, weights)
    azimuth, elevation, ambient = table[:, 0].deg2rad(), table[:, 1].deg2rad(), table[:, 2:]
    directions = torch.stack([azimuth.sin() * elevation.cos(), -elevation.sin(), -azimuth.cos() * elevation.cos()], 1)
    lit, albedo = (directions @ unit(local.normal)).clamp_(min=0), luma(to_linear(local.albedo)).clamp(min=1e-4)
    # The table is large, so it is worked on in place, and by logarithms, which are quicker than a power.
    drawn = lit.mul_(1 - ambient).add_(ambient).log_().mul_(1 / _GAMMA).exp_().mul_(albedo[:, None] ** (1 / _GAMMA))

    def grid(brightness: Float[Tensor, "B T N"]) -> Float[Tensor, "B T 16"]:
        means = brightness @ torch.cat([cells, weights[..., None]], 2)
        return means[..., :-1] / means[..., -1:].clamp(min=1e-6)

    best = (grid(drawn) - grid(luma(photo)[:, None])).square().sum(2).argmin(1)
    chosen = drawn[torch.arange(len(best), device=best.device), best] ** _GAMMA
    gain = ((luma(to_linear(photo)) * weights).sum(1) / (chosen * weights).sum(1).clamp(min=1e-6)).clamp(0.01, 10)
    return cost.renderer.light.from_lamp(directions[best], gain * (1 - ambient[best, 0]), gain * ambient[best, 0])


def _cells(offsets: Float[Tensor, "B 2 N"], weights: Float[Tensor, "B N"]) -> Float[Tensor, "B N 16"]:
    """Return the matrix that averages samples by cell. Two equal cells span each side, out to the last skin seen."""
    seen = offsets * (weights > 0)[:, None]
    low, high = seen.amin(2, keepdim=True), seen.amax(2, keepdim=True)
    place = (offsets > low / 2).long() + (offsets > 0) + (offsets > high / 2)
    cell = place[:, 0] * 4 + place[:, 1]
    members = (cell[..., None] == torch.arange(16, device=cell.device)) * weights[..., None]
    return members / members.sum(1, keepdim=True).clamp(min=1e-3)
