"""A registered scan's colour, in the model's atlas."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from morphlight.geometry.mesh import SurfacePoints
from morphlight.model.morphable import MorphableModel
from morphlight.render.texels import texel_fragments
from morphlight.train.registration.nearest import Nearest
from morphlight.train.registration.register import Registration
from morphlight.train.template import fill_gaps

_LEAST_SEEN = 0.5
# The model's albedo is fitted as if to so many independent texels, each this far off.
_TEXELS, _SIGMA = 500, 0.05


def with_texture_size(model: MorphableModel, size: int) -> MorphableModel:
    """Return the model with its albedo resampled."""
    textures = torch.cat([model.mean_albedo[None], model.albedo_basis])
    textures = functional.interpolate(textures, (size, size), mode="bilinear", antialias=True)
    return model.replace(mean_albedo=textures[0], albedo_basis=textures[1:])


def scan_texture(model: MorphableModel, registration: Registration) -> Float[Tensor, "3 H W"] | None:
    """Return the scan's colour over the face, and the model's likeliest elsewhere. None if the scan has no colour."""
    scan, size = registration.scan, model.mean_albedo.shape[-1]
    if not scan.paints:
        return None
    texels = texel_fragments(model, size)
    points = SurfacePoints(texels.triangle[0], texels.weights[0])
    # Beyond the face are hair and clothes.
    face = model.region("face") * (1 - model.any_region("teeth", "tongue", "mouth_interior"))
    trust = points.interpolate((face * registration.matched)[:, None], model.triangles)[:, 0]
    seen, colours = trust > 0, torch.zeros(len(trust), 3)
    places = points[seen].interpolate(registration.vertices, model.triangles)
    colours[seen] = scan.colours(Nearest(scan.vertices, scan.triangles, spacing=1.5)(places))
    before, trust = trust.sum(), trust * colours.isfinite().all(1)
    if trust.sum() < _LEAST_SEEN * before:
        return None
    colours, trust = colours.nan_to_num().T.unflatten(1, (size, size)), trust.view(size, size)

    weighted = (model.albedo_basis * trust * (_TEXELS / _SIGMA**2 / trust.sum())).flatten(1)
    normal = weighted @ model.albedo_basis.flatten(1).T + torch.eye(len(weighted))
    likeliest = model.texture(torch.linalg.solve(normal, weighted @ (colours - model.mean_albedo).flatten())[None])[0]
    return fill_gaps(torch.lerp(likeliest, colours, trust), texels.covered[0])
