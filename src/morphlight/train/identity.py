"""A statistical shape model from MakeHuman's modelling targets, each given a spread."""

from collections import defaultdict

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree
from torch import Tensor

from morphlight.geometry.mesh import triangle_areas
from morphlight.geometry.procrustes import align
from morphlight.model.morphable import MorphableModel
from morphlight.model.pca import principal_modes
from morphlight.settings.schema import ShapePriorSettings
from morphlight.train.head import Head, build_head
from morphlight.train.makehuman import read_target, shape_targets

_FOLDERS = ("asym", "cheek", "chin", "ears", "eyebrows", "eyes", "forehead", "head", "mouth", "neck", "nose")
_OPPOSITES = {
    "decr": "incr",
    "down": "up",
    "in": "out",
    "backward": "forward",
    "concave": "convex",
    "compress": "uncompress",
    "l": "r",
}
# MakeHuman's young is 25 years old, and its old is 90.
_AGE_SHARES = {"young": 0.75, "old": 0.25}
_SKULL_BLEND_MM = 70.0


def mirror_of(vertices: Float[np.ndarray, "V 3"]) -> Int[Tensor, " V"]:
    """Pair each vertex of a symmetric mesh with its twin."""
    return torch.from_numpy(KDTree(vertices).query(vertices * [-1, 1, 1])[1])


def mirrored(shapes: Float[Tensor, "*batch V 3"], mirror: Int[Tensor, " V"]) -> Float[Tensor, "*batch V 3"]:
    """Reflect shapes or modes in the head's middle plane."""
    return shapes[..., mirror, :] * shapes.new_tensor([-1, 1, 1])


def adult_population(
    head: Head, face: Bool[Tensor, " V"], prior: ShapePriorSettings
) -> tuple[Float[Tensor, "V 3"], Float[Tensor, "N V 3"]]:
    """Return the mean adult head, and factors whose sum with unit normal weights varies it."""
    base, macro = torch.from_numpy(head.vertices), shape_targets("macrodetails")

    def offsets(name: str) -> Float[Tensor, "V 3"]:
        return torch.from_numpy(head.source @ read_target(macro[name]))

    kinds = [(sex, age) for sex in ("female", "male") for age in _AGE_SHARES]
    people = [(ancestry, *kind) for ancestry in ("african", "asian", "caucasian") for kind in kinds]
    heads = torch.stack([base + offsets("-".join(person)) for person in people])
    placement = align(heads[:, face], base[face])
    heads = placement(heads) / placement.scale.mean()
    shares = torch.tensor([_AGE_SHARES[age] / 6 for *_, age in people], dtype=base.dtype)[:, None, None]
    mean = (shares * heads).sum(0)
    stoutness = [
        offsets(f"universal-{sex}-{age}-averagemuscle-maxweight")
        - offsets(f"universal-{sex}-{age}-averagemuscle-minweight")
        for sex, age in kinds
    ]
    factors = [
        prior.population * shares.sqrt() * (heads - mean),
        prior.weight * torch.stack(stoutness).mean(0, keepdim=True) / 2,
        _slider_factors(head, prior),
    ]
    return mean - mean[face].mean(0) + base[face].mean(0), torch.cat(factors)


def _slider_factors(head: Head, prior: ShapePriorSettings) -> Float[Tensor, "N V 3"]:
    """One factor a slider: left and right move together, and opposed targets give their half-difference."""
    sliders: dict[tuple[str, str], dict[str, np.ndarray]] = defaultdict(lambda: defaultdict(float))  # type: ignore[arg-type]
    for folder in _FOLDERS:
        for name, path in shape_targets(folder).items():
            # These move the trunk, or the head as a whole.
            if name.startswith(("asymm-", "head-trans", "neck-trans", "measure-neck-height")):
                continue
            slider, _, end = name.removeprefix("l-").removeprefix("r-").rpartition("-")
            opposed = end in _OPPOSITES or end in _OPPOSITES.values()
            sliders[folder, slider if opposed else f"{slider}-{end}"][end] += head.source @ read_target(path)
    factors = []
    for (folder, slider), ends in sliders.items():
        broad = folder == "head" or "scale" in slider or "trans" in slider
        sigma = prior.asymmetry if folder == "asym" else prior.broad if broad else prior.local
        pairs = [(ends[high] - ends[low]) / 2 for low, high in _OPPOSITES.items() if low in ends and high in ends]
        factors += [sigma * offsets for offsets in pairs or ends.values()]
    return torch.from_numpy(np.stack(factors))


