"""Compares faces by the fine detail of their skin, once pose, expression and light are taken out.

The detail is the gradient of the albedo's logarithm, in a narrow band and scaled to the same contrast everywhere, so
that little is left of any light that the fit missed. Patches of it are correlated where both photos saw the skin.
"""

from functools import lru_cache
from itertools import product

import torch
from jaxtyping import Float, Int8
from torch import Tensor
from torch.nn import functional

from morphlight.fit.face import Face
from morphlight.fit.unwrap import observe
from morphlight.geometry.sampling import sample_texture
from morphlight.model.morphable import MorphableModel
from morphlight.recognition.chart import PIXEL_MM, SIZE, chart_of
from morphlight.render.colour import luma, to_linear
from morphlight.views.filters import blurred, local_mean, ramp, weighted_mean

# Raise this with any change to `describe`, so that saved descriptors are made again.
VERSION = 1

# Lengths are in the chart's pixels. They were tuned on the first half of IMM's and Yale B's people.
_BAND, _CONTRAST_REACH, _SHADING_BLUR = (0.6, 1.0), 2.0, 1.0
_PATCH, _MOST_SHIFT, _SHIFT_COST = 12, 3, 0.008
# As shares of the face's mean brightness. The floor is high because a shadow's fitted edge is seldom in its place.
_BLACK, _SHADING_FLOOR, _UNLIT = 0.03, 0.4, 0.01
_NOISE = 0.015
_OUTLINE_MM = (1.5, 4.5)
_STEPS = 40
# Faces that share less than about this many patches can't score high by chance.
_LEAST_OVERLAP = 0.5
_BLOCK = 128


def describe(face: Face) -> Int8[Tensor, "3 H W"]:
    """Return the detail's two components, and how well the photo shows each pixel."""
    points, on_face = chart_of(face.renderer.model)
    photo = observe(face, points, PIXEL_MM)
    weight = (2 * photo.seen).clamp(max=1) * on_face * ramp(photo.inset_mm, *_OUTLINE_MM)
    return _detail(luma(photo.colour[None]).clamp(min=0), luma(photo.shading[None]).clamp(min=0), weight)


def typicality(detail: Int8[Tensor, "3 H W"], model: MorphableModel) -> float:
    """Return a face's score against the model's mean face, which foretells its scores against strangers."""
    return float(texture_scores(detail[None], _mean_detail(model)[None]))


@lru_cache(maxsize=2)
def _mean_detail(model: MorphableModel) -> Int8[Tensor, "3 H W"]:
    points, on_face = chart_of(model)
    albedo = sample_texture(model.mean_albedo[None], points.interpolate(model.uvs[None], model.uv_triangles))
    return _detail(luma(points.as_image(to_linear(albedo))), torch.ones_like(on_face), on_face)


def _detail(
    brightness: Float[Tensor, "1 H W"], shading: Float[Tensor, "1 H W"], weight: Float[Tensor, "1 H W"]
) -> Int8[Tensor, "3 H W"]:
    brightness, shading = (part / weighted_mean(part, weight).clamp(min=1e-6) for part in (brightness, shading))
    albedo = (brightness + _BLACK).log() - (blurred(shading, _SHADING_BLUR) + _SHADING_FLOOR).log()
    smooth = local_mean(albedo, weight + 1e-3, _BAND[0], doubt=0)
    band = smooth - local_mean(smooth, weight + 1e-3, _BAND[1], doubt=0)
    detail = torch.cat(torch.gradient(band, dim=(1, 2)))
    detail = detail / (blurred(detail.square().sum(0, keepdim=True), _CONTRAST_REACH) + _NOISE**2).sqrt()
    lit = blurred(brightness, _CONTRAST_REACH)
    weight = weight * lit / (lit + _UNLIT)
    return (torch.cat([detail * weight, weight]) * _STEPS).round().clamp(-127, 127).to(torch.int8)


def texture_scores(probes: Int8[Tensor, "P 3 H W"], gallery: Int8[Tensor, "G 3 H W"]) -> Float[Tensor, "P G"]:
    """Return the mean correlation of each pair's patches, from -1 to 1. No pair's score depends on another face."""
    scores = torch.empty(len(probes), len(gallery))
    # Probes come in larger blocks, since it is the gallery's patches that are cut again for each shift.
    for rows, columns in product(_blocks(len(probes), 4 * _BLOCK), _blocks(len(gallery), _BLOCK)):
        scores[rows, columns] = _compare(probes[rows] / _STEPS, gallery[columns] / _STEPS)
    return scores


def _blocks(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def _compare(probes: Float[Tensor, "P 3 H W"], gallery: Float[Tensor, "G 3 H W"]) -> Float[Tensor, "P G"]:
    wanted = functional.normalize(_patches(probes[:, :2]), dim=2)
    padded = functional.pad(gallery[:, :2], (_MOST_SHIFT,) * 4)
    best = torch.full((len(wanted), len(probes), len(gallery)), -1.0)
    # Each patch finds its own best place, as two fits of a face differ by a few millimetres, and not rigidly.
    for down, across in product(range(-_MOST_SHIFT, _MOST_SHIFT + 1), repeat=2):
        moved = padded.narrow(2, _MOST_SHIFT + down, SIZE[0]).narrow(3, _MOST_SHIFT + across, SIZE[1])
        correlation = wanted @ functional.normalize(_patches(moved), dim=2).mT
        torch.maximum(best, correlation.sub_(_SHIFT_COST * (down**2 + across**2)), out=best)
    shared = _patches(probes[:, 2:]).mean(2)[:, :, None] * _patches(gallery[:, 2:]).mean(2)[:, None]
    return (best * shared).sum(0) / (shared.sum(0) + _LEAST_OVERLAP)


def _patches(charts: Float[Tensor, "B C H W"]) -> Float[Tensor, "patches B values"]:
    tiles = charts.unfold(2, _PATCH, _PATCH).unfold(3, _PATCH, _PATCH)
    return tiles.permute(2, 3, 0, 1, 4, 5).flatten(3).flatten(0, 1)
