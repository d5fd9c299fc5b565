"""Labels the training photos by fitting them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.fit.target import cut_window
from morphlight.io.images import as_picture
from morphlight.model.morphable import MorphableModel
from morphlight.settings.schema import StudioSettings
from morphlight.train.photos import PROFILES, VIEWS
from morphlight.train.profiles.album import CROP_MM, CROP_SIZE, Album
from morphlight.train.studio import StudioFitter

# A profile is placed by its outline, so less is asked of its detail than of other fits.
_LEAST_CORRELATION = 0.2
_HEAD_MIDDLE = (0.0, -10.0, -20.0)


def label(model: MorphableModel, people: list[Path], portraits: list[Path], studio: StudioSettings) -> Album:
    """Fit the ten views in each London person's folder, and the portraits. Poor fits are left out."""

    def sittings() -> Iterator[dict[Path, Face]]:
        fitters = {"neutral": StudioFitter(model, studio), "smiling": StudioFitter(model, studio, neutral=False)}
        for person in people:
            for mood, fit in fitters.items():
                views = (
                    [path for name in names if (path := person / f"{mood}_{name}.jpg").exists()]
                    for names in (VIEWS, PROFILES)
                )
                faces = fit(*views)
                yield {path: face for path, face in faces.items() if face.quality.correlation >= _LEAST_CORRELATION}
        fits = Fitter(model=model, max_faces=1).fit_many(portraits)
        for path, found in zip(portraits, fits, strict=True):
            yield {path: found[0]} if found and found[0].status == "ok" else {}

    progress = tqdm(sittings(), "Labelling", 2 * len(people) + len(portraits), disable=None, leave=False)
    return Album.join(
        [
            _page(path, face, sitting, plain=path.parent in people)
            for sitting, faces in enumerate(progress)
            for path, face in faces.items()
        ]
    )


def _page(path: Path, face: Face, sitting: int, plain: bool) -> Album:
    picture, scene = as_picture(path), face.scene
    zoom = CROP_SIZE / (CROP_MM * float(scene.camera.pixels_per_mm))
    corner = scene.camera.project(torch.tensor([[_HEAD_MIDDLE]]))[:, 0] + 0.5 - CROP_SIZE / (2 * zoom)
    left, top = corner[0].tolist()
    crop = torch.from_numpy(cut_window(picture, left, top, zoom, CROP_SIZE)[0]).permute(2, 0, 1)
    border = np.asarray(picture)[: picture.height * 2 // 3, [0, -1]].reshape(-1, 3)
    ground = torch.from_numpy(np.median(border, 0) / 255).float() if plain else torch.full((3,), torch.nan)
    coefficients = scene.identity, scene.expression, scene.albedo
    camera = scene.camera.resampled(corner, zoom)
    return Album(crop[None], torch.tensor([sitting]), ground[None], *coefficients, *vars(camera).values())
