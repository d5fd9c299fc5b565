"""Learns a texture model: identity from evenly lit faces, and illumination from differences (eq. 1-4)."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from morphlight.aia.closeups import Closeups
from morphlight.aia.regions import region_weights
from morphlight.aia.shape import ShapeModel, leading_modes
from morphlight.aia.texture import Sampler, TextureModel
from morphlight.model.file import ModelError
from morphlight.settings.aia import SubspaceSettings

_FACES_AT_ONCE = 16
_LEAST_VARIANCE = 1e-8


@dataclass(frozen=True)
class Lighting:
    """Faces under many lights. `reference` is the row that shows the same face lit from the front.

    `directions` point towards each light in the camera frame, and are NaN where unknown.
    """

    faces: Closeups
    reference: Int[Tensor, " B"]
    directions: Float[Tensor, "B 3"]

    @classmethod
    def join(cls, parts: "list[Lighting]") -> "Lighting":
        """Make one set."""
        first_rows = torch.tensor([0] + [len(part.faces) for part in parts]).cumsum(0)
        return cls(
            Closeups.join([part.faces for part in parts]),
            torch.cat([part.reference + first for part, first in zip(parts, first_rows, strict=False)]),
            torch.cat([part.directions for part in parts]),
        )

    def mirrored(self, twins: Tensor) -> "Lighting":
        """Flip left and right."""
        return Lighting(self.faces.mirrored(twins), self.reference, self.directions * torch.tensor([-1, 1, 1]))


def textures_of(sampler: Sampler, shape: ShapeModel, faces: Closeups) -> Float[Tensor, "B C n"]:
    """Read any number of faces' textures, a few at a time."""
    return torch.cat([sampler(shape, faces[at : at + _FACES_AT_ONCE]) for at in range(0, len(faces), _FACES_AT_ONCE)])


def learn_texture(
    sampler: Sampler,
    shape: ShapeModel,
    faces: Closeups,
    lighting: Lighting | None,
    settings: SubspaceSettings,
    correct_identity: bool,
) -> TextureModel:
    """Return a texture model. Without lighting or illumination modes, it is a plain AAM's."""
    views = (sampler.view(shape, faces[at : at + _FACES_AT_ONCE]) for at in range(0, len(faces), _FACES_AT_ONCE))
    chunks, slopes = zip(*((sampler.read(*view), sampler.slopes(*view).sum(0)) for view in views), strict=True)
    textures = torch.cat(chunks)
    mean = textures.mean(0)
    variance = (textures - mean).square().mean()
    if not variance > _LEAST_VARIANCE:
        raise ModelError("The pictures are all alike under their points, or the points enclose too little to learn.")
    regions = region_weights(shape.mean, sampler.places(shape, shape.mean[None])[0].T, settings.regions)
    identity = _regional_modes((textures - mean) / len(textures) ** 0.5, regions, settings.identity_modes)

    illumination, leak = identity[:0], mean.new_zeros(0, len(identity))
    if lighting is not None and settings.illumination_modes:
        lit = textures_of(sampler, shape, lighting.faces)
        illumination, leak = _illumination_modes(lit - lit[lighting.reference], identity, settings.illumination_modes)
    # Neighbouring pixels err together, so a texture is worth far fewer independent values than it has.
    noise = variance * mean.numel() / (settings.evidence * sampler.kind.resolution)
    mean_slopes = torch.stack(slopes).sum(0) / len(faces)
    return TextureModel(sampler, mean, identity, illumination, leak * correct_identity, mean_slopes, noise)


def _regional_modes(
    factors: Float[Tensor, "B C n"], regions: Float[Tensor, "regions n"], count: int
) -> Float[Tensor, "K C n"]:
    if len(regions) > 1:
        each = 3 * count // len(regions) + 1
        # A region's own modes stand in for its copy of the examples, which keeps the last PCA small.
        factors = torch.cat([_modes_within(factors, weights, each) for weights in regions])
    return leading_modes(factors, count)


def _modes_within(factors: Float[Tensor, "B C n"], weights: Float[Tensor, " n"], count: int) -> Float[Tensor, "K C n"]:
    near = weights > 0.02
    modes = leading_modes(factors[..., near] * weights[near], count)
    return factors.new_zeros(len(modes), *factors.shape[1:]).index_copy_(2, near.nonzero()[:, 0], modes)


def _illumination_modes(
    differences: Float[Tensor, "B C n"], identity: Float[Tensor, "I C n"], count: int
) -> tuple[Float[Tensor, "L C n"], Float[Tensor, "L I"]]:
    """Return the modes of the differences that are left by eq. 3, and the identity that goes with each."""
    flat, basis = differences.flatten(1), identity.flatten(1)
    as_identity = flat @ basis.T / basis.square().sum(1)
    # The differences are not centred, so that zero stays the frontal light.
    factors = torch.cat([flat - as_identity @ basis, as_identity], 1) / len(flat) ** 0.5
    importance = torch.cat([flat.new_ones(flat.shape[1]), flat.new_zeros(len(basis))])
    modes, leak = leading_modes(factors, count, importance).tensor_split([flat.shape[1]], 1)
    return modes.unflatten(1, differences.shape[1:]).contiguous(), leak.contiguous()
