"""Completes the skin that a photo shows into a texture for the whole head.

The work is done on the logarithm of the albedo, where an error in the fitted light is a smooth offset.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.render.colour import luma, to_linear, to_srgb
from morphlight.views.atlas import Atlas
from morphlight.views.filters import blurred, local_mean, ramp, resized, weighted_mean
from morphlight.views.glasses import glasses_in

# Added before the logarithm, so that noise in black doesn't count as contrast.
BLACK = 0.01
# Shading, as a share of the face's mean, below which a texel is noise, and above which it is trusted.
_DARK, _LIT = 0.12, 0.45
# The outline of a fit is good to a few millimetres; nearer to it, a texel may show the background.
_OUTLINE_MM = (1.5, 5.0)
_NEAR_OUTLINE_MM = (12.0, 6.0)
# How far a colour's logarithm may be from the skin's before it is hair, or background.
_HAIR_CONTRAST, _BACKGROUND_CONTRAST = (0.45, 0.9), (0.7, 1.3)
_MOST_BRIGHTENING = 1.6
_DARKER_THAN_SKIN = (-0.6, -0.1)
_LIGHT_ERROR_MM, _TONE_MM, _SEAM_MM, _BEARD_MM = 7.0, 14.0, 4.0, 8.0
_BRIGHTEST_SKIN, _USUAL_LAMP_SHADING = 0.9, 0.85


@dataclass(frozen=True)
class Observation:
    """A photo laid out on the surface, in linear RGB: ``colour = albedo * shading + highlight``.

    `seen` is how squarely the camera sees each point, and `inset_mm` how far it is from the head's outline.
    """

    grey: bool
    colour: Float[Tensor, "3 H W"]
    highlight: Float[Tensor, "3 H W"]
    shading: Float[Tensor, "3 H W"]
    seen: Float[Tensor, "1 H W"]
    inset_mm: Float[Tensor, "1 H W"]

    def usual_shading(self, face: Float[Tensor, "1 H W"]) -> Float[Tensor, "3 1 1"]:
        """Return the mean shading of what is seen of the face."""
        usual = weighted_mean(self.shading, self.seen * face).clamp(min=1e-3)
        return greyed(usual) if self.grey else usual

    def log_albedo(self, face: Float[Tensor, "1 H W"]) -> tuple[Float[Tensor, "3 H W"], Float[Tensor, "1 H W"]]:
        """Divide out the light. Also return how far each point is seen and lit well enough for that, from 0 to 1."""
        # A highlight that the fit has put in the wrong place must not leave a black spot.
        matt = torch.maximum(self.colour - self.highlight, self.colour / 2)
        brightness, usual = luma(self.shading[None]), self.usual_shading(face)
        level = luma(usual[None])
        # In shadow the fitted light's colour is a guess, which would show as stains.
        shading = brightness.maximum(_DARK * level) * usual / level
        albedo = (greyed(matt) if self.grey else matt) / shading
        shown = ramp(self.seen, 0, 0.7) * ramp(self.inset_mm, *_OUTLINE_MM)
        return (albedo + BLACK).log(), shown * ramp(brightness / level, _DARK, _LIT)


@dataclass(frozen=True)
class Skin:
    """A whole head's albedo in linear RGB, and the mean of the shading that was divided out of it."""

    albedo: Float[Tensor, "3 S S"]
    shading: Float[Tensor, "3 1 1"]
    atlas: Atlas

    @cached_property
    def as_fitted(self) -> Float[Tensor, "3 S S"]:
        """The sRGB texture that gives the photo back under the fitted light. It may exceed 1."""
        return self._encoded(self.albedo)

    @cached_property
    def neutral(self) -> Float[Tensor, "3 S S"]:
        """The sRGB texture for white light."""
        # One photo can't tell a dim or warm light from dark or warm skin, so half of the light's mean stays. Teeth and
        # highlights keep all of its warmth, as they would otherwise turn blue.
        chroma = (self.albedo * self.shading + BLACK).log()
        chroma = chroma - chroma.mean(0)
        usual = weighted_mean(chroma, self.atlas.face)
        paleness = 1 - (chroma * usual).sum(0) / (usual.square().sum() + 1e-6)
        level = luma(self.shading[None])
        warmth = self.shading / level
        kept = warmth.sqrt() * level.sqrt().minimum(level * _MOST_BRIGHTENING)
        albedo = self.albedo * kept * warmth ** (paleness.clamp(0, 1) * (warmth[0] > warmth[2]) / 2)
        brightest = albedo.amax(0)[self.atlas.face[0] > 0.5]
        headroom = max(float(brightest[:: len(brightest) // 10_000 + 1].quantile(0.9)) / _BRIGHTEST_SKIN, 1)
        # Clipping one channel at a time would turn bright skin yellow.
        return self._encoded(albedo / albedo.amax(0).clamp(min=headroom)).clamp(0, 1)

    @cached_property
    def as_exposed(self) -> Float[Tensor, "3 S S"]:
        """The sRGB texture that has the photo's own exposure and colour under a white lamp, to suit the neck's."""
        return self._encoded(self.albedo * self.shading / _USUAL_LAMP_SHADING)

    def _encoded(self, albedo: Float[Tensor, "3 S S"]) -> Float[Tensor, "3 S S"]:
        return self.atlas.padded(to_srgb(albedo.flatten(1)).view_as(albedo))


def greyed(image: Float[Tensor, "3 H W"]) -> Float[Tensor, "3 H W"]:
    """Return the brightness in all three channels."""
    return luma(image[None]).expand(3, -1, -1)


def model_albedo(texture: Float[Tensor, "3 H W"], atlas: Atlas, grey: bool) -> Float[Tensor, "3 S S"]:
    """Return the model's texture in linear RGB, at the atlas's size."""
    linear = to_linear(texture.clamp(min=0).flatten(1)).view_as(texture)
    return resized(greyed(linear) if grey else linear, atlas.face.shape[1:])


def complete_skin(photo: Observation, modelled: Float[Tensor, "3 S S"], atlas: Atlas, keep_hair: bool = False) -> Skin:
    """Take each texel from the photo, failing that from its mirror image, and failing that from the model."""
    mm, outer = 1 / atlas.texel_mm, 1 - atlas.inner
    seen, trust = photo.log_albedo(atlas.face)
    model = (modelled + BLACK).log()
    model = model + outer * weighted_mean(seen - model, trust * atlas.face * outer * (1 - atlas.hairy))
    frame, lenses = glasses_in(seen - model, trust, atlas)
    if lenses.any():
        # The fit has darkened the model's eyes to match, so those of the mean face stand in.
        usual = (model_albedo(atlas.mean_albedo, atlas, photo.grey) + BLACK).log()
        tint = weighted_mean(seen - usual, trust * atlas.face * outer * (1 - atlas.hairy) * (1 - lenses))
        model = model.lerp(usual + tint * (1 - atlas.inner / 2), ramp(blurred(lenses, 4 * mm), 0, 0.6))
    foreign = _foreign(seen - model, trust, photo.inset_mm, atlas).maximum(frame).maximum(lenses)
    bare = trust * ramp(atlas.face, 0.2, 1) * (1 - foreign)
    trust, bare = trust if keep_hair else bare, bare * outer

    # A face is nearly symmetric in colour, so a broad difference between its sides is light that the fit missed.
    error = local_mean(seen - model, bare, _LIGHT_ERROR_MM * mm, 0.02)
    vote = blurred(bare * luma(photo.shading[None]).clamp(min=0), _LIGHT_ERROR_MM * mm) ** 2 + 1e-6
    seen = seen + outer * (atlas.mirrored(error) - error) * atlas.mirrored(vote) / (vote + atlas.mirrored(vote))

    # Brows, beard and glasses say nothing of the colour of a bare scalp.
    plain = bare * ramp((seen - model).mean(0, keepdim=True), *_DARKER_THAN_SKIN)
    filled = model + outer * weighted_mean(seen - model, plain)
    tone = local_mean(seen - filled, plain, _TONE_MM * mm, 0.05)
    filled = filled + outer * (tone + atlas.mirrored(tone)) / 2
    filled = torch.lerp(filled, atlas.mirrored(seen), atlas.mirrored(trust))
    # The filling takes on the colour of the photo's rim, so that the two meet without a step.
    filled = filled + outer * local_mean(seen - filled, bare, _SEAM_MM * mm, 0.2)
    return Skin((torch.lerp(filled, seen, trust).exp() - BLACK).clamp(min=0), photo.usual_shading(atlas.face), atlas)


def _foreign(
    difference: Float[Tensor, "3 S S"], trust: Float[Tensor, "1 S S"], inset_mm: Float[Tensor, "1 S S"], atlas: Atlas
) -> Float[Tensor, "1 S S"]:
    """Tell hair and background by their colour, in the places where they can be, and keep clear of them."""
    difference = local_mean(difference, trust + 0.01, 1 / atlas.texel_mm)
    hair = atlas.hairy * ramp(_contrast(difference), *_HAIR_CONTRAST)
    # A beard reaches the outline too, but unlike the background it goes on further in.
    further_in = local_mean(difference, trust * ramp(inset_mm, 6, 12), _BEARD_MM / atlas.texel_mm, 0.01)
    contrast = _contrast(difference).minimum(_contrast(difference - further_in * atlas.jaw))
    background = ramp(inset_mm, *_NEAR_OUTLINE_MM) * ramp(contrast, *_BACKGROUND_CONTRAST)
    found = hair.maximum(background) * ramp(trust, 0, 0.1) * (1 - atlas.inner)
    # A patch of skin colour in the midst of hair is a highlight, or part of a hat.
    amid = atlas.hairy * ramp(blurred(found, 8 / atlas.texel_mm), 0.35, 0.55)
    return ramp(blurred(found, 3 / atlas.texel_mm), 0.02, 0.45).maximum(amid)


def _contrast(difference: Float[Tensor, "3 S S"]) -> Float[Tensor, "1 S S"]:
    brightness = difference.mean(0, keepdim=True)
    # Across the first axis, `norm` takes over ten times as long.
    return torch.hypot(brightness, 2.5 * (difference - brightness).square().sum(0, keepdim=True).sqrt())
