"""A sheet of a model's leading modes."""

import torch
from PIL import Image, ImageDraw

from morphlight.geometry.camera import Camera
from morphlight.geometry.rotations import rotation_from_angles
from morphlight.io.images import to_picture
from morphlight.model.morphable import MorphableModel
from morphlight.render.harmonics import SphericalHarmonics
from morphlight.render.renderer import Renderer

_SIZE, _MODES, _SIGMAS = 200, 8, (3, -3)
_WIDTH_MM, _DISTANCE_MM, _YAW = 270.0, 1500.0, 0.45
_GREY, _GROUND = 0.75, 0.15


@torch.no_grad()
def mode_sheet(model: MorphableModel) -> Image.Image:
    """Draw the mean and then a column for each mode: two rows of identity, in grey, and two of albedo."""
    renderer = Renderer(model, rasteriser="builtin")
    camera = Camera(
        rotation_from_angles(torch.tensor([[_YAW, 0, 0]])),
        torch.tensor([[25.0, 15.0, _DISTANCE_MM]]),
        torch.tensor([_DISTANCE_MM * _SIZE / _WIDTH_MM]),
        torch.full((1, 2), (_SIZE - 1) / 2),
    )
    side_light = torch.lerp(renderer.light.neutral, SphericalHarmonics.directed(torch.tensor([[-0.3, -0.4, -1]])), 0.8)
    sheet = Image.new("RGB", (_SIZE * (_MODES + 1), _SIZE * 2 * len(_SIGMAS)), (int(255 * _GROUND),) * 3)
    rows = [(kind, sigmas) for kind in ("identity", "albedo") for sigmas in _SIGMAS]
    for row, (kind, sigmas) in enumerate(rows):
        count = min(len(getattr(model, f"{kind}_basis")), _MODES)
        for mode, amounts in enumerate(torch.cat([torch.zeros(1, count), sigmas * torch.eye(count)])[:, None]):
            if kind == "identity":
                vertices, texture, light = model.vertices(amounts), torch.full((1, 3, 1, 1), _GREY), side_light
            else:
                vertices, texture, light = model.mean_shape[None], model.texture(amounts), renderer.light.neutral[None]
            drawn = renderer.draw(vertices, texture.clamp(0, 1), camera, light, (_SIZE, _SIZE))
            cell = to_picture((drawn.image + _GROUND * (1 - drawn.alpha))[0].clamp(0, 1))
            ImageDraw.Draw(cell).text((4, 2), f"{kind} {mode}: {sigmas:+} s.d." if mode else "mean")
            sheet.paste(cell, (mode * _SIZE, row * _SIZE))
    return sheet
