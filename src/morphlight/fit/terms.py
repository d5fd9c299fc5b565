"""Builds a stage's costs, fixing what changes slowly: visibility, the contour and the edges beside it."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.base import PointCost
from morphlight.costs.contour import edges_beside, occluding_contour
from morphlight.costs.edge import EdgeCost
from morphlight.costs.focal import FocalCost
from morphlight.costs.landmark import LandmarkCost, neighbourly_errors
from morphlight.costs.pixel import PixelCost, visibility
from morphlight.costs.surface import Local, Surfaces
from morphlight.fit.lamp_finder import LAMP_SAMPLES, LampFinder
from morphlight.fit.light_start import first_light
from morphlight.fit.occlusion import unhidden
from morphlight.fit.target import Targets
from morphlight.geometry.sampling import sample_pixels
from morphlight.model.morphable import Scene
from morphlight.render.colour import luma
from morphlight.render.renderer import Renderer, unit
from morphlight.settings.schema import CostSettings, Stage

_REFERENCE_SAMPLES = 2000
_REFERENCE_LUMA = 0.55
_NOSE_TIP = 30
# A piece of the contour is hidden if the skin this far inside it is.
_INSIDE_MM = 6.0
_OCCLUSION_SAMPLES, _OCCLUSION_SHRINK = 1000, 3
# Below this resolution of the original, in pixels a millimetre, samples start to repeat each other.
_FULL_RESOLUTION = 0.4


@dataclass(frozen=True)
class Heads:
    """A batch's meshes and their depth maps, made when first needed. A change of light or albedo leaves them valid."""

    renderer: Renderer
    scene: Scene
    size: tuple[int, int]

    @cached_property
    def vertices(self) -> Float[Tensor, "B V 3"]:
        """In the head frame."""
        return self.renderer.model.vertices(self.scene.identity, self.scene.expression)

    @cached_property
    def depth(self) -> Float[Tensor, "B S S"]:
        """Infinite where nothing is drawn."""
        return self.renderer.rasterise(self.vertices, self.scene.camera, self.size, cull=True).depth

    def shadows(self, scene: Scene, local: Local) -> Float[Tensor, "B lamps 3 N"] | None:
        """Return what the heads cast on points of theirs under this scene's light."""
        mesh = scene.camera.transform(self.vertices)
        return self.renderer.shadows(mesh, scene.light, local.position, unit(local.normal))


