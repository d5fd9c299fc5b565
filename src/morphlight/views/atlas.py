"""What is known about each texel of a model's UV atlas before any photo is seen."""

from dataclasses import dataclass
from functools import lru_cache

import scipy
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn import functional

from morphlight.geometry.mesh import triangle_areas
from morphlight.model.morphable import MorphableModel
from morphlight.render.renderer import Fragments
from morphlight.render.texels import texel_fragments
from morphlight.views.filters import ramp

_BROWS, _LEFT_EYE, _OUTER_EYE_CORNER, _NOSE_BASE = slice(17, 27), slice(42, 48), 45, 33


@dataclass(frozen=True)
class Atlas:
    """Masks run from 0 to 1. `inner` is the eyes and the inside of the mouth; `hairy` is where hair may lie.

    `from_eye` is in millimetres outwards from the middle of the nearer eye, and upwards; it is large off the face.
    """

    texels: Fragments
    texel_mm: float
    face: Float[Tensor, "1 S S"]
    inner: Float[Tensor, "1 S S"]
    hairy: Float[Tensor, "1 S S"]
    jaw: Float[Tensor, "1 S S"]
    from_eye: Float[Tensor, "2 S S"]
    mean_albedo: Float[Tensor, "3 rows columns"]
    twin: Int[Tensor, "S S"]
    nearest_used: Int[Tensor, "S S"]

    def mirrored(self, texture: Float[Tensor, "C S S"]) -> Float[Tensor, "C S S"]:
        """Swap the head's left and right."""
        return _taken(texture, self.twin)

    def padded(self, texture: Float[Tensor, "C S S"]) -> Float[Tensor, "C S S"]:
        """Carry each island's rim over the unused texels, so that no seam shows when it is sampled."""
        return _taken(texture, self.nearest_used)


def _taken(texture: Float[Tensor, "C S S"], texels: Int[Tensor, "S S"]) -> Float[Tensor, "C S S"]:
    return texture.flatten(1).index_select(1, texels.flatten()).unflatten(1, texels.shape)


def texel_mm(model: MorphableModel, size: int) -> float:
    """Return the usual width of a texel on the face."""
    weight = model.region("sampling")[model.triangles].mean(1)
    on_head = triangle_areas(model.mean_shape, model.triangles)
    in_atlas = triangle_areas(functional.pad(model.uvs, (0, 1)), model.uv_triangles)
    return float((on_head @ weight / (in_atlas @ weight)).sqrt()) / size


@lru_cache(maxsize=2)
def atlas_of(model: MorphableModel, size: int) -> Atlas:
    """Lay out a model's atlas at this size."""
    texels = texel_fragments(model, size)
    regions = torch.stack([model.region("face"), model.any_region("eyes", "teeth", "tongue", "mouth_interior")], 1)
    values = texels.interpolate(torch.cat([model.mean_shape, regions], 1)[None], model.triangles)
    position, face, inner = texels.as_image(values)[0].split([3, 1, 1])
    landmarks = model.landmarks.interpolate(model.mean_shape, model.triangles)
    x, y = position[:1].abs(), position[1:2]
    forehead = ramp(y - landmarks[_BROWS, 1].max(), 6, 14)
    temples = ramp(x - landmarks[_OUTER_EYE_CORNER, 0], 9, 15) * ramp(y - landmarks[_NOSE_BASE, 1], -15, 5)
    rows, columns = scipy.ndimage.distance_transform_edt(~texels.covered[0].numpy(), None, False, True)
    nearest_used = torch.from_numpy(rows * size + columns).long()
    hairy, jaw = torch.maximum(forehead, temples), ramp(y - landmarks[_NOSE_BASE, 1], 5, -15)
    eye = landmarks[_LEFT_EYE].mean(0)
    from_eye = torch.cat([x - eye[0], y - eye[1]]).where(face > 0, 1e3)
    return Atlas(
        texels,
        texel_mm(model, size),
        face,
        inner,
        hairy,
        jaw,
        from_eye,
        model.mean_albedo,
        _twins(position),
        nearest_used,
    )


def _twins(position: Float[Tensor, "3 S S"]) -> Int[Tensor, "S S"]:
    """Find each texel's mirror image: by flipping u where the atlas allows, and otherwise on the head."""
    opposite = position * torch.tensor([-1, 1, 1])[:, None, None]
    if ((position.flip(2) - opposite).square().sum(0) < 1).float().mean() > 0.95:
        return torch.arange(position[0].numel()).view_as(position[0]).flip(1)
    used = position.flatten(1).any(0).nonzero()[:, 0]
    nearest = scipy.spatial.KDTree(position.flatten(1).T[used]).query(opposite.flatten(1).T)[1]
    return used[nearest].view_as(position[0])
