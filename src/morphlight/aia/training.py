"""The Python interface to training: landmarked pictures in, a model out."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from PIL import Image

from morphlight.aia.anchors import Anchors
from morphlight.aia.closeups import Closeups
from morphlight.aia.examples import Example, Report, checked_points, outlines_of, points_from_file, read_examples
from morphlight.aia.fitter import AIAFitter
from morphlight.aia.learning import learn_model
from morphlight.aia.light_stage import staged_examples, within
from morphlight.aia.model import AIAModel
from morphlight.aia.relighting import fitted_points, relit_examples
from morphlight.aia.shape import procrustes_mean
from morphlight.aia.subspaces import Lighting
from morphlight.fit.fitter import Fitter
from morphlight.geometry.precision import full_precision
from morphlight.io.images import as_picture
from morphlight.io.points import PointsError
from morphlight.locate import FaceLocator
from morphlight.run import RunError, find_inputs
from morphlight.settings.aia import AIATrainSettings
from morphlight.settings.compose import SettingsError, compose, keyword_overrides

FEWEST_PICTURES = 3


@full_precision()
def train_aia(
    pictures: str | Path | Iterable[str | Path | Example],
    *overrides: str,
    lighting: str | Path | None = None,
    settings: AIATrainSettings | None = None,
    report: Report = warnings.warn,
    **keywords: Any,
) -> AIAModel:
    """Learn a model from pictures with point files beside them, folders of those, or `Example`s.

    `lighting` is a folder with a person under many lights, or with a subfolder for each such person. Without it, some
    of the pictures are fitted in 3D and relit. `report` is told about each file that is left out, and why. The other
    strings and keywords are the settings of `morphlight aia train`.
    """
    if settings is not None and (overrides or keywords):
        raise SettingsError("Give either `settings` or overrides, not both.")
    settings = settings or compose(AIATrainSettings, [*overrides, *keyword_overrides(keywords)])
    if lighting is not None and not Path(lighting).is_dir():
        raise RunError(f"The lighting folder {lighting} doesn't exist.")
    examples = _examples([pictures] if isinstance(pictures, str | Path) else list(pictures), settings, report)
    faces = Closeups.join([example.closeup(settings.resolution) for example in examples])
    anchors = _anchors(examples, procrustes_mean(faces.points), settings.detector_pictures)

    people: list[Lighting] = []
    source = "none, so this is a plain AAM"
    if settings.alignment.illumination_modes or settings.appearance.illumination_modes:
        if lighting is None:
            people = list(relit_examples(examples, settings.resolution, settings.lighting).values())
            source = f"relit 3D fits of {len(people)} of the pictures"
        else:
            people = _staged(Path(lighting), faces, anchors, settings, report)
            source = f"{sum(len(person.faces) for person in people)} real pictures"
        if not people:
            raise RunError(
                f"{lighting} holds no usable pictures of a person under several lights."
                if lighting
                else "The 3D fit found no face to relight. Give real lighting examples with --lighting DIR, "
                "or train a plain AAM with aia_preset=aam."
            )
    model = learn_model(faces, Lighting.join(people) if people else None, settings, outlines_of(examples[0]))
    points = "model-labelled by the 3D fit" if settings.labels == "fit" else "given with the pictures"
    card = (
        f"An Active Illumination and Appearance model, trained by `morphlight aia train` on {len(examples)} pictures.\n"
        f"Points: {len(examples[0].points)}, {points}.\nLighting examples: {source}.\n{settings.credit}"
    )
    model.info, model.anchors = replace(model.info, card=card.strip()), anchors
    return model


def _examples(items: Sequence[str | Path | Example], settings: AIATrainSettings, report: Report) -> list[Example]:
    paths = find_inputs(item for item in items if not isinstance(item, Example))
    label = partial(fitted_points, Fitter(device="cpu", max_faces=1)) if settings.labels == "fit" else points_from_file
    examples = read_examples(paths, report, label)
    for item in items:
        if isinstance(item, Example):
            count = len(examples[0].points) if examples else None
            examples.append(Example(item.image, checked_points(item.points, as_picture(item.image).size, count)))
    if len(examples) < FEWEST_PICTURES:
        names = ", ".join(str(item) for item in items[:3] if not isinstance(item, Example)) or "the input"
        raise RunError(
            f"Too few pictures: training needs {FEWEST_PICTURES} with points, and {names} gave {len(examples)}. "
            "Put NAME.asf, NAME.pts or NAME.txt beside each picture, or use labels=fit."
        )
    return examples


def _anchors(examples: Sequence[Example], mean: Float[torch.Tensor, "N 2"], count: int) -> Anchors | None:
    locator, seen = FaceLocator(), []
    for number in np.unique(np.linspace(0, len(examples) - 1, count).round().astype(int)):
        points = examples[number].points
        box = torch.cat([points.amin(0), points.amax(0)]).numpy()
        if found := locator.locate_in_box(as_picture(examples[number].image), box):
            seen.append((points, found))
    return Anchors.learn(mean, seen)


def _staged(
    folder: Path, faces: Closeups, anchors: Anchors | None, settings: AIATrainSettings, report: Report
) -> list[Lighting]:
    @cache
    def plain_fitter() -> AIAFitter:
        model = learn_model(faces, None, settings)
        model.anchors = anchors
        return AIAFitter(model=model, device="cpu", max_faces=1)

    def find(picture: Image.Image) -> Float[np.ndarray, "N 2"]:
        fitted = plain_fitter().fit(picture) if anchors else []
        if not fitted or fitted[0].status != "ok":
            raise PointsError("It has no point file, and no face could be fitted to it. Add one for this picture.")
        return fitted[0].landmarks

    paths = within(find_inputs([folder]), settings.lighting.max_angle)
    people = (
        staged_examples(list(own), faces.points.shape[1], settings.resolution, find, report)
        for _, own in groupby(paths, lambda path: path.parent)
    )
    return [person for person in people if person is not None]
