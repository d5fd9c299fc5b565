"""A fit at a glance."""

from dataclasses import replace

import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor

from morphlight.aia.closeups import extent, middle
from morphlight.aia.drawing import with_outlines
from morphlight.aia.face import AIAFace
from morphlight.io.images import to_picture
from morphlight.report.preview import contact_sheet

_SIDE = 192
_SPAN = 1.5
_COLOURS = {"ok": "lime", "poor_fit": "red"}


def _square_around(picture: Image.Image, points: Float[Tensor, "N 2"]) -> tuple[Image.Image, Float[Tensor, "N 2"]]:
    """Return a square around the points, and the points in it."""
    side = max(round(_SPAN * float(extent(points))), 1)
    left, top = (middle(points) - side / 2).round().int().tolist()
    box = max(left, 0), max(top, 0), min(left + side, picture.width), min(top + side, picture.height)
    square = Image.new("RGB", (_SIDE, _SIDE), "grey")
    first_x, first_y, last_x, last_y = (
        round((at - (left, top)[axis % 2]) * _SIDE / side) for axis, at in enumerate(box)
    )
    if last_x > first_x and last_y > first_y:
        square.paste(picture.resize((last_x - first_x, last_y - first_y), box=box), (first_x, first_y))
    return square, (points + 0.5 - torch.tensor([left, top])) * (_SIDE / side) - 0.5


def preview(face: AIAFace, picture: Image.Image) -> Image.Image:
    """Return the photo with its points, the reconstruction, the identity alone, and the photo without its light."""
    square, points = _square_around(picture, torch.tensor(face.landmarks))
    small = replace(face, landmarks=points.numpy(), image_size=square.size)
    drawn = small.render(into=square), small.render("neutral", into=square), small.relight(square)
    return contact_sheet([with_outlines(face.model, square, points, _COLOURS[face.status]), *map(to_picture, drawn)], 4)
