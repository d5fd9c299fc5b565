"""Puts a changed head back into its photo.

What surrounds the head is moved along rays from its middle, until the old outline lies on the new one. So no ghost of
the old face is left beside the new, and no hole has to be painted in.
"""

import math

import numpy as np
import scipy
import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor

from morphlight.geometry.camera import Camera
from morphlight.geometry.rotations import angle_between
from morphlight.geometry.sampling import pixel_grid, sample_pixels
from morphlight.model.morphable import MorphableModel
from morphlight.render.rasterise import rasterise
from morphlight.render.renderer import Fragments
from morphlight.views.drawing import Subject
from morphlight.views.filters import blurred, local_mean, ramp
from morphlight.views.retouching import retouched
from morphlight.views.staging import pivot

_WINDOW_MM = 440.0
_MAP_SIZE = 320
_LARGEST_DRAWING = 1536
_RAYS = 180
# Further than this from the head, the photo stays as it is.
_REACH_MM = 70.0
_FEATHER_MM, _LIGHT_REACH_MM = 3.5, 12.0
_NEW_EARS_DEGREES = (12.0, 22.0)


def paste(
    photo: Image.Image,
    subject: Subject,
    camera: Camera,
    old_vertices: Float[Tensor, "1 V 3"],
    old_camera: Camera,
    relit: bool,
) -> Image.Image:
    """Return a copy of the photo in which the subject, seen by `camera`, takes the place of the fitted head."""
    model = subject.renderer.model
    *middle, distance = old_camera.screen(pivot(model)[None, None])[0, 0].tolist()
    side = max(round(_WINDOW_MM * float(old_camera.focal) / distance), 1)
    left, top = (round(along - side / 2) for along in middle)
    box = max(left, 0), max(top, 0), left + side, top + side
    corner, zoom, mm = torch.tensor([[left, top]]), _MAP_SIZE / side, _MAP_SIZE / _WINDOW_MM
    old_head, old_face, old_ears = _masks(model, old_vertices, old_camera.resampled(corner, zoom)).chunk(3)
    head, face, ears = _masks(model, subject.vertices, camera.resampled(corner, zoom)).chunk(3)
    # The photo's own ears, or the hair over them, look best for as long as they are near their place.
    new_ears = ramp(angle_between(camera.rotation, old_camera.rotation).rad2deg(), *_NEW_EARS_DEGREES)
    old_features, features = old_face.maximum(new_ears * old_ears), face.maximum(new_ears * ears)
    shift = _outline_shift(old_head, head, _REACH_MM * mm)
    moved_features = sample_pixels(
        old_features[None], (pixel_grid((_MAP_SIZE, _MAP_SIZE), head) + shift.flatten(1))[None]
    )
    wanted = features.maximum(moved_features.view_as(head))
    # Counting what is off the head as wanted keeps the jaw's outline sharp, and feathers only towards the hair.
    nearby = blurred(wanted * head, _FEATHER_MM * mm) / blurred(head, _FEATHER_MM * mm).clamp(min=1e-3)
    cover = ramp(nearby, 0.1, 0.9) * ramp(blurred(head, 1.5 * mm), 0.45, 0.95)

    maps = torch.cat([shift / zoom, cover, blurred(head - ears, _FEATHER_MM * mm)])
    drawn_zoom = min(_LARGEST_DRAWING / side, 1)

    def edit(part: Image.Image, factor: int) -> Float[Tensor, "3 H W"]:
        crop = torch.from_numpy(np.array(part)).permute(2, 0, 1) / 255
        pixels = pixel_grid((part.height, part.width), crop)[None]
        in_window = (pixels + 0.5) * factor + torch.tensor([box[0] - left, box[1] - top])[:, None]
        shift, cover, near_head = sample_pixels(maps[None], in_window * zoom - 0.5).split([2, 1, 1], 1)
        drawn = subject.draw(camera.resampled(corner, drawn_zoom), (round(side * drawn_zoom),) * 2)
        layer = (sample_pixels(drawn[None], in_window * drawn_zoom - 0.5) * cover)[0].unflatten(1, crop.shape[1:])
        around = sample_pixels(crop[None], pixels + shift / factor).view_as(crop)
        if relit:
            gain = _log_gain(around, layer, _LIGHT_REACH_MM * side / factor / _WINDOW_MM)
            around = around * (gain * ramp(near_head, 0.4, 0.95).view_as(gain)).exp()
        return layer[:3] + (1 - layer[3:]) * around

    return retouched(photo, box, edit)


def _log_gain(photo: Float[Tensor, "3 H W"], layer: Float[Tensor, "4 H W"], reach: float) -> Float[Tensor, "1 H W"]:
    """Carry the face's change of brightness outwards, so that a new light doesn't end in a line on the forehead."""
    new, old = (local_mean(part.mean(0, keepdim=True), layer[3:], reach) for part in (layer[:3], photo * layer[3:]))
    return ((new + 0.01) / (old + 0.01)).log().clamp(-1, 0.5)


def _masks(model: MorphableModel, vertices: Float[Tensor, "1 V 3"], camera: Camera) -> Float[Tensor, "3 S S"]:
    """Return where the head is, without its neck; where its face is; and where its ears are."""
    above_neck = model.any_region("neck") * (1 - model.region("face")) < 0.9
    triangles = model.triangles[above_neck[model.triangles].all(1)]
    screen = camera.screen(vertices)
    fragments = Fragments.of(rasterise(screen, triangles, (_MAP_SIZE, _MAP_SIZE), "builtin"), screen, triangles)
    parts = torch.stack([model.region("face"), model.any_region("ears")], 1)[None]
    return torch.cat([fragments.covered.float(), fragments.as_image(fragments.interpolate(parts, triangles))[0]])


def _outline_shift(old: Float[Tensor, "1 S S"], new: Float[Tensor, "1 S S"], reach: float) -> Float[Tensor, "2 S S"]:
    """Return, for each pixel of the new picture, the step to its place in the old one."""
    middle, turns = (_MAP_SIZE - 1) / 2, torch.linspace(-math.pi, math.pi, _RAYS + 1)[:-1]
    steps = torch.arange(0, middle, 0.5)
    rays = middle + torch.stack([turns.cos(), turns.sin()])[..., None] * steps
    inside = sample_pixels(torch.cat([old, new])[None], rays.flatten(1)[None])[0].unflatten(1, (_RAYS, -1))
    outlines = scipy.ndimage.gaussian_filter1d((inside * steps).amax(2).numpy(), 2, mode="wrap")
    offset = pixel_grid((_MAP_SIZE, _MAP_SIZE), old) - middle
    radius, turn = torch.hypot(*offset), torch.atan2(offset[1], offset[0])
    before, after = (torch.from_numpy(np.interp(turn, turns, each, period=2 * math.pi)).float() for each in outlines)
    share = (radius / after.clamp(min=1)).clamp(max=1) * ramp(radius - after, reach, 0)
    shift = offset / radius * (before - after) * share * ramp(radius, middle - 1, 0.9 * middle)
    return shift.unflatten(1, (_MAP_SIZE, _MAP_SIZE))
