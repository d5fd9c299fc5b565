"""The thesis's processing of the photo: the background made black (section 3.3.2), and the contrast stretched."""

from dataclasses import replace

import scipy
import torch
from jaxtyping import Bool, Float
from PIL import Image, ImageDraw
from torch import Tensor

from morphlight.fit.target import Targets
from morphlight.fit.terms import Terms
from morphlight.locate.skin import skin_mask
from morphlight.model.morphable import Scene
from morphlight.render.colour import luma
from morphlight.settings.schema import StartSettings

# From the brows to the lips: what lies among these landmarks is face, whatever its colour.
_INNER_FACE = slice(17, 68)


def prepared(target: Targets, terms: Terms, scene: Scene, settings: StartSettings) -> Targets:
    """Return one face's window as the settings want it fitted."""
    if not (settings.equalise_background or settings.stretch_contrast):
        return target
    image, usable = target.image[0], target.usable[0, 0]
    kept = torch.ones_like(usable)
    if settings.equalise_background and not target.grey[0]:
        kept = skin_mask(
            image, usable & _hull(terms.surfaces.landmarks(scene).pixels[0, :, _INNER_FACE].T, target.size)
        )
    image = image * kept
    if settings.stretch_contrast and usable.any():
        image = stretched(image, usable) * kept
    return replace(target, window=(image.clamp(0, 1) * 255).round().to(torch.uint8)[None])


def stretched(image: Float[Tensor, "3 H W"], counted: Bool[Tensor, "H W"]) -> Float[Tensor, "3 H W"]:
    """Map the luma's range over the counted pixels onto 0 to 1 (eq. 3.10), and leave Cb and Cr as they are."""
    brightness = luma(image[None])[0]
    low, high = brightness[counted].aminmax()
    # Adding the same to red, green and blue changes Y alone.
    return image + ((brightness - low) / (high - low) - brightness) if high > low else image


def _hull(points: Float[Tensor, "N 2"], size: tuple[int, int]) -> Bool[Tensor, "H W"]:
    canvas = Image.new("L", size[::-1])
    corners = scipy.spatial.ConvexHull(points, qhull_options="QJ").vertices
    ImageDraw.Draw(canvas).polygon(points[corners].flatten().tolist(), 1)
    return torch.frombuffer(bytearray(canvas.tobytes()), dtype=torch.bool).view(size)
