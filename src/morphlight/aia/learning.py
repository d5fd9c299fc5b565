"""From close-ups with their points to a model."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.aia.closeups import Closeups
from morphlight.aia.directions import LightMap
from morphlight.aia.model import AIAInfo, AIAModel, balance
from morphlight.aia.quality import likeness
from morphlight.aia.shape import ShapeModel, leading_modes, mirror_twins
from morphlight.aia.subspaces import Lighting, learn_texture, textures_of
from morphlight.aia.texture import Sampler, TextureKind, TextureModel
from morphlight.geometry.precision import full_precision
from morphlight.io.points import Outline
from morphlight.settings.aia import AIATrainSettings

# In face sizes.
_OUTLINE_ERROR = 0.015


@torch.no_grad()
@full_precision()
def learn_model(
    faces: Closeups, lighting: Lighting | None, settings: AIATrainSettings, outlines: Sequence[Outline] = ()
) -> AIAModel:
    """Learn shape, identity and illumination. Without `lighting` the model is a plain AAM."""
    if settings.mirror and (twins := mirror_twins(faces.points)) is not None:
        faces = Closeups.join([faces, faces.mirrored(twins)])
        lighting = lighting and Lighting.join([lighting, lighting.mirrored(twins)])
    shape = ShapeModel.learn(faces.points, settings.shape)
    aligning, corrected = settings.alignment, settings.lighting.correct_identity
    samplers = [
        Sampler.of(shape, TextureKind(aligning.features, resolution), aligning.focus, aligning.pixels)
        for resolution in sorted(aligning.resolutions)
    ]
    levels = [learn_texture(sampler, shape, faces, lighting, aligning, corrected) for sampler in samplers]
    # The rim helps to find the outline, but the background in it would be the first thing that identity explained.
    inset = settings.shape.margin / 2 + _OUTLINE_ERROR
    sampler = Sampler.of(shape, TextureKind("log", settings.appearance.resolution), inset=inset)
    appearance = learn_texture(sampler, shape, faces, lighting, settings.appearance, corrected)

    textures = textures_of(sampler, shape, faces)
    identity, illumination = _encoded(appearance, textures)
    coefficients = torch.cat([shape.split(faces.points)[1], identity], 1)
    combined = leading_modes(coefficients / len(faces) ** 0.5, coefficients.shape[1], balance(shape, appearance))
    lights = None
    if lighting is not None and len(appearance.illumination):
        _, found = _encoded(appearance, textures_of(sampler, shape, lighting.faces))
        lights = LightMap.learn(found, found - found[lighting.reference], lighting.directions)
    kinds = tuple(texture.sampler.kind for texture in (appearance, *levels))

    usual = float(likeness(appearance, textures, illumination).median().clamp(min=1e-3))
    info = AIAInfo(settings.name, settings.credit, kinds, tuple(outlines), usual)
    return AIAModel(info, shape, appearance, levels, combined, lights, None)


def _encoded(model: TextureModel, textures: Float[Tensor, "B 1 n"]) -> Sequence[Float[Tensor, "B _"]]:
    return ((textures - model.mean).flatten(1) @ model.encoder().T).tensor_split([len(model.identity)], 1)