@dataclass(frozen=True)
class Terms:
    """Makes the costs of one model and renderer."""

    surfaces: Surfaces
    renderer: Renderer
    settings: CostSettings

    @cached_property
    def _whitening(self) -> Float[Tensor, "D D"]:
        settings = self.settings.landmark
        shared = [(settings.feature_error, settings.feature_reach_mm), (settings.broad_error, settings.broad_reach_mm)]
        return neighbourly_errors(self.surfaces.detector_points, settings.own_error, shared)

    @cached_property
    def _plain_skin(self) -> Float[Tensor, " N"]:
        # Lipstick, teeth and turned eyes are unlike the model's, yet hide nothing.
        model = self.surfaces.model
        features = model.any_region("eyes", "lips", "teeth", "tongue", "mouth_interior")
        at_samples = self.surfaces.skin_points(_OCCLUSION_SAMPLES).interpolate(features[:, None], model.triangles)
        return (1 - 4 * at_samples[:, 0]).clamp(min=0)

    def heads(self, scene: Scene, targets: Targets) -> Heads:
        """Return what the methods below share, so that one z-buffer serves them all."""
        return Heads(self.renderer, scene, targets.size)

    def for_stage(self, stage: Stage, scene: Scene, targets: Targets, heads: Heads) -> list[PointCost]:
        """Return the costs that a stage names and the settings don't switch off."""
        wanted = [name for name in stage.costs if getattr(self.settings, name).weight > 0]
        costs: list[PointCost] = [*self.landmarks(targets)] if "landmark" in wanted else []
        if "pose" in stage.free and targets.may_have("focal"):
            costs.append(FocalCost(self.surfaces.landmarks, targets.focal, targets.focal_sigma))
        if "edge" in wanted:
            costs.append(self.edges(scene, targets, heads, stage.leniency))
        if "pixel" in wanted and stage.samples:
            costs.append(self.pixels(stage, scene, targets, heads))
        return costs

    def landmarks(self, targets: Targets) -> list[LandmarkCost]:
        """Return a cost for the network's points and one for given landmarks, where the batch has any."""
        settings, costs = self.settings.landmark, []
        if targets.may_have("detector_points"):
            surface = self.surfaces.detector_points
            # Where the face is hidden the network guesses, or follows the cover.
            hidden = 1 - targets.clear_at(targets.detector_points.nan_to_num().mT)
            sigma = targets.detector_sigma * (1 + self.settings.occlusion.landmark_doubt * hidden)
            costs.append(LandmarkCost(surface, targets.detector_points, sigma, self._whitening))
        if targets.may_have("landmarks"):
            costs.append(LandmarkCost(self.surfaces.landmarks, targets.landmarks, targets.landmark_sigma))
        for cost in costs:
            cost.weights = settings.weight
        return costs

    def edges(self, scene: Scene, targets: Targets, heads: Heads, leniency: float = 1.0) -> EdgeCost:
        """Return the edge cost of the contour as it is now."""
        settings, scale = self.settings.edge, scene.camera.pixels_per_mm
        reach_mm, sigma_mm = settings.reach_mm * leniency, settings.sigma_mm * leniency
        contour = occluding_contour(self.surfaces, heads.vertices, scene.camera, heads.depth, settings.points)
        # A point whose search would touch masked pixels must not sway its neighbours either.
        steps = torch.linspace(-1, 1, 5, dtype=scale.dtype, device=scale.device) * (reach_mm + 2)
        line = contour.pixels[..., None] + (contour.outward * scale[:, None, None])[..., None] * steps
        clear = _usable(targets, line.flatten(2)).unflatten(1, (-1, len(steps))).amin(2)
        inside = targets.clear_at(contour.pixels - contour.outward * (_INSIDE_MM * scale[:, None, None]))
        contour = replace(contour, weights=contour.weights * (clear > 0.99) * inside)
        edgels = edges_beside(contour, targets.image, scale, reach_mm)
        weights = settings.weight * contour.weights * edgels.confidence * _usable(targets, edgels.pixels)
        return EdgeCost(self.surfaces.between(contour.ends, contour.shares), edgels, weights, sigma_mm * scale)

    def first_light(self, stage: Stage, scene: Scene, targets: Targets, heads: Heads) -> Float[Tensor, "B L"]:
        """Search a table of lamps for the one that best explains each photo."""
        nose_tip = self.surfaces.landmarks(scene).pixels[..., _NOSE_TIP]
        surface = self.surfaces.skin(stage.samples, stage.shrink)
        seen = self.seen(surface(scene), targets, heads.depth)
        return first_light(PixelCost(surface, self.renderer, targets.image, seen, shrink=stage.shrink), scene, nose_tip)

    @cached_property
    def _lamp_finder(self) -> LampFinder:
        return LampFinder(self.surfaces)

    def lamp_direction(self, scene: Scene, target: Targets) -> Float[Tensor, " 3"] | None:
        """Find one face's main lamp by its shadows."""
        seen = self.seen(self.surfaces.skin(LAMP_SAMPLES)(scene), target, self.heads(scene, target).depth)
        return self._lamp_finder(scene, target, seen)

    def with_occlusion(self, scene: Scene, targets: Targets, heads: Heads) -> Targets:
        """Find anew what hides each face."""
        surface = self.surfaces.skin(_OCCLUSION_SAMPLES, _OCCLUSION_SHRINK)
        local = surface(scene)
        seen = visibility(local, heads.depth) * _usable(targets, local.pixels) * self._plain_skin
        shadows = heads.shadows(scene, local)
        cost = PixelCost(surface, self.renderer, targets.image, seen, shrink=_OCCLUSION_SHRINK, shadows=shadows)
        return replace(
            targets, clear=unhidden(*cost.colours(local), local.pixels, seen, targets, self.settings.occlusion)
        )

    @staticmethod
    def seen(local: Local, targets: Targets, depth: Float[Tensor, "B S S"]) -> Float[Tensor, "B N"]:
        """Return how well the photo shows each point."""
        return visibility(local, depth) * _usable(targets, local.pixels) * targets.clear_at(local.pixels)

    def pixels(self, stage: Stage, scene: Scene, targets: Targets, heads: Heads) -> PixelCost:
        """Return the pixel cost of the samples that are visible now."""
        settings, surface, image = self.settings.pixel, self.surfaces.skin(stage.samples, stage.shrink), targets.image
        local = surface(scene)
        seen = self.seen(local, targets, heads.depth)
        # Differences count relative to the face's brightness, so that dark skin and dim photos are fitted as well.
        brightness = (luma(sample_pixels(image, local.pixels)) * seen).sum(1) / seen.sum(1).clamp(min=1e-6)
        resolution = (targets.pixels_per_mm / targets.zoom / _FULL_RESOLUTION).clamp(max=1)
        weight = settings.weight * _REFERENCE_SAMPLES / stage.samples / settings.sigma**2
        return PixelCost(
            surface,
            self.renderer,
            image,
            seen * weight * resolution[:, None],
            robust_scale=settings.robust_scale * stage.leniency,
            chroma_weight=settings.chroma_weight,
            shrink=stage.shrink,
            grey=targets.grey,
            gain=(_REFERENCE_LUMA / brightness.clamp(min=0.1)) ** 0.75,
            shadows=heads.shadows(scene, local),
        )


def _usable(targets: Targets, pixels: Float[Tensor, "B 2 N"]) -> Float[Tensor, "B N"]:
    inside = ((pixels >= 0) & (pixels <= targets.size[0] - 1)).all(1)
    return sample_pixels(targets.usable.to(pixels.dtype), pixels)[:, 0] * inside
