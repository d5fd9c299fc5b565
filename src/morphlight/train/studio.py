"""Fits one head to a person's five studio views. The profiles give the depth that no other view can."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.fit.starter import Start
from morphlight.io.point_names import LANDMARK_NAMES
from morphlight.model.morphable import MorphableModel
from morphlight.settings.schema import Block, Stage, StudioSettings

_YAW, _ROLL, _ORIGIN, _SCALE, _DISTANCE = 0, 2, slice(3, 5), 5, 6
# The nose tip is looked for between so many pixels above and below where the landmark network puts it.
_ABOVE, _BELOW = 20, 14
_GROUND_CONTRAST = 0.12


class StudioFitter:
    """Profiles are placed by their outlines alone, since the profile network learns from these fits.

    Unless the faces are `neutral`, each has an expression, and the profiles start with the front view's.
    """

    def __init__(self, model: MorphableModel, settings: StudioSettings, neutral: bool = True) -> None:
        self.settings = settings
        self._frozen: list[Block] = ["expression"] if neutral else []
        self._usual = Fitter(model=model, max_faces=1, device="cpu")
        self._layout, usual = self._usual.runner.layout, self._usual.settings

        def with_stages(stages: dict[str, Stage]) -> Fitter:
            return Fitter(model=model, settings=replace(usual, preset=replace(usual.preset, stages=stages)))

        self._placing, self._joint = with_stages(settings.placing), with_stages(settings.joint)

    def __call__(self, views: Sequence[Path], profiles: Sequence[Path]) -> dict[Path, Face]:
        """Fit those photos, on a plain ground, in which a face is found. The first view is the front."""
        near, side = ({path: start for path in paths for start in self._find(path)} for paths in (views, profiles))
        if not (views and views[0] in near):
            return {}
        starts = self._advanced(self._usual, list(near.values()), [0] * len(near))
        beside = [self._turned(starts[0], start) for start in side.values()]
        placed = self._advanced(self._placing, [self._holding(start, _YAW, _SCALE) for start in beside], None)
        starts += [replace(start, parameters=new.parameters) for start, new in zip(beside, placed, strict=True)]
        return dict(zip(near | side, self._joint.solve(starts, [0] * len(starts)), strict=True))

    def _find(self, path: Path) -> list[Start]:
        starts = [self._holding(start, _DISTANCE) for start in self._usual.find(path, freeze=self._frozen)]
        for start in starts:
            self._pose(start.parameters)[_DISTANCE] = math.log(self.settings.distance_mm)
        return starts

    def _turned(self, front: Start, profile: Start) -> Start:
        """Put the front view's head into a profile's window, nose tip on nose tip."""
        parameters, target = front.parameters.clone(), profile.target
        pose, rough = self._pose(parameters), self._pose(profile.parameters)
        facing = float(rough[_YAW].sign())
        pose[_YAW], pose[_ROLL] = facing * math.radians(self.settings.profile_yaw), 0
        pose[_SCALE] += (target.zoom / front.target.zoom).log()[0]
        row = int(self._nose_tip(profile.parameters, profile)[1])
        pose[_ORIGIN] += _foremost(target.image[0], row, facing) - self._nose_tip(parameters, profile)
        blind = replace(
            target, detector_points=target.detector_points * torch.nan, landmarks=target.landmarks * torch.nan
        )
        # A profile's outline hardly changes with roll.
        return self._holding(replace(profile, target=blind, prepared=blind, parameters=parameters), _ROLL)

    def _nose_tip(self, parameters: Float[Tensor, "1 P"], start: Start) -> Float[Tensor, " 2"]:
        scene = self._layout.scene(parameters, start.target.centre)
        return self._usual.runner.terms.surfaces.landmarks(scene).pixels[0, :, LANDMARK_NAMES["nose_tip"]]

    def _pose(self, row: Tensor) -> Tensor:
        return row[0, self._layout.slices["pose"]]

    def _holding(self, start: Start, *places: int) -> Start:
        frozen = start.frozen.clone()
        self._pose(frozen)[list(places)] = True
        return replace(start, frozen=frozen)

    @staticmethod
    def _advanced(fitter: Fitter, starts: list[Start], person: list[int] | None) -> list[Start]:
        if not starts:
            return []
        fitted = fitter.runner.run(fitter.batch(starts, person)).parameters
        return [replace(start, parameters=row[None]) for start, row in zip(starts, fitted, strict=True)]


def _foremost(image: Float[Tensor, "3 S S"], row: int, facing: float) -> Float[Tensor, " 2"]:
    """Return the pixel near this row where the outline reaches furthest to the right (1) or to the left (-1)."""
    ahead = image if facing > 0 else image.flip(2)
    ground = ahead[..., -3:].flatten(1).median(1).values
    top = min(max(row - _ABOVE, 0), image.shape[1] - 1)
    head = (ahead[:, top : top + _ABOVE + _BELOW] - ground[:, None, None]).norm(dim=0) > _GROUND_CONTRAST
    reach = (head * torch.arange(image.shape[2])).amax(1).float()
    x = reach.max() if facing > 0 else image.shape[2] - 1 - reach.max()
    return torch.stack([x, top + (reach >= reach.max() - 1).nonzero().float().mean()])
