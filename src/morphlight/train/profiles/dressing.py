"""Beards, hair, hats and glasses, as simple surfaces that each pixel's ray is cast at, and then the light."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.geometry.camera import Camera
from morphlight.geometry.sampling import pixel_grid, sample_pixels
from morphlight.render.renderer import unit
from morphlight.train.profiles.chance import Chance, soft
from morphlight.train.profiles.figures import SCENE_MM, SCENE_SIZE, Figures

# Points of the face mesh.
_LEFT_EYE, _RIGHT_EYE, _UNDER_NOSE, _CHIN = [263, 362], [33, 133], 2, 152
_UPPER_LIP, _LOWER_LIP, _LEFT_MOUTH_CORNER = 0, 17, 291
_SHADOW_STEPS_MM = (6.0, 12.0, 21.0, 34.0, 55.0)
_GAMMA = 2.2
# The middle of the skull, with its height above the eyes.
_SKULL_MM = ((0.0,), (10.0,), (-55.0,))

_Map: TypeAlias = Float[Tensor, "B C N"]
_Point: TypeAlias = Float[Tensor, "B 3 1"]


@dataclass(frozen=True)
class _Rays:
    """In the head frame. A step of one along a direction is a millimetre of depth."""

    origin: Float[Tensor, "B 3 1"]
    direction: Float[Tensor, "B 3 N"]

    def at(self, depth: Float[Tensor, "B 1 N"]) -> Float[Tensor, "B 3 N"]:
        return torch.addcmul(self.origin, self.direction, depth)

    def to_plane(self, axis: int, level: Float[Tensor, "B 1 1"]) -> Float[Tensor, "B 1 N"]:
        return ((level - self.origin[:, axis, None]) / self.direction[:, axis, None]).nan_to_num(0, 0, 0)


def dressed(figures: Figures, camera: Camera, points: Float[Tensor, "B 468 3"]) -> Figures:
    """Give some of the figures a beard, a hat or more hair, and glasses. `points` are in the head frame."""
    chance = Chance(len(points), 2)
    flat = (pixel_grid((SCENE_SIZE, SCENE_SIZE), points) - camera.centre[..., None]) / camera.focal[:, None, None]
    direction = camera.rotation.mT @ torch.cat([flat, torch.ones_like(flat[:, :1])], 1)
    rays = _Rays(-camera.rotation.mT @ camera.translation[..., None], direction)
    strands = (0.7 * chance.noise(SCENE_SIZE, 12, 90) + 0.5 * chance.noise(SCENE_SIZE, 90, 90)).flatten(2)
    locks = chance.noise(SCENE_SIZE, 6, 16).flatten(2)
    hair = (chance.hair_colour() * (1 + 0.25 * strands + 0.15 * locks)).clamp(0, 1)
    eye = (points[:, _LEFT_EYE].mean(1) + points[:, _RIGHT_EYE].mean(1) * torch.tensor([-1, 1, 1]))[..., None] / 2
    figures = _with_beard(figures, rays, points, hair, strands, chance)
    figures = _with_headgear(figures, rays, eye, hair, 0.5 * strands + locks, chance)
    return _with_glasses(figures, rays, eye, locks, chance)


def _with_beard(
    figures: Figures, rays: _Rays, points: Float[Tensor, "B 468 3"], hair: _Map, strands: _Map, chance: Chance
) -> Figures:
    x, y, z = rays.at(figures.depth).split(1, 1)
    nose, upper, lower, chin = points[:, [_UNDER_NOSE, _UPPER_LIP, _LOWER_LIP, _CHIN], 1, None].split(1, 1)
    width = points[:, _LEFT_MOUTH_CORNER, 0, None, None]
    from_lips = torch.hypot(x / width, (2 * y - upper - lower) / (upper - lower).clamp(min=6))
    top = nose - 3 + chance.uniform(-0.3, 0.4) * (x.abs() - 25).clamp(min=0)
    inside = torch.minimum(torch.minimum(top - y, y - chin + 18), z - chance.uniform(-80, 10))
    density = chance.sometimes(0.12) * chance.uniform(0.3, 1.3).clamp(max=1)
    return figures.painted(hair, density * soft(inside / 8 + 0.3 * strands) * soft(4 * (from_lips - 1)))


def _with_headgear(figures: Figures, rays: _Rays, eye: _Point, hair: _Map, locks: _Map, chance: Chance) -> Figures:
    """An ellipsoid about the skull, open below a sloping hairline; a hat may have a peak."""
    radii = torch.tensor([92.0, 108, 108])[:, None] * chance.uniform(0.97, 1.2, 3)
    middle = eye * torch.tensor([0, 1, 0])[:, None] + torch.tensor(_SKULL_MM)
    start, along = (rays.origin - middle) / radii, rays.direction / radii
    a, b = along.square().sum(1, keepdim=True), (start * along).sum(1, keepdim=True)
    reach = 1 - (start - along * (b / a)).square().sum(1, keepdim=True)
    depth = -b / a - (reach.clamp(min=0) / a).sqrt()
    x, y, z = (rays.at(depth) - eye * torch.tensor([0, 1, 1])[:, None]).split(1, 1)
    worn, is_hat, front = chance.sometimes(0.3), chance.sometimes(0.45), chance.uniform(5, 60)
    falling = chance.uniform(0, 1) ** 2 * 3 * (-z - chance.uniform(10, 50)).clamp(min=0)
    line = front + 0.25 * z - falling + chance.normal(0.2) * x + 9 * locks * (1 - is_hat)
    colour = torch.lerp(hair, (chance.uniform(0, 1, 3).lerp(chance.uniform(0, 1), 0.6) + 0.04 * locks), is_hat)
    hidden = (depth > figures.depth + 8) & (figures.alpha > 0.5)
    alpha = worn * soft((y - line) / 4) * soft(30 * reach + locks * (1 - is_hat)) * ~hidden
    figures = figures.under(Figures(colour, alpha, torch.addcmul(start, along, depth), depth))

    depth = rays.to_plane(1, eye[:, 1:2] + front + 8)
    x, _, z = rays.at(depth).split(1, 1)
    outside = torch.hypot(x / 85, (z - eye[:, 2:]) / chance.uniform(60, 100))
    hidden = (depth > figures.depth) & (figures.alpha > 0.5)
    alpha = worn * is_hat * chance.sometimes(0.5) * soft(40 * (1 - outside)) * ~hidden
    return figures.under(replace(figures, colour=0.7 * colour, alpha=alpha, depth=depth))


def _with_glasses(figures: Figures, rays: _Rays, eye: _Point, glare: _Map, chance: Chance) -> Figures:
    worn, thickness, front = chance.sometimes(0.2), chance.uniform(0.6, 3), eye[:, 2:] + chance.uniform(14, 22)
    frame = (chance.uniform(0, 1) ** 3 + chance.normal(0.05, 3)).clamp(0, 1)

    def visible(depth: _Map) -> _Map:
        return worn * ((depth < figures.depth + 4) | (figures.alpha < 0.5))

    depth = rays.to_plane(2, front)
    x, y, _ = rays.at(depth).split(1, 1)
    x, y, width, height = x.abs(), y - eye[:, 1:2], chance.uniform(25, 31), chance.uniform(14, 26)
    power = chance.uniform(2, 4)
    lens = (((x - 7 - width) / width).abs() ** power + ((y + 3) / height).abs() ** power) ** (1 / power)
    inside, seen = (1 - lens) * height, visible(depth)
    tint = torch.maximum(chance.sometimes(0.5) * chance.uniform(0.6, 1.3).clamp(max=1), chance.uniform(0, 0.2))
    glass = (chance.uniform(0, 0.15, 3) + chance.uniform(0, 0.12) * glare).clamp(min=0)
    bridge = soft((thickness - (y - 5).abs()) / 2) * (x < 72) * (inside < 0)
    rim = torch.maximum(soft((thickness - inside.abs()) / 2), bridge) * seen
    for side in (-1, 1):
        depth = rays.to_plane(0, side * torch.full_like(front, 76))
        _, y, z = rays.at(depth).split(1, 1)
        arm = soft((1.4 * thickness - (y - eye[:, 1:2] - 5).abs()) / 2) * (z < front) * (z > front - 115)
        rim = torch.maximum(rim, arm * visible(depth))
    for colour, alpha in ((glass, soft(inside / 2) * tint * seen), (frame, rim)):
        figures = figures.under(replace(figures, colour=colour, alpha=alpha))
    return figures


def lit(figures: Figures, camera: Camera) -> Float[Tensor, "B 3 N"]:
    """Return the colours under one more lamp, of any hardness, with shadows that are traced through the depth map."""
    chance, size = Chance(len(figures.depth), 2), (SCENE_SIZE, SCENE_SIZE)
    lamp = unit(chance.normal(0.8, 3) + torch.tensor([0, -0.45, -0.55])[:, None])
    normal, pixels = camera.rotation @ unit(figures.normal), pixel_grid(size, lamp)
    depth = torch.where(figures.alpha > 0.5, figures.depth, 1e5).unflatten(2, size)
    open_to_lamp = torch.ones_like(figures.depth)
    for step in _SHADOW_STEPS_MM:
        blocker = sample_pixels(depth, pixels + lamp[:, :2] * (step * SCENE_SIZE / SCENE_MM))
        clearance = blocker - figures.depth - lamp[:, 2:] * step
        open_to_lamp = torch.minimum(open_to_lamp, soft(clearance / 5 + 1.2))
    direct = (normal * lamp).sum(1, keepdim=True).clamp(min=0) * open_to_lamp.lerp(torch.ones(1), chance.sometimes(0.4))
    halfway = unit(lamp - torch.tensor([0, 0, 1])[:, None])
    gloss = (normal * halfway).sum(1, keepdim=True).clamp(min=0) ** chance.uniform(8, 50) * chance.uniform(0, 0.5) ** 2
    hardness = chance.uniform(-0.25, 1.05).clamp(0, 0.93)
    ambient = (1 - hardness) * (1 + (normal * chance.normal(0.25, 3)).sum(1, keepdim=True)).clamp(min=0.1)
    strength = 1.6 * hardness * chance.normal(0.1, 3).exp() * direct
    linear = figures.colour.clamp(min=0) ** _GAMMA * (ambient + strength) + gloss * strength
    return linear.clamp(0, 1) ** (1 / _GAMMA)
