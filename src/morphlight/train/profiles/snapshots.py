"""Turns scenes into what the network will meet: loose crops, clutter, covers and poor cameras."""

import math
from typing import TypeAlias

import torch
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn import functional

from morphlight.locate.landmarks import FACE_AXES
from morphlight.locate.profile_network import CROP_SCALE, RESOLUTION
from morphlight.train.profiles.chance import Chance, soft

_CLUTTER_SIZE, _LEAVES = 112, 48
_FACELESS_SHARE, _WRONG_WAY_SHARE = 0.025, 0.03
# The sine of a yaw at which nobody could be thought to face the other way.
_CLEARLY_TURNED = 0.7

# Crops, their points in the network's units, and 0 for the few crops with no face, or with one that looks left.
Snapshots: TypeAlias = tuple[Float[Tensor, "B 3 R R"], Float[Tensor, "B 468 3"], Float[Tensor, "B 1"]]
_Crops: TypeAlias = Float[Tensor, "B 3 R R"]
_Grid: TypeAlias = Float[Tensor, "1 2 R R"]
_PerCrop: TypeAlias = Float[Tensor, "B #C 1 1"]


def clutter(crops: UInt8[Tensor, "N 3 S S"], count: int) -> Float[Tensor, "count 3 C C"]:
    """Return backgrounds: overlapping leaves of all sizes, cut from plain colours, stripes and pieces of the photos."""
    chance = Chance(count, 3)
    grid = _unit_grid(_CLUTTER_SIZE)
    pictures = chance.uniform(0, 1, 3).expand(-1, -1, _CLUTTER_SIZE, _CLUTTER_SIZE)
    busy, vivid, tone = chance.uniform(0.05, 1), chance.uniform(0, 0.8), chance.uniform(0, 1, 3)
    for leaf in range(_LEAVES):
        offsets = grid - chance.uniform(-0.6, 0.6, 2)
        x, y = _turned(offsets, chance.uniform(0, math.pi) * chance.sometimes(0.7)).split(1, 1)
        x, y = (each.abs() * (1 + leaf) ** 0.7 * chance.normal(0.8).exp() for each in (x, y))
        inside = 1 - torch.lerp(torch.hypot(x, y), torch.maximum(x, y), chance.sometimes(0.5))
        plain = chance.uniform(0, 1).lerp(chance.uniform(0, 1, 3), vivid).lerp(tone, chance.uniform(0, 0.6))
        stripes = (y * chance.uniform(3, 40)).sin() * chance.sometimes(0.2)
        grain = chance.noise(_CLUTTER_SIZE, *torch.randint(2, 70, (2,)).tolist())
        colour = plain * (1 + 0.3 * stripes + chance.uniform(0, 0.25) * grain)
        piece = _pieces(crops[torch.randint(len(crops), (count,))] / 255, grid, chance, 0.6)
        shown = torch.maximum(chance.uniform(0, 1) < busy, torch.tensor(leaf < 2))
        alpha = soft(inside * chance.uniform(1, 4).exp()) * shown
        pictures = pictures.lerp(colour.lerp(piece, chance.sometimes(0.25)), alpha)
    return pictures.clamp(0, 1).half()


