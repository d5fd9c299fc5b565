"""Fits one person along one trail. Frames go in batches, which takes a third of the time of going one by one."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from morphlight.costs.temporal import Paths, TemporalCost
from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.fit.likeness import view_direction
from morphlight.fit.stages import Batch
from morphlight.fit.start import sighting_from_detection
from morphlight.fit.starter import Start
from morphlight.geometry.precision import full_precision
from morphlight.locate import Detection
from morphlight.locate.landmarks import MIN_PRESENCE, SURE_PRESENCE
from morphlight.model.morphable import Scene
from morphlight.track.following import Seen, middle_of
from morphlight.track.steadying import steadied

# The temporal cost sees at least this many frames to each side.
_BATCH = 8
# Beyond this angle the landmark network is believed only when it is sure.
_SIDE_ON_DEGREES = 50
_ROUNDS_WITHOUT_MESH = 3


@dataclass(frozen=True)
class _Draft:
    """A frame's fit before the temporal cost. `scene` has the camera of the whole frame."""

    time: float
    start: Start
    steps: int
    scene: Scene
    landmarks: Float[Tensor, "1 2 68"]
    normal: Float[Tensor, "1 P P"]


class Trail:
    """Gives a trail's fit in each frame in turn. All have the identity and albedo of `warm`, and one focal length."""

    def __init__(self, fitter: Fitter, number: int, warm: Scene, focal: float) -> None:
        self._fitter, self._number, self._focal = fitter, number, focal
        self._settings, self._layout = fitter.settings.video, fitter.runner.layout
        self._stages = {name: stage for name, stage in self._settings.stages.items() if stage.steps and stage.free}
        self._free = self._layout.free_sizes([*self._stages.values()][-1])
        self._warm = warm
        self._warm_found: Detection | None = None
        self._past: deque[_Draft] = deque(maxlen=_BATCH)
        self._drafts: list[_Draft] = []
        self._ready: deque[Face] = deque()

    @torch.inference_mode(False)
    @full_precision()
    def next_face(self, ahead: Sequence[Seen]) -> Face:
        """Return the fit in the first of these frames."""
        if not self._ready:
            frames = list(takewhile(lambda seen: self._number in seen.faces, ahead))
            faces = self._finished(frames)
            poor = next((index for index, face in enumerate(faces) if face.status != "ok"), None)
            if poor is not None and (afresh := self._afresh(frames[poor])).status == "ok":
                # The warm start has led astray, so the rest of the batch starts from the new fit.
                self._warm, self._warm_found = afresh.scene, frames[poor].faces[self._number]
                del self._drafts[poor:]
                faces = self._finished(frames)
            self._ready += faces
            self._past += self._drafts[: len(faces)]
            del self._drafts[: len(faces)]
        return self._ready.popleft()

    def _finished(self, frames: Sequence[Seen]) -> list[Face]:
        while len(self._drafts) < min(len(frames), 2 * _BATCH):
            self._draft(frames[len(self._drafts) :][:_BATCH])
        drafts = self._drafts[:_BATCH]
        starts = [draft.start for draft in drafts]
        batch = self._fitter.batch(starts)
        batch = replace(batch, steps=batch.steps.new_tensor([draft.steps for draft in drafts]))
        if self._settings.temporal.weight:
            batch = steadied(
                self._fitter.runner,
                batch,
                self._free,
                torch.cat([draft.normal for draft in drafts]),
                self._temporal(batch),
            )
        batch = self._with_focal(batch)
        return self._fitter.faces(starts, batch)

    def _draft(self, frames: Sequence[Seen]) -> None:
        side_on = view_direction(self._warm.camera)[2] < math.cos(math.radians(_SIDE_ON_DEGREES))
        least = SURE_PRESENCE if side_on or frames[0].faces[self._number].presence >= SURE_PRESENCE else MIN_PRESENCE
        if meshed := list(takewhile(lambda seen: seen.faces[self._number].presence >= least, frames)):
            frames, starts = meshed, [self._warm_start(meshed[0], None)]
            starts += [self._warm_start(seen, bool(starts[0].target.grey)) for seen in meshed[1:]]
            batch, normal = self._run(self._fitter.batch(starts))
        else:
            # With no mesh to trust, the pose comes from the frame before, and the pixels have further to move it.
            frames, starts = frames[:1], [self._warm_start(frames[0], None, use_mesh=False)]
            batch = self._fitter.batch(starts)
            for _ in range(_ROUNDS_WITHOUT_MESH):
                batch, normal = self._run(batch)
        scenes = self._layout.scene(batch.parameters, batch.targets.centre)
        scenes = replace(scenes, camera=batch.targets.picture_camera(scenes.camera))
        landmarks = self._fitter.runner.terms.surfaces.landmarks(scenes).pixels
        for row, (seen, start) in enumerate(zip(frames, starts, strict=True)):
            parameters, steps = batch.parameters[row, None].cpu(), int(batch.steps[row])
            scene = self._layout.scene(parameters, start.target.centre)
            scene = replace(scene, camera=start.target.picture_camera(scene.camera))
            fitted = replace(start, parameters=parameters)
            self._drafts.append(_Draft(seen.frame.time, fitted, steps, scene, landmarks[row, None], normal[row, None]))
        self._warm, self._warm_found = self._drafts[-1].scene, frames[-1].faces[self._number]

    def _warm_start(self, seen: Seen, grey: bool | None, use_mesh: bool = True) -> Start:
        """Start from the latest light and expression, and from the pose that the network sees."""
        found, warm = seen.faces[self._number], self._warm
        found = found if use_mesh else replace(found, landmarks=None)
        sighting = sighting_from_detection(self._fitter.model, found)
        if found.points is None and self._warm_found is not None:
            # The detector's six points are too rough to turn the head by. A frozen pose is taken with no search.
            shift = torch.from_numpy(middle_of(found) - middle_of(self._warm_found)).float() / warm.camera.pixels_per_mm
            camera = replace(warm.camera, translation=warm.camera.translation + functional.pad(shift, (0, 1)))
            starter = self._fitter.starter(seen.frame.picture, init=replace(warm, camera=camera), freeze="pose")
        else:
            starter = self._fitter.starter(seen.frame.picture, init=warm)
        start = replace(starter, grey=grey).from_sighting(sighting)
        frozen = torch.zeros_like(start.frozen)
        frozen[:, self._layout.log_distance] = frozen[:, self._layout.slices["identity"].start :] = True
        # `_with_focal` keeps the lens. A cost on it as well would, at a frozen distance, hold the face's size.
        target = replace(start.target, focal=torch.full((1,), torch.nan))
        return replace(start, prepared=target, frozen=frozen, placed=found.points is None)

    def _afresh(self, seen: Seen) -> Face:
        """Fit all but the identity and albedo as in a photo."""
        starter = self._fitter.starter(seen.frame.picture, freeze=("identity", "albedo"))
        start = starter.from_sighting(sighting_from_detection(self._fitter.model, seen.faces[self._number]))
        scene = self._layout.scene(start.parameters, start.target.centre)
        scene = replace(scene, identity=self._warm.identity, albedo=self._warm.albedo)
        return self._fitter.solve([replace(start, parameters=self._layout.pack(scene))])[0]

    def _temporal(self, batch: Batch) -> TemporalCost:
        around, settings, targets = [*self._past, *self._drafts], self._settings.temporal, batch.targets
        pixels = torch.cat([draft.landmarks for draft in around])
        times = pixels.new_tensor([draft.time - around[0].time for draft in around])
        scale = torch.cat([draft.scene.camera.pixels_per_mm for draft in around]).to(pixels)
        rows = slice(len(self._past), len(self._past) + len(targets))
        anchors, agreeing = (part[rows] for part in Paths(pixels, times, scale).steadied(settings))
        in_window = (anchors + 0.5 - targets.corner[..., None]) * targets.zoom[:, None, None] - 0.5
        surface, sigma = self._fitter.runner.terms.surfaces.landmarks, settings.sigma_mm * scale[rows] * targets.zoom
        return TemporalCost(surface, in_window, settings.weight * agreeing, sigma)

    def _run(self, batch: Batch) -> tuple[Batch, Float[Tensor, "B P P"]]:
        """Go through the stages. Also return the normal matrix of the last."""
        normals: list[Tensor] = []
        for name, stage in self._stages.items():
            batch = self._with_focal(batch)
            batch = self._fitter.runner.run_stage(name, stage, batch, lambda _, step: normals.append(step.normal))
        return self._with_focal(batch), normals[-1]

    def _with_focal(self, batch: Batch) -> Batch:
        """Set the distance at which the face has its size through the lens. That neither moves nor resizes it."""
        parameters, distance = batch.parameters.clone(), self._layout.log_distance
        log_scale = parameters[:, distance - 1]
        parameters[:, distance] = math.log(self._focal) + batch.targets.zoom.log() - log_scale
        return replace(batch, parameters=parameters)
