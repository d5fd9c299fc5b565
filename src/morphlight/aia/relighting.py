"""What the 3D fit gives the 2D model: lighting examples without a light stage, and points without a point file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from PIL import Image
from scipy.stats.qmc import Halton
from torch import Tensor

from morphlight.aia.closeups import CLOSEUP_SPAN, Closeups, extent, middle
from morphlight.aia.examples import Example
from morphlight.aia.subspaces import Lighting
from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.io.images import as_picture, to_picture
from morphlight.io.points import PointsError
from morphlight.settings.aia import LightingSettings
from morphlight.views.staging import lamp_direction

# Lamps stand less far above and below than to the sides. The ambient share runs from a flash to a soft window.
_ELEVATION_SHARE = 0.65
_AMBIENT = (0.02, 0.3)


def fitted_points(fitter: Fitter, _: Path, picture: Image.Image) -> Float[np.ndarray, "68 2"]:
    """Label a picture's largest face with the 68 points of its 3D fit."""
    faces = fitter.fit(picture)
    if not faces or faces[0].status != "ok":
        raise PointsError(f"The 3D fit can't label it. {faces[0].message if faces else 'No face was found.'}")
    return faces[0].landmarks


def relit_examples(examples: Sequence[Example], resolution: int, settings: LightingSettings) -> dict[int, Lighting]:
    """Fit some examples in 3D, passing over poor fits, and draw each under other lamps. The keys are their numbers."""
    fitter = Fitter(device="cpu")
    lamps, parts = Halton(3, scramble=False), {}
    stride = max(len(examples) // settings.people, 1)
    for number in sorted(range(len(examples)), key=lambda number: number % stride)[: 3 * settings.people]:
        picture, points = _small_cutout(examples[number], resolution)
        faces = fitter.fit(picture, box=torch.cat([points.amin(0), points.amax(0)]).numpy())
        if faces and faces[0].status == "ok":
            parts[number] = _relit(
                faces[0], picture, points, resolution, lamps.random(settings.lamps), settings.max_angle
            )
        if len(parts) == settings.people:
            break
    return parts


def _small_cutout(example: Example, resolution: int) -> tuple[Image.Image, Float[Tensor, "N 2"]]:
    """Return the head alone, with no more pixels than the model needs, so that it is drawn quickly."""
    picture, size = as_picture(example.image), float(extent(example.points))
    limit = torch.tensor(picture.size)
    first, last = ((middle(example.points) + sign * CLOSEUP_SPAN * size / 2).round() for sign in (-1, 1))
    first, last = first.clamp(min=0).minimum(limit - 1), last.minimum(limit).clamp(min=1)
    width, height = ((last - first) * resolution / size).ceil().int().tolist()
    small = picture.resize((width, height), Image.Resampling.BICUBIC, (*first.tolist(), *last.tolist()))
    return small, (example.points + 0.5 - first) * torch.tensor(small.size) / (last - first) - 0.5


def _relit(
    face: Face,
    picture: Image.Image,
    points: Float[Tensor, "N 2"],
    resolution: int,
    draws: Float[np.ndarray, "lamps 3"],
    max_angle: float,
) -> Lighting:
    angles = (2 * draws[:, :2] - 1) * max_angle * [1, _ELEVATION_SHARE]
    lamps = [(0.0, 0.0), *map(tuple, angles.tolist())]
    ambients = [_AMBIENT[1], *np.interp(draws[:, 2], (0, 1), _AMBIENT).tolist()]
    drawn = (face.render(light=lamp, ambient=share, into=picture) for lamp, share in zip(lamps, ambients, strict=True))
    faces = Closeups.join([Closeups.cut(to_picture(image), points, resolution) for image in drawn])
    return Lighting(
        faces, torch.zeros(len(lamps), dtype=torch.long), torch.cat([lamp_direction(each) for each in lamps])
    )