def snapshots(
    scenes: UInt8[Tensor, "B 4 S S"], points: Float[Tensor, "B 468 3"], backgrounds: Float[Tensor, "N 3 C C"]
) -> Snapshots:
    """Crop scenes at random, before backgrounds."""
    chance, grid = Chance(len(scenes), 3), _unit_grid(RESOLUTION)
    centre, side, angle = _windows(points, chance)
    place = centre + side * _turned(grid, angle)
    person = functional.grid_sample(scenes / 255, 2 * place.permute(0, 2, 3, 1), align_corners=False)
    flat = _turned(points.mT[:, :2, :, None] - centre, -angle)
    points = (torch.cat([flat, points.mT[:, 2:, :, None]], 1) / side)[..., 0].mT

    def background() -> _Crops:
        return _pieces(backgrounds[torch.randint(len(backgrounds), (len(scenes),))].float(), grid, chance, 1.1)

    present = 1 - chance.sometimes(_FACELESS_SHARE)
    colour, alpha = (person * present).split([3, 1], 1)
    middle = slice(RESOLUTION * 3 // 8, RESOLUTION * 5 // 8)
    skin = colour[..., middle, middle].mean((2, 3), keepdim=True)
    ground = background()
    # A ground as dark as hair, or of the skin's colour, leaves little of an outline.
    ground = ground.lerp(skin * chance.uniform(0, 1.2), chance.sometimes(0.25) * chance.uniform(0.3, 0.95))
    ground = ground * (1 - chance.sometimes(0.12) * chance.uniform(0.8, 1))
    crops = _covered(torch.addcmul(colour, ground, 1 - alpha), background(), skin, grid, chance)
    crops = _framed(_photographed(crops, chance), grid, chance)
    (right, left), _ = FACE_AXES
    turned = functional.normalize(points[:, left] - points[:, right], dim=1)[:, 2, None, None, None] > _CLEARLY_TURNED
    wrong_way = turned & chance.sometimes(_WRONG_WAY_SHARE).bool()
    crops, present = torch.where(wrong_way, crops.flip(3), crops), present * ~wrong_way
    return crops, points + torch.tensor([0.5, 0.5, 0]), present.flatten(1)


def _unit_grid(size: int) -> Float[Tensor, "1 2 size size"]:
    steps = (torch.arange(size) + 0.5) / size - 0.5
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"))[None]


def _turned(places: Float[Tensor, "#B 2 H W"], angle: Float[Tensor, "B 1 1 1"]) -> Float[Tensor, "B 2 H W"]:
    x, y = places.split(1, 1)
    return torch.cat([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()], 1)


def _pieces(pictures: Float[Tensor, "B 3 H W"], grid: _Grid, chance: Chance, largest: float) -> _Crops:
    angle = chance.uniform(-math.pi, math.pi) * chance.sometimes(0.6)
    place = _turned(grid * chance.uniform(0.2, largest), angle) + chance.uniform(-0.5, 0.5, 2)
    return functional.grid_sample(pictures, 2 * place.permute(0, 2, 3, 1), "bilinear", "reflection", False)


def _windows(points: Float[Tensor, "B 468 3"], chance: Chance) -> tuple[_PerCrop, _PerCrop, _PerCrop]:
    """Return the centre, side and angle of windows about the points: some as a detector's, others nearly settled."""
    across, down = (functional.normalize(points[:, end] - points[:, start], dim=1) for start, end in FACE_AXES)
    angle = torch.atan2(across[:, 1] - down[:, 0], across[:, 0] + down[:, 1])[:, None, None, None]
    low, high = _turned(points.mT[:, :2, :, None], -angle).aminmax(dim=2, keepdim=True)
    side = CROP_SCALE * (high - low).amax(1, keepdim=True)
    looseness = 0.35 + chance.sometimes(0.4) * chance.uniform(0.3, 1.1)
    centre = _turned((low + high) / 2, angle) + side * looseness * chance.normal(0.085, 2)
    return centre, side * (looseness * chance.normal(0.17)).exp(), angle + looseness * chance.normal(0.34)


def _covered(crops: _Crops, things: _Crops, skin: _PerCrop, grid: _Grid, chance: Chance) -> _Crops:
    """Put things, fingers and locks of hair before some faces, and patches of shade on others."""
    rough = chance.noise(RESOLUTION, 7, 7)
    for share, is_hand in ((0.25, False), (0.15, True)):
        x, y = _turned(grid - chance.uniform(-0.42, 0.42, 2), chance.uniform(0, math.pi)).split(1, 1)
        inside = 1 - torch.hypot(x / chance.uniform(0.1, 0.45), y / chance.uniform(0.03, 0.2)) + 0.1 * rough
        colour = things
        if is_hand:
            fingers = (y * chance.uniform(30, 50) + 0.3 * rough).sin().abs().sqrt()
            colour, inside = skin * chance.uniform(0.8, 1.3) * (0.6 + 0.45 * fingers), inside + 0.25 * (fingers - 1)
        crops = crops.lerp(colour, soft(12 * inside) * chance.sometimes(share))
    x, y = _turned(grid, chance.normal(0.5)).split(1, 1)
    strands = chance.noise(RESOLUTION, 4, 70)
    lock = 1 - (x + chance.normal(0.6) * y * y - chance.uniform(-0.45, 0.45)).abs() / chance.uniform(0.03, 0.18)
    alpha = soft(2 * lock + 0.6 * strands - 0.4 - 4 * (y - chance.uniform(-0.2, 0.6)).clamp(min=0))
    crops = crops.lerp(chance.hair_colour() * (1 + 0.25 * strands), alpha * chance.sometimes(0.18))
    shade = soft(chance.noise(RESOLUTION, 4, 4) * chance.uniform(0.3, 6)) * chance.uniform(0, 0.6)
    return crops * (1 - shade * chance.sometimes(0.3))


def _photographed(crops: _Crops, chance: Chance) -> _Crops:
    """Change colour, exposure and sharpness, and add noise."""
    grey = crops.mean(1, keepdim=True)
    crops = grey.lerp(crops, chance.uniform(0.5, 1.5) * (1 - chance.sometimes(0.2)))
    gain = (chance.normal(0.17) + chance.normal(0.07, 3) * chance.sometimes(0.6)).exp()
    crops = (crops * gain + chance.normal(0.025)).clamp(1e-3, 1) ** chance.normal(0.22).exp()
    crops = crops.lerp(functional.avg_pool2d(crops, 3, 1, 1, count_include_pad=False), chance.uniform(-1, 1))
    # Each slice of the batch has its own low resolution, so that one call serves it.
    parts = list(crops.tensor_split(16))
    for number, size in enumerate((24, 32, 44, 60)):
        small = functional.interpolate(parts[number], size, mode="area")
        small = small + 0.015 * torch.randn_like(small)
        parts[number] = functional.interpolate(small, RESOLUTION, mode="bilinear")
    grain = torch.randn_like(grey) + chance.noise(RESOLUTION, 48, 48, 3) * chance.uniform(0, 0.8)
    return torch.addcmul(torch.cat(parts), grain, 0.035 * chance.uniform(0, 1) ** 4).clamp(0, 1)


def _framed(crops: _Crops, grid: _Grid, chance: Chance) -> _Crops:
    """Blacken what lies beyond a picture's edge."""
    places = _turned(grid, chance.normal(0.25))
    before, after = (chance.uniform(0.18, 0.6, 2) + (chance.uniform(0, 1, 2) > 0.06) for _ in range(2))
    return crops * ((places > -before) & (places < after)).all(1, keepdim=True)
