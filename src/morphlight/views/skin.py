"""Completes the skin that a photo shows into a texture for the whole head.

The work is done on the logarithm of the albedo, where an error in the fitted light is a smooth offset.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.render.colour import luma, to_linear, to_srgb
from morphlight.views.atlas import Atlas
from morphlight.views.filters import blurred, local_mean, ramp, resized, weighted_mean

# Added before the logarithm, so that noise in black doesn't count as contrast.
_BLACK = 0.01
# Shading, as a share of the face's mean, below which a texel is noise, and above which it is trusted.
_DARK, _LIT = 0.12, 0.45
# The outline of a fit is good to a few millimetres; nearer to it, a texel may show the background.
_OUTLINE_MM = (1.5, 5.0)
_NEAR_OUTLINE_MM = (12.0, 6.0)
# How far a colour's logarithm may be from the skin's before it is hair, or background.
_HAIR_CONTRAST, _BACKGROUND_CONTRAST = (0.45, 0.9), (0.7, 1.3)
_LIGHT_ERROR_MM, _TONE_MM, _SEAM_MM = 7.0, 14.0, 4.0
_BRIGHTEST_SKIN = 0.8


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

    def log_albedo(self, face: Float[Tensor, "1 H W"]) -> tuple[Float[Tensor, "3 H W"], Float[Tensor, "1 H W"]]:
        """Divide out the light. Also return how far each point is lit well enough for that, from 0 to 1."""
        # A highlight that the fit has put in the wrong place must not leave a black spot.
        matt = torch.maximum(self.colour - self.highlight, self.colour / 2)
        brightness = luma(self.shading[None])
        usual = weighted_mean(self.shading, self.seen * face).clamp(min=1e-3)
        level = luma(usual[None])
        # In shadow the fitted light's colour is a guess, which would show as stains.
        shading = brightness.maximum(_DARK * level) * usual / level
        albedo = greyed(matt) / greyed(shading) if self.grey else matt / shading
        return (albedo + _BLACK).log(), ramp(brightness / level, _DARK, _LIT)


@dataclass(frozen=True)
class Skin:
    """An sRGB albedo texture. It was divided by `headroom`, in linear RGB, so that pale skin is not clipped."""

    texture: Float[Tensor, "3 S S"]
    headroom: float = 1.0

    @classmethod
    def of(cls, albedo: Float[Tensor, "3 S S"], atlas: Atlas) -> "Skin":
        """Encode a linear albedo."""
        brightest = albedo.amax(0)[atlas.face[0] > 0.5]
        headroom = max(float(brightest[:: len(brightest) // 10_000 + 1].quantile(0.9)) / _BRIGHTEST_SKIN, 1)
        return cls(atlas.padded(to_srgb(albedo.flatten(1) / headroom).clamp(0, 1).view_as(albedo)), headroom)

    @property
    def as_fitted(self) -> Float[Tensor, "3 S S"]:
        """The texture that gives the photo back under the fitted light. It may exceed 1."""
        return to_srgb(to_linear(self.texture.flatten(1)) * self.headroom).view_as(self.texture)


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
    seen, lit = photo.log_albedo(atlas.face)
    trust = ramp(photo.seen, 0, 0.7) * lit * ramp(photo.inset_mm, *_OUTLINE_MM)
    model = (modelled + _BLACK).log()
    model = model + outer * weighted_mean(seen - model, trust * atlas.face * outer * (1 - atlas.hairy))
    bare = trust * ramp(atlas.face, 0.2, 1) * (1 - _foreign(seen - model, trust, photo.inset_mm, atlas))
    trust, bare = trust if keep_hair else bare, bare * outer

    # A face is nearly symmetric in colour, so a broad difference between its sides is light that the fit missed.
    error = local_mean(seen - model, bare, _LIGHT_ERROR_MM * mm, 0.02)
    vote = blurred(bare * luma(photo.shading[None]).clamp(min=0), _LIGHT_ERROR_MM * mm) ** 2 + 1e-6
    seen = seen + outer * (atlas.mirrored(error) - error) * atlas.mirrored(vote) / (vote + atlas.mirrored(vote))

    tone = local_mean(seen - model, bare, _TONE_MM * mm, 0.15)
    filled = model + outer * ramp(atlas.face, 0, 1) * (tone + atlas.mirrored(tone)) / 2
    filled = torch.lerp(filled, atlas.mirrored(seen), atlas.mirrored(trust))
    # The filling takes on the colour of the photo's rim, so that the two meet without a step.
    filled = filled + outer * local_mean(seen - filled, bare, _SEAM_MM * mm, 0.2)
    return Skin.of((torch.lerp(filled, seen, trust).exp() - _BLACK).clamp(min=0), atlas)


def _foreign(
    difference: Float[Tensor, "3 S S"], trust: Float[Tensor, "1 S S"], inset_mm: Float[Tensor, "1 S S"], atlas: Atlas
) -> Float[Tensor, "1 S S"]:
    """Tell hair and background by their colour, in the places where they can be, and keep clear of them."""
    difference = local_mean(difference, trust + 0.01, 1 / atlas.texel_mm)
    brightness = difference.mean(0, keepdim=True)
    contrast = torch.hypot(brightness, 2.5 * (difference - brightness).norm(dim=0, keepdim=True))
    hair = atlas.hairy * ramp(contrast, *_HAIR_CONTRAST)
    background = ramp(inset_mm, *_NEAR_OUTLINE_MM) * ramp(contrast, *_BACKGROUND_CONTRAST)
    found = hair.maximum(background) * ramp(trust, 0, 0.1) * (1 - atlas.inner)
    return ramp(blurred(found, 3 / atlas.texel_mm), 0.02, 0.45)
