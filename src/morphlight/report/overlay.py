"""A video frame with its fitted faces drawn on it."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch.nn import functional

from morphlight.geometry.mesh import vertex_normals
from morphlight.model.morphable import Scene
from morphlight.render.renderer import Renderer
from morphlight.report.preview import LANDMARK_COLOURS, clay

# These bound the time that a frame takes, whatever its size.
_LONGEST_SIDE, _FACE_SIDE = 1280, 320
_OPACITY = 0.55
_DOT = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]])
_font = lru_cache(ImageFont.load_default)


class Sketch(NamedTuple):
    """What is drawn for a face, in the pixels of the reduced frame."""

    number: int
    status: str
    corner: tuple[int, int]
    patch: Image.Image
    dots: list[float]


def overlaid(picture: Image.Image, sketches: Iterable[Sketch | None]) -> Image.Image:
    """Draw each face's shape, with its landmarks and number in green if the fit is ok, and else in red."""
    canvas = picture.reduce(_step(picture.size))
    draw = ImageDraw.Draw(canvas)
    for number, status, corner, patch, dots in filter(None, sketches):
        canvas.paste(patch, corner, patch)
        draw.point(dots, LANDMARK_COLOURS[status])
        draw.text(corner, str(number), LANDMARK_COLOURS[status], font=_font(max(patch.height // 8, 10)))
    return canvas


def _step(frame_size: tuple[int, int]) -> int:
    return math.ceil(max(frame_size) / _LONGEST_SIDE)


@torch.no_grad()
def sketch(renderer: Renderer, frame_size: tuple[int, int], number: int, status: str, scene: Scene) -> Sketch | None:
    """Shade a face whose `scene` has the camera of the whole frame. One that lies outside gives None."""
    step, model = _step(frame_size), renderer.model
    camera, vertices = scene.camera.resampled(0.0, 1 / step), model.vertices(scene.identity, scene.expression)
    region = model.region("face")
    pixels = camera.project(vertices)[0][region > 0]
    left, top = pixels.amin(0).clamp(min=0).int().tolist()
    right, bottom = (pixels.amax(0) + 2).minimum((torch.tensor(frame_size) / step).ceil()).int().tolist()
    if right <= left or bottom <= top:
        return None
    width, height = right - left, bottom - top
    zoom = min(_FACE_SIDE / max(width, height), 1)
    size = math.ceil(height * zoom), math.ceil(width * zoom)
    triangle = renderer.rasterise(vertices, camera.resampled(torch.tensor([[left, top]]), zoom), size).triangle[0]
    # One colour a triangle is smooth enough at this size, and several times quicker than shading each pixel.
    shaded = clay(vertex_normals(camera.transform(vertices), model.triangles).mT[0, ..., None])[..., 0]
    colours = torch.cat([shaded.T, _OPACITY * region[:, None]], 1)
    colours = functional.embedding_bag(model.triangles, colours, mode="mean")
    table = np.pad((255 * colours).byte().numpy(), ((0, 1), (0, 0)))
    patch = Image.fromarray(table.take(triangle.numpy(), 0))
    patch = patch.resize((width, height), Image.Resampling.BILINEAR, (0, 0, width * zoom, height * zoom))
    landmarks = camera.project(model.landmarks.on(vertices, model.triangles))[0].floor()
    return Sketch(number, status, (left, top), patch, (landmarks[:, None] + _DOT).flatten().tolist())
