"""The whole fit of a batch of close-ups: a search, the levels from coarse to fine, and what the result says."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional

from morphlight.aia.alignment import POSE_COLUMNS, Alignment, Level
from morphlight.aia.closeups import Closeups
from morphlight.aia.model import AIAModel
from morphlight.aia.quality import Agreement, likeness
from morphlight.aia.texture import TextureModel
from morphlight.geometry.precision import full_precision
from morphlight.settings.aia import AIAFitSettings
from morphlight.solver.minimise import Progress, minimise

# Standard deviations. It keeps a lost fit from folding up or shrinking to nothing.
_BOUND = 4.0


@dataclass(frozen=True)
class Aligned:
    """A batch of fits. `points` are in the pictures' pixels, and `direction` is None if the model knows none."""

    points: Float[Tensor, "B N 2"]
    shape: Float[Tensor, "B K"]
    identity: Float[Tensor, "B I"]
    illumination: Float[Tensor, "B L"]
    direction: Float[Tensor, "B 3"] | None
    likeness: Float[Tensor, " B"]
    agreement: Float[Tensor, " B"]
    weakest_part: Float[Tensor, " B"]
    steps: Int[Tensor, " B"]


class Aligner(nn.Module):
    """Fits a model to close-ups, starting from their points."""

    encoder: Float[Tensor, "I+L n"]

    def __init__(self, model: AIAModel, settings: AIAFitSettings) -> None:
        super().__init__()
        self.model, self.settings = model, settings
        textures = cast(list[TextureModel], model.levels)
        self.levels = nn.ModuleList(Level(model.shape, texture, settings.shape_prior) for texture in textures)
        self.agreement = Agreement(model.shape, textures[-1])
        self.register_buffer("encoder", model.appearance.encoder(), persistent=False)

    @torch.no_grad()
    @full_precision()
    def forward(self, faces: Closeups, callback: Callable[[str, Progress], None] | None = None) -> Aligned:
        """Fit. `callback` is told each level's name and each step's progress."""
        faces, settings, steps = faces.to(self.encoder), self.settings, self.encoder.new_zeros(len(faces)).long()
        points = faces.points
        for number, level in enumerate(cast(list[Level], self.levels)):
            # Each level cuts its window afresh, so that the face is upright in it and the Jacobian holds.
            placement, shape = self.model.shape.split(points)
            start = functional.pad(shape.clamp(-_BOUND, _BOUND), (POSE_COLUMNS, 0))
            if number == 0 and settings.search_reach:
                shift = level.best_shift(faces, placement, start, settings.search_reach)
                placement = replace(placement, translation=placement(shift[:, None])[:, 0])
            problem, limit = Alignment(level, level.maps(faces, placement)), torch.full_like(start, _BOUND)
            report = partial(callback, f"{level.kind.resolution} px") if callback else None
            allowed = settings.steps[min(number, len(settings.steps) - 1)]
            solved = minimise(problem, start, allowed, settings.solver, bounds=(-limit, limit), callback=report)
            points, steps = placement(level.points(solved.parameters)), steps + solved.steps
        places = level.places(solved.parameters)
        agreement = self.agreement(level.texture.sampler.read(problem.maps, places), faces.shows(placement(places.mT)))
        return self._described(replace(faces, points=points), agreement, steps)

    def _described(self, faces: Closeups, agreement: tuple[Tensor, Tensor], steps: Int[Tensor, " B"]) -> Aligned:
        model = self.model
        placement, shape = model.shape.split(faces.points)
        textures = model.appearance.sampler.read(*model.appearance.sampler.view(model.shape, faces, placement))
        coefficients = (textures - model.appearance.mean).flatten(1) @ self.encoder.T
        identity, illumination = coefficients.tensor_split([len(model.appearance.identity)], 1)
        direction = None
        if model.lights is not None:
            across, depth = model.lights.direction(illumination).tensor_split([2], 1)
            direction = torch.cat([(placement.rotation @ across[..., None])[..., 0], depth], 1)
        alike = likeness(model.appearance, textures, illumination) / model.info.likeness
        return Aligned(
            faces.in_picture(faces.points), shape, identity, illumination, direction, alike, *agreement, steps
        )
