"""From a photo and what is known about it to the start of each face's fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from jaxtyping import Bool, Float
from PIL import Image
from torch import Tensor

from morphlight.fit.closeup import Closeup
from morphlight.fit.edge_pose import refine_on_edges
from morphlight.fit.lens import Lens, lens_of
from morphlight.fit.pose_table import PoseTable
from morphlight.fit.prepare import prepared
from morphlight.fit.search import PoseSearch
from morphlight.fit.stages import Batch, StageRunner
from morphlight.fit.start import Sighting, first_camera, poses_of, sighting_from_landmarks
from morphlight.fit.swaps import unswapped
from morphlight.fit.target import Targets, cut_target
from morphlight.io.points import PointsError
from morphlight.model.morphable import Scene

# A mistake is suspected if undoing it lowers the points' cost by this much, and believed if the photo agrees.
_SUSPICIOUS_GAIN = 3.0


@dataclass(frozen=True)
class Start:
    """One face, found and cut out, ready to be fitted in any batch.

    The stages see `prepared`, which is `target` unless the settings paint or stretch it. A start is `placed` if the
    photo has already settled its pose, and `lit` if its light was given.
    """

    target: Targets
    prepared: Targets
    closeup: Closeup | None
    parameters: Float[Tensor, "1 P"]
    frozen: Bool[Tensor, "1 P"]
    image_size: tuple[int, int]
    placed: bool
    lit: bool


@dataclass(frozen=True)
class Starter:
    """Makes the starts in one photo. It works on the CPU, a face at a time, so no device or batch can sway a choice."""

    search: PoseSearch
    picture: Image.Image
    mask: Image.Image | None
    init: Scene | None
    frozen: Bool[Tensor, "1 P"]
    # Whether the picture is monochrome, where that is known already.
    grey: bool | None = None

    @property
    def runner(self) -> StageRunner:
        """The CPU's runner."""
        return self.search.runner

    def from_landmarks(self, landmarks: Float[Tensor, "68 2"]) -> Start:
        """Start from points that were given, or raise `PointsError` if they are mixed up."""
        settings = self.runner.settings
        few = landmarks.isfinite().all(1).sum() <= settings.start.few_points
        sigma_mm = torch.full((68,), settings.start.point_sigma_mm if few else settings.costs.landmark.given_sigma_mm)
        model = self.runner.terms.surfaces.model
        given = sighting_from_landmarks(model, landmarks, sigma_mm)
        limit = self._poses(given).costs[0] - _SUSPICIOUS_GAIN
        others = {message: sighting_from_landmarks(model, points, sigma_mm) for message, points in unswapped(landmarks)}
        suspects = {message: other for message, other in others.items() if self._poses(other).costs[0] < limit}
        if not suspects:
            return self.from_sighting(given)
        scene, cost = self._searched(given)
        least, message = min((self._searched(other)[1], message) for message, other in suspects.items())
        if least < cost:
            raise PointsError(message)
        return self.from_sighting(given, scene)

    def from_sighting(self, sighting: Sighting, searched: Scene | None = None) -> Start:
        """Start from what was seen, searching for the pose if that is only a few points."""
        settings, layout = self.runner.settings, self.runner.layout
        scene = self._first_scene(sighting)
        few = 0 < sighting.landmarks.isfinite().all(1).sum() <= settings.start.few_points
        placed = bool(few and not self._pose_is_given)
        if placed:
            scene = searched or self._searched(sighting)[0]
            if self.init is not None:
                scene = replace(self.init, camera=scene.camera)
            sighting = sighting.at_scale(scene.camera.pixels_per_mm)
        target, scene = self._cut(sighting, scene, settings.preset.crop_size)
        ready = prepared(target, self.runner.terms, scene, settings.start)
        if placed and settings.start.edge_steps and not self.frozen[0, layout.log_distance]:
            scene = refine_on_edges(self.runner.terms, scene, ready, settings.start)
        closeup, lit = Closeup.cut(self.picture, target), self.init is not None
        return Start(target, ready, closeup, layout.pack(scene), self.frozen, self.picture.size, placed, lit)

    @cached_property
    def _lens(self) -> Lens:
        return lens_of(self.picture, self.runner.settings.camera)

    @cached_property
    def _pose_is_given(self) -> bool:
        return self.init is not None and bool(self.frozen[0, self.runner.layout.log_distance])

    def _poses(self, sighting: Sighting) -> PoseTable:
        sigma_mm = sighting.landmark_sigma / sighting.view.pixels_per_mm
        return poses_of(self.runner.terms.surfaces.model, sighting.landmarks, sigma_mm)

    def _first_scene(self, sighting: Sighting) -> Scene:
        if self.init is not None and self._pose_is_given:
            return self.init
        camera = first_camera(
            sighting.view, self.picture.size, self.runner.settings.costs.prior.distance_mm, self._lens
        )
        if self.init is not None:
            return replace(self.init, camera=camera)
        sizes, light = self.runner.layout.sizes, self.runner.terms.renderer.light.neutral[None]
        zeros = [torch.zeros(1, sizes[block]) for block in ("identity", "expression", "albedo")]
        return Scene(zeros[0], zeros[1], zeros[2], camera, light)

    def _cut(self, sighting: Sighting, scene: Scene, size: int) -> tuple[Targets, Scene]:
        """Return the window about a head, and the scene with that window's camera."""
        target = cut_target(self.picture, sighting, scene.camera, size, self.mask, self._lens, self.grey)
        return target, replace(scene, camera=scene.camera.resampled(target.corner, target.zoom))

    def _searched(self, sighting: Sighting) -> tuple[Scene, float]:
        """Return the best of the table's poses once fitted to the photo, and its cost."""
        settings, layout = self.search.settings, self.runner.layout
        views = self._poses(sighting).distinct(settings.poses, settings.pose_spacing, settings.pose_margin)
        guesses = [replace(sighting.at_scale(view.pixels_per_mm), view=view) for view in views]
        cuts = [self._cut(guess, self._first_scene(guess), settings.crop_size) for guess in guesses]
        best, cost = self.search(
            Batch(
                Targets.join([target for target, _ in cuts]),
                torch.cat([layout.pack(scene) for _, scene in cuts]),
                self.frozen.expand(len(cuts), -1),
                torch.zeros(len(cuts), dtype=torch.long),
            )
        )
        scene = layout.scene(best.parameters, best.targets.centre)
        return replace(scene, camera=best.targets.picture_camera(scene.camera)), cost
