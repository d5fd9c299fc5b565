"""Finds the main lamp by the edges of its shadows and its shading's detail.

The fitted lamp is the one that best redraws the photo. Broad shading decides that, and broad shading also comes from
the skin's own tone, the room and the camera's response. What is finer than a centimetre is less misled.
"""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from morphlight.costs.surface import Surfaces
from morphlight.fit.target import Targets
from morphlight.geometry.sampling import sample_pixels
from morphlight.model.morphable import Scene
from morphlight.render.colour import luma
from morphlight.render.harmonics import directions_within
from morphlight.render.renderer import unit
from morphlight.render.shadows import cast_shadows

LAMP_SAMPLES = 3000
_LAMPS, _WIDEST_DEGREES = 200, 108
_DETAIL_MM, _SAMPLES_PER_HUB = 8.0, 5
_AMBIENT, _BLACK = 0.5, 0.03
# Detail counts for less beyond so many times its median, and a lamp for 1/e less with this share off its correlation.
_OUTLIER, _SOFTNESS = 3.0, 0.025


class LampFinder:
    """Holds the shadows that the mean head casts on its skin samples, for a table of lamps about it."""

    def __init__(self, surfaces: Surfaces) -> None:
        model, self._skin = surfaces.model, surfaces.skin(LAMP_SAMPLES)
        # The table is made in the camera frame of a head that faces the camera.
        self._flip = model.mean_shape.new_tensor([1, -1, -1])
        position, normal = (part * self._flip for part in self._skin.geometry[..., -1].chunk(2, 1))
        lamps, mesh = directions_within(_WIDEST_DEGREES, _LAMPS).to(position), model.mean_shape[None] * self._flip
        blocked = [
            (
                cast_shadows(mesh, model.triangles, part[None], position.T[None], normal.T[None], 160)[0]
                * part[..., None]
            ).sum(1)
            for part in lamps.split(20)
        ]
        self._lamps, self._lit = lamps * self._flip, 1 - torch.cat(blocked).clamp(0, 1)
        distances = torch.cdist(position[::_SAMPLES_PER_HUB], position) / _DETAIL_MM
        self._blur = torch.exp(-0.5 * distances.clamp(max=6) ** 2)

    @torch.no_grad()
    def __call__(self, scene: Scene, target: Targets, seen: Float[Tensor, "1 N"]) -> Float[Tensor, " 3"] | None:
        """Return the direction to one face's lamp in the camera frame, or None if the photo shows no detail."""
        local, rotation = self._skin(scene), scene.camera.rotation[0]
        facing = (self._lamps @ rotation.T @ unit(local.normal)[0]).clamp(min=0)
        photo, albedo = luma(sample_pixels(target.image, local.pixels)) + _BLACK, luma(local.albedo).clamp(min=_BLACK)
        rows, hubs = torch.cat([photo, albedo, _AMBIENT + self._lit * facing]).log(), slice(0, None, _SAMPLES_PER_HUB)
        rows -= (rows * seen)[:, hubs] @ self._blur / (seen[:, hubs] @ self._blur).clamp(min=1e-6)
        usual = rows[0].abs()[seen[0] > 0].nanmedian()
        if not usual > 1e-4:
            return None
        rows *= (seen / (1 + (rows[0] / (_OUTLIER * usual)) ** 2)).sqrt()
        # Brows and lips are dark in any light, so what goes with the albedo is taken out.
        paint = functional.normalize(rows[1], dim=0)
        rows = functional.normalize(rows - (rows @ paint)[:, None] * paint, dim=1)
        correlation = rows[2:] @ rows[0]
        belief = torch.softmax(correlation / (_SOFTNESS * correlation.abs().max()), 0)
        return rotation @ functional.normalize(belief @ self._lamps, dim=0)