def similarity_motions(mean: Float[Tensor, "V 3"]) -> Float[Tensor, "7 V 3"]:
    """Return the three shifts, the three small turns and the growth of a shape."""
    axes = torch.eye(3, dtype=mean.dtype)[:, None].expand(-1, len(mean), -1)
    return torch.cat([axes, torch.linalg.cross(axes, mean[None]), mean[None]])


def without_similarity(
    factors: Float[Tensor, "N V 3"], mean: Float[Tensor, "V 3"], weights: Float[Tensor, " V"]
) -> Float[Tensor, "N V 3"]:
    """Take out what only shifts, turns or scales the face: the camera accounts for that."""
    motions = similarity_motions(mean)
    weighted = (motions * weights[:, None]).flatten(1)
    amounts = torch.linalg.solve(weighted @ motions.flatten(1).T, weighted @ factors.flatten(1).T)
    return factors - torch.einsum("mn,mvc->nvc", amounts, motions)


def holding_still(factors: Float[Tensor, "N V 3"], measures: Float[Tensor, "N M"], sigma: float) -> Tensor:
    """Condition the distribution on linear measures, given for each factor, changing by about `sigma` at most."""
    directions, spreads, _ = torch.linalg.svd(measures, full_matrices=False)
    removed = 1 - sigma / (spreads**2 + sigma**2).sqrt()
    return factors - torch.einsum("nk,kvc->nvc", directions * removed @ directions.T, factors)


def vertex_areas(vertices: Float[Tensor, "V 3"], triangles: Int[Tensor, "F 3"]) -> Float[Tensor, " V"]:
    """Return the area of the triangles about each vertex."""
    areas = triangle_areas(vertices, triangles).repeat_interleave(3)
    return areas.new_zeros(len(vertices)).index_add(0, triangles.flatten(), areas)


def importance_of(
    vertices: Float[Tensor, "V 3"], triangles: Int[Tensor, "F 3"], regions: dict[str, Float[Tensor, " V"]]
) -> Float[Tensor, " V"]:
    """Return how much each vertex counts when modes are ranked."""
    return vertex_areas(vertices, triangles) * (regions["sampling"] + 0.3 * regions["face"] + 0.01) * regions["skin"]


def identity_modes(
    factors: Float[Tensor, "N V 3"], mirror: Int[Tensor, " V"], importance: Float[Tensor, " V"], count: int
) -> tuple[Float[Tensor, "K V 3"], Bool[Tensor, " K"], Float[Tensor, " K"]]:
    """Return the leading modes, whether each is symmetric, and their variances in mm² over the important part."""
    shares = (importance / importance.sum())[:, None]
    halves = [principal_modes((factors + sign * mirrored(factors, mirror)) / 2, count, shares) for sign in (1, -1)]
    modes, variances = (torch.cat(parts) for parts in zip(*halves, strict=True))
    order = variances.argsort(descending=True)[:count]
    return modes[order], order < len(halves[0][0]), variances[order]


def like_population(
    template: MorphableModel, heads: Float[Tensor, "N V 3"], kept_prior: float
) -> tuple[dict[str, Tensor], Float[Tensor, " K"]]:
    """Return the shape tensors of a model with the mean and covariance of fitted heads, and its modes' variances.

    Some of the template's covariance is added, for what the photos don't show and for people unlike these.
    """
    mirror = mirror_of(build_head().vertices)
    mean = (heads.mean(0) + mirrored(heads.mean(0), mirror)) / 2
    factors = torch.cat([(heads - mean) / len(heads) ** 0.5, template.identity_basis * kept_prior**0.5])
    regions = dict(zip(template.info.region_names, template.region_weights, strict=True))
    importance = importance_of(mean, template.triangles, regions)
    basis, symmetric, variances = identity_modes(factors, mirror, importance, len(template.identity_basis))
    return {"mean_shape": mean, "identity_basis": basis, "identity_symmetric": symmetric}, variances


def with_skull_of(template: MorphableModel, model: MorphableModel) -> MorphableModel:
    """Return the mean head to the template's away from the face. Hair hides the skull, so the fits only drift there."""
    seen = (model.region("sampling") > 0.2) | (model.region("contour") > 0) | (model.any_region("skin", "neck") == 0)
    distance = torch.cdist(model.mean_shape, model.mean_shape[seen]).amin(1, keepdim=True)
    share = (distance / _SKULL_BLEND_MM).clamp(max=1)
    return model.replace(mean_shape=torch.lerp(model.mean_shape, template.mean_shape, share**2 * (3 - 2 * share)))
