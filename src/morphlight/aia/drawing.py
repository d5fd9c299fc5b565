"""Pictures of textures: on a shape of their own, in the place of a photo's face, and as a change of its light."""

import numpy as np
import torch
from jaxtyping import Float
from PIL import Image, ImageDraw
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from morphlight.aia.features import BLACK
from morphlight.aia.model import AIAModel
from morphlight.geometry.sampling import sample_unit
from morphlight.io.images import to_picture
from morphlight.render.colour import luma
from morphlight.report.preview import contact_sheet

# The grey level at which a texture is drawn if no photo sets it, unless less than this share would stay unclipped.
_EXPOSURE, _UNCLIPPED = 0.5, 0.98
# In face sizes: the width over which a drawn face fades into its photo.
_FEATHER = 0.045
_MODE_SPAN = 1.3


def warp(
    model: AIAModel, texture: Float[Tensor, "1 n"], points: Float[Tensor, "N 2"], size: tuple[int, int]
) -> tuple[Float[Tensor, "1 H W"], Float[Tensor, "1 H W"]]:
    """Carry a texture to points in a picture of this height and width.

    Returns its values, and a coverage that fades out towards the rim.
    """
    shape, sampler = model.shape, model.appearance.sampler
    outside = torch.from_numpy(distance_transform_edt(~sampler.covered.cpu().numpy())).to(texture)
    fade = (1 - outside / (_FEATHER * sampler.kind.resolution)).clamp(min=0)
    layers = torch.cat([sampler.laid_out(texture[None]), fade[None, None]], 1)
    fragments = shape.cover(points, size)
    places = fragments.interpolate(shape.vertices(shape.mean)[None], shape.triangles)
    values, faded = fragments.as_image(sample_unit(layers, places * (2 * sampler.kind.resolution / len(fade))))[
        0
    ].split(1)
    return values, faded


def draw(model: AIAModel, points: Float[Tensor, "N 2"], texture: Float[Tensor, "1 n"], size: int) -> Tensor:
    """Return a (3, size, size) picture of a shape in face sizes and a texture, on black."""
    values, covered = warp(model, texture, (points / _MODE_SPAN + 0.5) * size - 0.5, (size, size))
    exposure = (1 / texture.quantile(_UNCLIPPED).exp()).clamp(max=_EXPOSURE)
    return ((values.exp() * exposure - BLACK) * covered).clamp(0, 1).expand(3, -1, -1)


def into_photo(
    model: AIAModel, photo: Image.Image, points: Float[Tensor, "N 2"], texture: Float[Tensor, "1 n"], add: bool
) -> Float[Tensor, "3 H W"]:
    """Put a texture in the place of the photo's face; or, if `add`, scale the face's own colours by its exponential."""
    image = torch.from_numpy(np.array(photo)).permute(2, 0, 1) / 255
    corners = model.shape.vertices(points)
    left, top = corners.amin(0).floor().clamp(min=0).int().tolist()
    right, bottom = (corners.amax(0).ceil() + 1).clamp(min=0).int().tolist()
    region = image[:, top:bottom, left:right]
    if region.numel():
        size = region.shape[1], region.shape[2]
        values, faded = warp(model, texture, points - torch.tensor([left, top]), size)
        if add:
            changed = (region + BLACK) * values.exp() - BLACK
        else:
            exposure = ((luma(region[None]) + BLACK).log() * faded).sum() / faded.sum().clamp(min=1)
            changed = (values + exposure).exp() - BLACK
        region += faded * (changed.clamp(0, 1) - region)
    return image


def mode_sheets(model: AIAModel, count: int = 3, sigmas: float = 3.0, size: int = 192) -> dict[str, Image.Image]:
    """Return a sheet for each kind of mode that the model has: a row for each mode, at -`sigmas`, 0 and +`sigmas`."""
    shapes, appearance = len(model.shape.modes), model.appearance
    identities, lights = len(appearance.identity), len(appearance.illumination)
    axes = torch.eye(shapes + identities + lights).to(model.combined)
    kinds = dict(zip(("shape", "identity", "illumination"), axes.split([shapes, identities, lights]), strict=True))
    kinds["combined"] = torch.nn.functional.pad(model.combined, (0, lights))
    sheets = {}
    for name, modes in kinds.items():
        if len(modes):
            steps = (modes[:count, None] * modes.new_tensor([-sigmas, 0, sigmas])[:, None]).flatten(0, 1)
            shape, identity, light = steps.split([shapes, identities, lights], 1)
            faces = zip(model.shape(shape), appearance(identity, light), strict=True)
            sheets[name] = contact_sheet([to_picture(draw(model, *face, size)) for face in faces], 3)
    return sheets


def with_outlines(model: AIAModel, picture: Image.Image, points: Float[Tensor, "N 2"], colour: str) -> Image.Image:
    """Return a copy of the picture with the points, joined along the model's outlines."""
    marked = picture.convert("RGB")
    pen = ImageDraw.Draw(marked)
    # One outline through all the points only stands in for curves that the markup doesn't name.
    for outline in model.info.outlines if len(model.info.outlines) > 1 else ():
        pen.line(points[[*outline.rows, *outline.rows[: outline.closed]]].round().flatten().tolist(), colour)
    for x, y in points.round().tolist():
        pen.ellipse((x - 1, y - 1, x + 1, y + 1), colour)
    return marked
