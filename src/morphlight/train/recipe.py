"""Trains the default model, using the fitter itself: each step fits photos with the model of the step before."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.io.images import as_picture
from morphlight.model.file import save_model
from morphlight.model.morphable import MorphableModel
from morphlight.settings.compose import to_yaml
from morphlight.settings.schema import StudioSettings, TrainSettings
from morphlight.train.albedo import AlbedoLearner
from morphlight.train.detector_points import Miss, calibrate, cast_detector_points, misses_on, misses_on_renders
from morphlight.train.errors import TrainingError
from morphlight.train.identity import like_population, with_skull_of
from morphlight.train.photos import TrainingPhotos, training_photos
from morphlight.train.studio import StudioFitter
from morphlight.train.template import build_template

CARD = Path(__file__).with_name("card.txt")
# The painted albedo may place the light, but must not bend the shape.
_WITHOUT_PIXELS = [f"preset.stages.{stage}.costs=[landmark,edge]" for stage in ("coarse", "fine")]
# Nor can a fit be rejected for not looking like the paint: that would drop the darkest skin.
_WITHOUT_PIXELS.append("quality.min_correlation=0")
# One person of the London Set, seen five times in even light, is worth this many single portraits.
STUDIO_TRUST = 4.0


def train(data: Path, folder: Path, settings: TrainSettings) -> Path:
    """Train a model from the photos in `data`, and return its file. Each step's model and log go to `folder` too."""
    photos = training_photos(data, settings)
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
        misses = misses_on_renders(model, model.mean_albedo[None], settings.calibration_renders // 2, generator)
        model, errors = calibrate(model, misses)
        keep("1-template", model, identity_variance=variances, landmark_error_mm=errors)

        template, learner = model, AlbedoLearner(model)
        people = fit_people(model, photos.neutral, _WITHOUT_PIXELS)
        textures = torch.stack([learner.texture(faces, studio=True) for faces in people])
        model, variances = learner.model_from(textures, torch.ones(len(textures)), settings.albedo_modes)
        keep("2-first-albedo", model, albedo_variance=variances)

        for number in range(1, settings.rounds + 1):
            heads, textures, misses = learn_studio(model, photos, settings.studio)
            shape, identity_variances = like_population(template, heads, settings.studio.kept_prior)
            model = model.replace(**shape)
            misses += misses_on_renders(model, textures, settings.calibration_renders, generator)
            model, errors = calibrate(model, misses)
            learner = AlbedoLearner(model)
            model, variances = learner.model_from(textures, torch.ones(len(textures)), settings.albedo_modes)
            portraits = [learner.texture(faces, studio=False)[None] for faces in fit_people(model, photos.congress, [])]
            trust = torch.cat([torch.full((len(textures),), STUDIO_TRUST), torch.ones(len(portraits))])
            model, variances = learner.model_from(torch.cat([textures, *portraits]), trust, settings.albedo_modes)
            curves = {"identity_variance": identity_variances, "albedo_variance": variances}
            keep(f"3-round-{number}", model, **curves, landmark_error_mm=errors)

    save_model(with_skull_of(template, model), folder / "model.safetensors")
    return folder / "model.safetensors"


def fit_people(
    model: MorphableModel, people: Sequence[Sequence[Path]], overrides: Sequence[str]
) -> Iterator[list[Face]]:
    """Yield the good fits of each person's photos, which share one shape and albedo."""
    fitter = Fitter(*overrides, "person.set_apart=false", model=model, identity="folder", max_faces=1)
    results = fitter.solve_many((number, fitter.find(path)) for number, paths in enumerate(people) for path in paths)
    for paths in _progress(people):
        if faces := [face for _ in paths for face in next(results) if face.status == "ok"]:
            yield faces


def learn_studio(
    model: MorphableModel, photos: TrainingPhotos, settings: StudioSettings
) -> tuple[Float[Tensor, "N V 3"], Float[Tensor, "N 3 H W"], list[Miss]]:
    """Return the head and the albedo of each person who can be fitted, and the network's errors on their profiles."""
    fit, learner = StudioFitter(model, settings), AlbedoLearner(model)
    heads, textures, misses = [], [], []
    for views, profiles in zip(_progress(photos.neutral), photos.profiles, strict=True):
        faces = {path: face for path, face in fit(views, profiles).items() if face.status == "ok"}
        if good := list(faces.values()):
            heads.append(good[0].vertices[0])
            textures.append(learner.texture(good, studio=True))
        # The other views were fitted to the network's points, so they can't judge them.
        for path in (path for path in profiles if path in faces):
            truth = faces[path].scene.camera.project(model.detector_points.on(faces[path].vertices, model.triangles))
            misses += misses_on(model, as_picture(path), truth[0])
    if len(heads) < 2:
        raise TrainingError("Fewer than two people of the London Set could be fitted. Check their photos.")
    return torch.stack(heads), torch.stack(textures), misses


def _progress(people: Sequence[Sequence[Path]]) -> Iterable[Sequence[Path]]:
    return tqdm(people, "Fitting", unit=" people", disable=None, leave=False)


def _log_step(log: SummaryWriter, name: str, model: MorphableModel, curves: dict[str, Tensor]) -> None:
    for title, values in curves.items():
        for index, value in enumerate(values.tolist()):
            log.add_scalar(f"{title}/{name}", value, index)
    modes = 2 * model.albedo_basis[:6]
    log.add_images(f"albedo/{name}", torch.cat([model.mean_albedo[None], model.mean_albedo + modes]).clamp(0, 1))
    colours = (model.vertex_colours(model.mean_albedo[None]).clamp(0, 1) * 255).byte()
    log.add_mesh(f"mean/{name}", model.mean_shape[None], colours, model.triangles[None])
    log.flush()
