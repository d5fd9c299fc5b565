"""Trains the default model, using the fitter itself: each step fits photos with the model of the step before."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.model.file import save_model
from morphlight.model.morphable import MorphableModel
from morphlight.settings.compose import to_yaml
from morphlight.settings.schema import Block, TrainSettings
from morphlight.train.albedo import AlbedoLearner
from morphlight.train.detector_points import calibrate, cast_detector_points
from morphlight.train.photos import training_photos
from morphlight.train.template import build_template

CARD = Path(__file__).with_name("card.txt")
# The painted albedo may place the light, but must not bend the shape.
_WITHOUT_PIXELS = [f"preset.stages.{stage}.costs=[landmark,edge]" for stage in ("coarse", "fine")]
# Nor can a fit be rejected for not looking like the paint: that would drop the darkest skin.
_WITHOUT_PIXELS.append("quality.min_correlation=0")
# One person of the London Set, seen six times in even light, is worth this many single portraits.
_STUDIO_TRUST = 4.0


def train(data: Path, folder: Path, settings: TrainSettings) -> Path:
    """Train a model from the photos in `data`, and return its file. Each step's model and log go to `folder` too."""
    photos = training_photos(data, settings)
    studio = [neutral + smiling for neutral, smiling in zip(photos.neutral, photos.smiling, strict=True)]
    generator = torch.Generator().manual_seed(settings.seed)
    (folder / "checkpoints").mkdir(parents=True, exist_ok=True)
    (folder / "config.yaml").write_text(to_yaml(settings))

    with SummaryWriter(folder / "tensorboard") as log:

        def keep(name: str, model: MorphableModel, **curves: Tensor) -> None:
            save_model(model, folder / "checkpoints" / f"{name}.safetensors")
            _log_step(log, name, model, curves)

        model, variances = build_template(settings)
        model.info = replace(model.info, card=CARD.read_text())
        model = cast_detector_points(model)
        model, errors = calibrate(model, model.mean_albedo[None], settings.calibration_renders // 2, generator)
        keep("1-template", model, identity_variance=variances, landmark_error_mm=errors)

        textures = learn_textures(model, studio, _WITHOUT_PIXELS, studio=True)
        model, variances = AlbedoLearner(model).model_from(textures, torch.ones(len(textures)), settings.albedo_modes)
        keep("2-first-albedo", model, albedo_variance=variances)

        model = with_mean_of(model, photos.neutral)
        keep("3-mean-shape", model)

        for number in range(1, settings.albedo_rounds + 1):
            textures = learn_textures(model, studio, [], studio=True)
            portraits = learn_textures(model, photos.congress, [], studio=False)
            trust = torch.cat([torch.full((len(textures),), _STUDIO_TRUST), torch.ones(len(portraits))])
            model, variances = AlbedoLearner(model).model_from(
                torch.cat([textures, portraits]), trust, settings.albedo_modes
            )
            model, errors = calibrate(model, textures, settings.calibration_renders, generator)
            keep(f"4-albedo-{number}", model, albedo_variance=variances, landmark_error_mm=errors)

    save_model(model, folder / "model.safetensors")
    return folder / "model.safetensors"


def fit_people(
    model: MorphableModel, people: Sequence[Sequence[Path]], overrides: Sequence[str], freeze: Collection[Block] = ()
) -> Iterator[list[Face]]:
    """Yield the good fits of each person's photos, which share one shape and albedo."""
    fitter = Fitter(*overrides, model=model, identity="folder", max_faces=1)
    found = ((number, fitter.find(path, freeze=freeze)) for number, paths in enumerate(people) for path in paths)
    results = fitter.solve_many(found)
    for paths in tqdm(people, "Fitting", unit=" people", disable=None, leave=False):
        if faces := [face for _ in paths for face in next(results) if face.status == "ok"]:
            yield faces


def learn_textures(
    model: MorphableModel, people: Sequence[Sequence[Path]], overrides: Sequence[str], *, studio: bool
) -> Float[Tensor, "N 3 H W"]:
    """Return the albedo of each person who can be fitted."""
    learner = AlbedoLearner(model)
    textures = [learner.texture(faces, studio=studio)[None] for faces in fit_people(model, people, overrides)]
    return torch.cat([model.albedo_basis[:0], *textures])


def with_mean_of(model: MorphableModel, people: Sequence[Sequence[Path]]) -> MorphableModel:
    """Move the mean head to that of real people. Once only: repeated, it drifts with the fitter's own bias."""
    identities = torch.cat(
        [faces[0].scene.identity for faces in fit_people(model, people, _WITHOUT_PIXELS, ["expression"])]
    )
    return model.replace(mean_shape=model.vertices(identities.mean(0, keepdim=True) * model.identity_symmetric)[0])


def _log_step(log: SummaryWriter, name: str, model: MorphableModel, curves: dict[str, Tensor]) -> None:
    for title, values in curves.items():
        for index, value in enumerate(values.tolist()):
            log.add_scalar(f"{title}/{name}", value, index)
    modes = 2 * model.albedo_basis[:6]
    log.add_images(f"albedo/{name}", torch.cat([model.mean_albedo[None], model.mean_albedo + modes]).clamp(0, 1))
    colours = (model.vertex_colours(model.mean_albedo[None]).clamp(0, 1) * 255).byte()
    log.add_mesh(f"mean/{name}", model.mean_shape[None], colours, model.triangles[None])
    log.flush()
