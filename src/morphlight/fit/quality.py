"""Measures a finished fit, and decides whether a person would accept it."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.pixel import PixelCost
from morphlight.fit.target import Targets
from morphlight.fit.terms import Terms
from morphlight.model.morphable import Scene
from morphlight.render.colour import luma
from morphlight.settings.schema import QualitySettings

_SAMPLES, _SHRINK = 2000, 2
# Detail is what is left of a sample after taking away its surroundings, over this distance.
_DETAIL_MM = 4.0
# Detail is capped at this share of its RMS, or the rim of a pair of sunglasses would outweigh the rest of the face.
_DETAIL_CAP = 0.7
_LEAST_VISIBLE = 0.15


@dataclass(frozen=True)
class Quality:
    """One face's measures. `correlation` compares the detail of re-render and photo, which no light can fake."""

    pixel_error: float
    correlation: float
    landmark_error_mm: float
    identity_rms: float
    visible: float

    def complaint(self, limits: QualitySettings, confirmed: bool) -> str | None:
        """Return what is wrong and what to do about it, or None. Each test is written so that NaN fails it.

        A face is `confirmed` if the landmark network saw it too.
        """
        if not self.visible >= _LEAST_VISIBLE:
            return "Too little of the face is in the picture. Use a photo that shows more of it."
        if not self.correlation >= limits.min_correlation + (0 if confirmed else limits.unconfirmed_margin):
            return "The fitted head doesn't look like the photo. Check that this is a face, and not mostly hidden."
        # Where the photo clearly agrees with the head, it is the points that are off, as they often are on a profile.
        slack = 2 if self.correlation >= limits.sure_correlation else 1
        if not self.landmark_error_mm <= slack * limits.max_landmark_error_mm:
            return f"The head misses its landmarks by {self.landmark_error_mm:.1f} mm. Check them, or give your own."
        if not self.identity_rms <= limits.max_identity_rms:
            return "The fitted shape is not a plausible head. Use a clearer photo, or mask what hides the face."
        return None


class Inspector:
    """Measures fits."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        model = terms.surfaces.model
        points = terms.surfaces.skin_points(_SAMPLES)
        positions = points.interpolate(model.mean_shape, model.triangles)
        self._blur = torch.exp(-0.5 * (torch.cdist(positions, positions) / _DETAIL_MM).clamp(max=6) ** 2)
        self._area = 1 / points.interpolate(model.region("sampling")[:, None], model.triangles)[:, 0].clamp(min=0.3)

    def __call__(self, scene: Scene, targets: Targets) -> list[Quality]:
        """Measure a batch."""
        return [Quality(*face) for face in self.measures(scene, targets).tolist()]

    @torch.no_grad()
    def measures(self, scene: Scene, targets: Targets) -> Float[Tensor, "B 5"]:
        """Return the fields of each face's `Quality`."""
        # A wrong fit must not pass by masking whatever it fails to explain.
        targets = replace(targets, clear=torch.ones_like(targets.clear))
        heads = self.terms.heads(scene, targets)
        surface = self.terms.surfaces.skin(_SAMPLES, _SHRINK)
        local = surface(scene)
        seen = self.terms.seen(local, targets, heads.depth)
        shadows = heads.shadows(scene, local)
        cost = PixelCost(surface, self.terms.renderer, targets.image, seen, shrink=_SHRINK, shadows=shadows)
        drawn, photo = cost.colours(local)
        difference = drawn.clamp(0, 1) - photo
        squared = torch.where(targets.grey[:, None], luma(difference) ** 2, difference.square().mean(1))
        pixel_error = ((squared * seen * self._area).sum(1) / (seen * self._area).sum(1)).sqrt()

        first, second = self._detail(torch.stack([luma(drawn), luma(photo)]), seen)
        energy = (seen * first**2).sum(1) * (seen * second**2).sum(1)
        correlation = (seen * first * second).sum(1) / energy.sqrt().clamp(min=1e-3)
        identity_rms = scene.identity.square().mean(1).sqrt()
        measures = [pixel_error, correlation, self._landmark_error(scene, targets), identity_rms, seen.mean(1)]
        return torch.stack(measures, 1)

    def _detail(self, values: Float[Tensor, "2 B N"], seen: Float[Tensor, "B N"]) -> Float[Tensor, "2 B N"]:
        total, weight = (torch.cat([values * seen, seen[None]]) @ self._blur).split([2, 1])
        detail = values - total / weight.clamp(min=1e-9)
        power = (seen * detail**2).sum(2, keepdim=True) / seen.sum(1, keepdim=True).clamp(min=1e-6)
        return (detail / (_DETAIL_CAP * power.sqrt().clamp(min=1e-4))).tanh()

    def _landmark_error(self, scene: Scene, targets: Targets) -> Float[Tensor, " B"]:
        total, weight = torch.zeros_like(targets.zoom), torch.zeros_like(targets.zoom)
        for cost in self.terms.landmarks(targets):
            total += cost.residuals(cost.surface(scene)).square().sum((1, 2))
            weight += cost.precision.square().sum(1)
        return (total / weight.clamp(min=1e-12)).sqrt() / scene.camera.pixels_per_mm
