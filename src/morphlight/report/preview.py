"""A picture of a fit: the photo, the shape over it, the shape alone, and the re-render."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn import functional

from morphlight.fit.face import Face
from morphlight.io.images import to_picture
from morphlight.render.colour import luma

_CLAY = torch.tensor([0.80, 0.82, 0.86])[:, None, None]
_STUDIO_LIGHT = functional.normalize(torch.tensor([-0.35, -0.45, -1.0]), dim=0)
_GROUND = 0.16
LANDMARK_COLOURS = {"ok": (60, 255, 120), "poor_fit": (255, 60, 60)}


@dataclass(frozen=True)
class Panels:
    """Pictures of one fit, in the window that was fitted."""

    photo: Float[Tensor, "3 S S"]
    overlay: Float[Tensor, "3 S S"]
    shape: Float[Tensor, "3 S S"]
    rerender: Float[Tensor, "3 S S"]


@torch.no_grad()
def panels(face: Face) -> Panels:
    """Draw a fit."""
    model, scene, photo = face.renderer.model, face.scene, face.target.image[0]
    photo = torch.where(face.target.usable[0], photo, _GROUND)
    drawn = face.renderer.draw(
        face.vertices, model.texture(scene.albedo), face.window_camera, scene.light, face.target.size
    )
    fragments = drawn.fragments
    region = fragments.as_image(fragments.interpolate(model.region("face")[None, :, None], model.triangles))
    # Fading inwards from the outline hides its staircase, and never reaches a pixel that wasn't drawn.
    head, region = (3 * _box_blur(torch.cat([drawn.alpha[0], region[0]])) - 2).clamp(0, 1)
    region = region * drawn.alpha[0, 0]
    shape = clay(drawn.normal[0])
    colour = luma(drawn.image) if face.target.grey[0] else drawn.image[0]
    return Panels(
        photo,
        torch.lerp(photo, shape, 0.6 * region),
        torch.lerp(torch.full_like(shape, _GROUND), shape, head),
        torch.lerp(photo, colour.clamp(0, 1), region),
    )


def clay(normal: Float[Tensor, "3 H W"]) -> Float[Tensor, "3 H W"]:
    """Shade camera-frame normals as grey clay in a studio."""
    lit = (normal * _STUDIO_LIGHT[:, None, None]).sum(0).clamp(min=0)
    return _CLAY * (0.2 + 0.8 * lit * lit.sqrt())


def preview(face: Face) -> Image.Image:
    """Return the four panels side by side, with the landmarks on the overlay: green if the fit is ok, else red."""
    picture = to_picture(torch.cat(list(vars(panels(face)).values()), 2))
    draw, side = ImageDraw.Draw(picture), face.target.size[1]
    for x, y in face.window_camera.project(torch.from_numpy(face.landmarks_3d)[None])[0].tolist():
        if 0 <= x < side - 1 and 0 <= y < side - 1:
            draw.rectangle((side + x, y, side + x + 1, y + 1), LANDMARK_COLOURS[face.status])
    return picture


def contact_sheet(pictures: Sequence[Image.Image], columns: int) -> Image.Image:
    """Lay out pictures of one size in rows."""
    width, height = pictures[0].size
    sheet = Image.new("RGB", (width * columns, height * -(-len(pictures) // columns)))
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index % columns * width, index // columns * height))
    return sheet


def _box_blur(masks: Float[Tensor, "C H W"]) -> Float[Tensor, "C H W"]:
    padded = functional.pad(masks, (1, 1, 1, 1), mode="replicate")
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9
