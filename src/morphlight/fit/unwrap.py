"""Takes a photo into UV space, and divides out the fitted light."""

from typing import TYPE_CHECKING

import scipy
import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.surface import Local
from morphlight.fit.terms import Terms
from morphlight.geometry.mesh import vertex_normals
from morphlight.geometry.sampling import sample_pixels
from morphlight.model.morphable import MorphableModel
from morphlight.render.colour import luma, to_linear, to_srgb
from morphlight.render.renderer import Fragments, unit
from morphlight.render.texels import texel_fragments
from morphlight.views.atlas import texel_mm
from morphlight.views.skin import Observation

if TYPE_CHECKING:
    from morphlight.fit.face import Face

_DIMMEST_SHADING = 0.1


@torch.no_grad()
def observe(face: "Face", points: Fragments, spacing_mm: float) -> Observation:
    """Read the photo and the fitted light at points of the surface that are about `spacing_mm` apart."""
    camera, triangles, light = face.window_camera, face.renderer.model.triangles, face.scene.light[..., None]
    positions = camera.transform(face.vertices)
    surface = torch.cat([positions, vertex_normals(positions, triangles)], -1)
    position, normal = points.interpolate(surface, triangles).chunk(2, 1)
    local = Local(position, unit(normal), position[:, :0], light, camera.focal[:, None, None], camera.centre[..., None])
    pixels, target = local.pixels, face.target
    depth = face.renderer.rasterise(face.vertices, camera, target.size).depth
    shadows = face.renderer.shadows(positions, face.scene.light, position, local.normal)
    # Light is linear in the albedo: what black skin sends back is the highlight.
    highlight, on_white = (
        face.renderer.light(light, torch.full_like(position, albedo), local.normal, position, shadows)
        for albedo in (0, 1)
    )
    if face.closeup is None:
        colour = sample_pixels(target.image, pixels)
    else:
        in_photo = (pixels + 0.5) / target.zoom + target.corner[..., None] - 0.5
        colour = face.closeup.sample(in_photo, spacing_mm * float(face.scene.camera.pixels_per_mm))
    inset = torch.from_numpy(scipy.ndimage.distance_transform_edt(depth[0].isfinite().numpy())).float()
    inset_mm = sample_pixels(inset[None, None], pixels) / camera.pixels_per_mm
    parts = to_linear(colour), highlight, on_white - highlight, Terms.seen(local, target, depth)[:, None], inset_mm
    return Observation(bool(target.grey[0]), *(points.as_image(part)[0] for part in parts))


class Unwrapper:
    """Makes square textures of one size for one model, with nothing filled in."""

    def __init__(self, model: MorphableModel, size: int) -> None:
        self.model, self.texels = model, texel_fragments(model, size)
        self._face = self.texels.as_image(
            self.texels.interpolate(model.region("sampling")[None, :, None], model.triangles)
        )[0]
        self._spacing_mm = texel_mm(model, size)

    def __call__(
        self, face: "Face", *, normalise_light: bool = False
    ) -> tuple[Float[Tensor, "3 H W"], Float[Tensor, "1 H W"]]:
        """Return the sRGB albedo that the photo shows, and how well it shows each texel, from 0 to 1.

        `normalise_light` scales the light to be white and of strength 1 on average over the face.
        """
        photo = observe(face, self.texels, self._spacing_mm)
        shading, counted = photo.shading, photo.seen * self._face
        if normalise_light:
            shading = shading / ((shading * counted).sum((1, 2), keepdim=True) / counted.sum())
        albedo = (photo.colour - photo.highlight) / shading.clamp(min=_DIMMEST_SHADING)
        weight = photo.seen**2 * ((luma(shading[None]) - _DIMMEST_SHADING) / 0.5).clamp(0, 1)
        return to_srgb(albedo.flatten(1)).clamp(0, 1).view_as(albedo), weight
