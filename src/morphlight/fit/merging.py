"""One texture from several photos of a person."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.fit.face import Face
from morphlight.fit.unwrap import observe
from morphlight.geometry.precision import full_precision
from morphlight.views.atlas import atlas_of
from morphlight.views.filters import local_mean, ramp, weighted_mean
from morphlight.views.skin import BLACK, Observation, complete_skin, model_albedo

# Fits differ by a millimetre or two, so a plain mean would blur. Above this length all photos count, and below it
# mostly the one that shows each place best.
_DETAIL_MM, _DETAIL_POWER = 5.0, 16
# Pixels a millimetre beyond which a photo is no better, and the expression's RMS movement that halves its worth.
_FULL_RESOLUTION, _HALVING_EXPRESSION_MM = 2.0, 2.0


@torch.no_grad()
@full_precision()
def merged_texture(faces: Sequence[Face], size: int = 512) -> Float[Tensor, "3 size size"]:
    """Return what `Face.texture` does, from all these fits of one person. Memory doesn't grow with their number.

    Poor fits and grey photos are left out, unless there are no others.
    """
    if not faces:
        raise ValueError("A texture needs at least one face.")
    if any(face.renderer.model.info != faces[0].renderer.model.info for face in faces):
        raise ValueError("These faces were fitted with different models, whose textures don't merge.")
    faces = [face for face in faces if face.status == "ok"] or faces
    faces = [face for face in faces if not face.target.grey[0]] or faces
    model, grey = faces[0].renderer.model, bool(faces[0].target.grey[0])
    atlas = atlas_of(model, size)
    modelled = model_albedo(model.texture(faces[0].scene.albedo)[0], atlas, grey)
    tone, detail, levels, shading = (_Mean() for _ in range(4))
    seen, inset_mm = torch.zeros(2, 1, size, size)
    for face in faces:
        photo = observe(replace(face, target=face.masked_target), atlas.texels, atlas.texel_mm)
        albedo, trust = photo.log_albedo(atlas.face)
        # Exposure and white balance differ between photos, and would show as seams.
        level = weighted_mean(albedo - (modelled + BLACK).log(), trust * atlas.face * (1 - atlas.hairy))
        broad = local_mean(albedo - level, trust + 1e-4, _DETAIL_MM / atlas.texel_mm, doubt=0)
        weight = trust * photo.seen * ramp(photo.inset_mm, 0, 3 * _DETAIL_MM) * _worth(face)
        tone.add(broad, weight)
        detail.add(albedo - level - broad, weight.double() ** _DETAIL_POWER)
        levels.add(level, weight.sum())
        shading.add(photo.usual_shading(atlas.face).log(), weight.sum())
        seen, inset_mm = seen.maximum(photo.seen * trust), inset_mm.maximum(photo.inset_mm * (trust > 0))
    light = shading.value.exp().expand_as(modelled)
    colour = ((levels.value + tone.value + detail.value).exp() - BLACK).clamp(min=0) * light
    return complete_skin(Observation(grey, colour, 0 * colour, light, seen, inset_mm), modelled, atlas).neutral


def _worth(face: Face) -> float:
    """Prefer a sharp photo of a calm face, as a smile's creases don't belong to the skin at rest."""
    model = face.renderer.model
    moved = (face.vertices - model.vertices(face.scene.identity))[0, model.region("face") > 0.5]
    resolution = min(float(face.scene.camera.pixels_per_mm) / _FULL_RESOLUTION, 1)
    return resolution / (1 + float(moved.square().sum(1).mean().sqrt()) / _HALVING_EXPRESSION_MM)


class _Mean:
    """A running weighted mean."""

    def __init__(self) -> None:
        self._total = self._weight = torch.zeros(1, 1, 1, dtype=torch.float64)

    def add(self, values: Float[Tensor, "3 #S #S"], weight: Float[Tensor, "*shape"]) -> None:
        self._total, self._weight = self._total + weight * values, self._weight + weight

    @property
    def value(self) -> Float[Tensor, "3 #S #S"]:
        return (self._total / self._weight.clamp(min=1e-100)).float()
