"""Takes a photo into UV space, and divides out the fitted light."""

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.surface import Local
from morphlight.fit.face import Face
from morphlight.fit.terms import Terms
from morphlight.geometry.mesh import vertex_normals
from morphlight.geometry.sampling import sample_pixels
from morphlight.model.morphable import MorphableModel
from morphlight.render.colour import luma, to_linear, to_srgb
from morphlight.render.renderer import unit
from morphlight.render.texels import texel_fragments

_DIMMEST_SHADING = 0.1


class Unwrapper:
    """Makes square textures of one size for one model."""

    def __init__(self, model: MorphableModel, size: int) -> None:
        self.model, self.texels = model, texel_fragments(model, size)
        self._face = self.texels.interpolate(model.region("sampling")[None, :, None], model.triangles)

    @torch.no_grad()
    def __call__(
        self, face: Face, *, normalise_light: bool = False
    ) -> tuple[Float[Tensor, "3 H W"], Float[Tensor, "1 H W"]]:
        """Return the sRGB albedo that the photo shows, and how well it shows each texel, from 0 to 1.

        `normalise_light` scales the light to be white and of strength 1 on average over the face.
        """
        camera, triangles, light = face.window_camera, self.model.triangles, face.scene.light[..., None]
        positions = camera.transform(face.vertices)
        surface = torch.cat([positions, vertex_normals(positions, triangles)], -1)
        position, normal = self.texels.interpolate(surface, triangles).chunk(2, 1)
        local = Local(
            position, unit(normal), position[:, :0], light, camera.focal[:, None, None], camera.centre[..., None]
        )
        seen = Terms.seen(local, face.target, face.renderer.rasterise(face.vertices, camera, face.target.size).depth)[
            :, None
        ]
        shadows = face.renderer.shadows(positions, face.scene.light, position, local.normal)
        # Light is linear in the albedo: what black skin sends back is the highlight.
        highlight, on_white = (
            face.renderer.light(light, torch.full_like(position, albedo), local.normal, position, shadows)
            for albedo in (0, 1)
        )
        shading = on_white - highlight
        if normalise_light:
            shading = shading / ((shading * seen * self._face).sum(2, keepdim=True) / (seen * self._face).sum())
        colour = to_linear(sample_pixels(face.target.image, local.pixels)) - highlight
        albedo = to_srgb(colour / shading.clamp(min=_DIMMEST_SHADING)).clamp(0, 1)
        weight = seen**2 * ((luma(shading) - _DIMMEST_SHADING) / 0.5).clamp(0, 1)
        return self.texels.as_image(albedo)[0], self.texels.as_image(weight)[0]
