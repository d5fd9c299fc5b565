"""Writes the pictures of `aia render`."""

import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor

from morphlight.aia.drawing import mode_sheets
from morphlight.aia.face import AIAFace
from morphlight.aia.fitter import AIAFitter
from morphlight.aia.model import AIAModel
from morphlight.aia.records import AIAResults
from morphlight.io.images import UnreadableImage, as_png
from morphlight.io.whole import write_whole
from morphlight.run import Record, RunError
from morphlight.run.photos import LastPhoto
from morphlight.run.products import claimed
from morphlight.run.writing import short_stem
from morphlight.settings.aia import AIARenderSettings
from morphlight.views.retouching import retouched
from morphlight.views.staging import Lighting, lamp_direction

_FACE_VIEWS = ("reconstruction", "identity", "normalised", "relit")


def render_aia(
    source: AIAModel | AIAResults,
    settings: AIARenderSettings,
    folder: Path,
    *,
    inputs: dict[str, Path],
    light: AIAFace | None = None,
    overwrite: bool = False,
    report: Callable[[str], None],
) -> Iterator[Path]:
    """Draw a model's modes, and the faces of results. Yield each file; `report` is told of each face that fails.

    `light` is a face whose light replaces `relight`. `inputs` are saved with the settings, to tell calls apart.
    """
    model, faces = (source.model, list(source.faces())) if isinstance(source, AIAResults) else (source, [])
    views = _face_views(model, settings, light is not None, isinstance(source, AIAResults))
    sheets = (
        mode_sheets(model, settings.modes, settings.sigmas, settings.size) if settings.view in ("all", "modes") else {}
    )
    names = [f"modes-{kind}.png" for kind in sheets] + [_name(line, view) for line, _ in faces for view in views]
    photo_of = LastPhoto()
    with claimed(folder, "aia-render", settings, inputs, names, overwrite):
        for name, sheet in zip(names, sheets.values(), strict=False):
            write_whole(folder / name, as_png(sheet))
            yield folder / name
        for line, face in faces:
            try:
                for view in views:
                    picture = _drawn(face, photo_of(line), view, light or settings.relight)
                    write_whole(folder / _name(line, view), as_png(picture))
                    yield folder / _name(line, view)
            except RunError as error:
                report(str(error))


def light_of(source: AIAModel | AIAResults, photo: Path) -> AIAFace:
    """Return a photo's largest face: from the results if they have it, or else by fitting it."""
    if isinstance(source, AIAResults):
        known = (face for line, face in source.faces() if os.path.realpath(line["source"]) == os.path.realpath(photo))
        face, model = next(known, None), source.model
    else:
        face, model = None, source
    try:
        face = face or next(iter(AIAFitter(model=model, max_faces=1).fit(photo)), None)
    except UnreadableImage as error:
        raise RunError(str(error)) from error
    if face is None or face.status != "ok":
        raise RunError(f"The light can't be taken from {photo}. {face.message if face else 'It has no face.'}")
    return face


def _face_views(model: AIAModel, settings: AIARenderSettings, has_light: bool, has_faces: bool) -> list[str]:
    try:
        if settings.relight != "fitted":
            lamp_direction(settings.relight)
    except ValueError as error:
        raise RunError(str(error)) from error
    can_relight = has_light or model.lights is not None
    if not has_faces and (has_light or settings.view in _FACE_VIEWS):
        raise RunError("That view needs fitted faces. Give the output folder of `morphlight aia fit`.")
    if settings.view == "relit" and not can_relight:
        raise RunError("The model knows no light directions. Give a photo whose light to take, with --light-from.")
    return [view for view in _FACE_VIEWS if settings.view in ("all", view) and (can_relight or view != "relit")]


def _name(line: Record, view: str) -> str:
    digest = hashlib.sha256(os.fsencode(line["source"])).hexdigest()[:8]
    return f"{short_stem(Path(line['source']))}-{digest}-{line['face']}-{view}.png"


def _drawn(face: AIAFace, photo: Image.Image, view: str, light: Lighting | AIAFace) -> Image.Image:
    corners = face.model.shape.vertices(torch.tensor(face.landmarks))
    left, top = corners.amin(0).floor().clamp(min=0).int().tolist()
    right, bottom = (corners.amax(0).ceil() + 1).int().tolist()

    def edit(part: Image.Image, factor: int) -> Float[Tensor, "3 H W"]:
        there = replace(face, landmarks=(face.landmarks + 0.5 - (left, top)) / factor - 0.5, image_size=part.size)
        if view in ("normalised", "relit"):
            return there.relight(part, light if view == "relit" else "neutral")
        return there.render("fitted" if view == "reconstruction" else "neutral", into=part)

    return retouched(photo, (left, top, right, bottom), edit)
