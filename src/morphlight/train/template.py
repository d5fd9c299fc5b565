"""The model before it has seen a photo: MakeHuman's shapes, and just enough paint for the detector to see a face."""

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy import ndimage
from torch import Tensor

from morphlight.model.morphable import ModelInfo, MorphableModel
from morphlight.render.texels import texel_fragments
from morphlight.settings.schema import TrainSettings
from morphlight.train import identity, markup
from morphlight.train.head import Head, build_head
from morphlight.train.makehuman import expression_targets, read_target

# The head frame's origin, in the base mesh: amid the face, where scale and rotation barely trade off.
_ORIGIN = torch.tensor([0.0, 700.0, 110.0])
_LIP_GAP_SIGMA_MM = 0.03
# MakeHuman's incisors end level with the lips; real ones reach below, which is why a smile shows them.
_TEETH_DROP_MM = 3.0
_JAW_CLOSING = 0.02


def build_template(settings: TrainSettings) -> tuple[MorphableModel, Float[Tensor, " K"]]:
    """Return a model with no detector points yet, and the variances of its identity modes."""
    head = build_head()
    triangles, mirror = torch.from_numpy(head.triangles), identity.mirror_of(head.vertices)
    regions = {name: torch.from_numpy(weights) for name, weights in markup.regions(head).items()}
    regions = {name: (weights + weights[mirror]) / 2 for name, weights in regions.items()}
    landmarks = markup.landmarks(head)
    face = regions["face"] * regions["skin"]

    mean, factors = identity.adult_population(head, face > 0.5, settings.shape_prior)
    mean = (mean + identity.mirrored(mean, mirror)) / 2 - _ORIGIN
    mean[:, 1] -= _TEETH_DROP_MM * regions["teeth"]
    factors = identity.without_similarity(factors, mean, identity.vertex_areas(mean, triangles) * face)
    # Whether the lips meet is a matter of expression, not of identity.
    heights = landmarks.on(factors, triangles)[..., 1]
    gaps = heights[:, markup.UPPER_INNER_LIP] - heights[:, markup.LOWER_INNER_LIP]
    factors = identity.holding_still(factors, gaps, _LIP_GAP_SIGMA_MM)
    importance = identity.importance_of(mean, triangles, regions)
    basis, symmetric, variances = identity.identity_modes(factors, mirror, importance, settings.identity_modes)

    expressions = _expressions(head, mirror)
    # The base mesh's lips are a hair apart, which would show the teeth of a closed mouth.
    mean = mean - _JAW_CLOSING * expressions["jawOpen"]
    corners = np.c_[head.triangles.ravel(), head.corner_uvs.reshape(-1, 2)]
    distinct, uv_triangles = np.unique(corners, axis=0, return_inverse=True)
    size = settings.texture_size
    tensors = {
        "mean_shape": mean,
        "identity_basis": basis,
        "identity_symmetric": symmetric,
        "expression_basis": torch.stack(list(expressions.values())),
        "expression_bounds": torch.tensor([[0.0], [1.0]]).repeat(1, len(expressions)),
        "triangles": triangles,
        "uvs": torch.from_numpy(distinct[:, 1:]),
        "uv_triangles": torch.from_numpy(uv_triangles.reshape(-1, 3)),
        "mean_albedo": torch.zeros(3, size, size),
        "albedo_basis": torch.zeros(0, 3, size, size),
        "region_weights": torch.stack(list(regions.values())),
        "landmark_triangle": landmarks.triangle,
        "landmark_weights": landmarks.weights,
        "detector_index": torch.zeros(0, dtype=torch.long),
        "detector_triangle": torch.zeros(0, dtype=torch.long),
        "detector_weights": torch.zeros(0, 3),
        "detector_calibration": torch.zeros(0, 0, 3),
    }
    model = MorphableModel(tensors, ModelInfo(settings.name, tuple(expressions), tuple(regions))).float()
    paint = _paint(model, head)
    return model.replace(mean_albedo=paint, albedo_basis=0.25 * paint[None]), variances.float()


def _expressions(head: Head, mirror: Int[Tensor, " V"]) -> dict[str, Float[Tensor, "V 3"]]:
    units = {name: torch.from_numpy(head.source @ read_target(path)) for name, path in expression_targets().items()}
    twins = {name: name.replace("Left", "Right") if "Left" in name else name.replace("Right", "Left") for name in units}
    # Some units are lopsided by a millimetre or two, which a fit would make up for by pulling the mouth sideways.
    return {name: (unit + identity.mirrored(units[twins[name]], mirror)) / 2 for name, unit in units.items()}


def fill_gaps(texture: Float[Tensor, "*batch H W"], known: Bool[Tensor, "H W"]) -> Float[Tensor, "*batch H W"]:
    """Give each texel that is not known the nearest known one's value, so that no island has a dark rim."""
    rows, columns = ndimage.distance_transform_edt(~known.numpy(), return_distances=False, return_indices=True)
    return texture[..., torch.from_numpy(rows).long(), torch.from_numpy(columns).long()]


def _paint(model: MorphableModel, head: Head) -> Float[Tensor, "3 H W"]:
    size = model.mean_albedo.shape[-1]
    texels = texel_fragments(model, size)
    x, y, _ = texels.interpolate(torch.from_numpy(head.vertices).float()[None], model.triangles)[0]
    weights = dict(zip(model.info.region_names, texels.interpolate(model.region_weights.T[None], model.triangles)[0]))  # noqa: B905
    from_pupil = torch.hypot(x.abs() - markup.EYE_CENTRE[0], y - markup.EYE_CENTRE[1])
    from_brow = torch.hypot((y - 748 + ((x.abs() - 33) / 9) ** 2) / 3.5, ((x.abs() - 32) / 23) ** 4)
    in_eye = weights["eyes"]
    layers = [
        (weights["lips"], (0.66, 0.38, 0.37)),
        (weights["face"] * (1.4 - from_brow), (0.3, 0.22, 0.18)),
        (in_eye, (0.78, 0.74, 0.72)),
        (in_eye * (6.5 - from_pupil), (0.22, 0.16, 0.12)),
        (2 * weights["mouth_interior"], (0.17, 0.07, 0.07)),
        (weights["tongue"], (0.3, 0.13, 0.13)),
        (weights["teeth"], (0.76, 0.71, 0.64)),
        # No light reaches the back teeth.
        (weights["teeth"] * (x.abs() - 14) / 16, (0.2, 0.1, 0.09)),
    ]
    colour = torch.tensor([0.76, 0.58, 0.49])[:, None].expand(-1, len(x))
    for cover, paint in layers:
        colour = torch.lerp(colour, torch.tensor(paint)[:, None], cover.clamp(0, 1))
    return fill_gaps(colour.unflatten(1, (size, size)), texels.covered[0])
