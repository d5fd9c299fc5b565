"""Reads an output folder back, with the model that it was fitted with."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import torch
from PIL import Image

from morphlight.costs.surface import Surfaces
from morphlight.fit.calibration import NetworkView
from morphlight.fit.face import Face
from morphlight.fit.quality import Quality
from morphlight.fit.start import Sighting
from morphlight.fit.target import cut_target
from morphlight.fit.terms import Terms
from morphlight.fit.uncertainty import Uncertainty
from morphlight.geometry.camera import Camera
from morphlight.model.file import load_model
from morphlight.model.morphable import MorphableModel, Scene
from morphlight.render.light import Light
from morphlight.render.lights import LIGHTS, make_light
from morphlight.render.renderer import Renderer
from morphlight.run import journal
from morphlight.run.errors import RunError
from morphlight.run.folder import CONFIG, model_copy, results_file, saved_config
from morphlight.run.records import FITTED, Record, compact
from morphlight.settings.compose import compose
from morphlight.settings.schema import Settings

_WINDOW_SIZE = 224


@dataclass(frozen=True)
class Results:
    """A results file. Its lines are read as they are asked for, so its size doesn't matter."""

    file: Path

    @property
    def folder(self) -> Path:
        """The folder that `mesh` and `preview` are relative to."""
        return self.file.parent

    def records(self) -> Iterator[Record]:
        """Yield every line."""
        return journal.read_records(self.file)

    def faces(self) -> Iterator[Record]:
        """Yield the lines that hold a fit, poor ones too."""
        return (record for record in self.records() if record["status"] in FITTED)

    @cached_property
    def model(self) -> MorphableModel:
        """The folder's own copy of the model."""
        first = next(self.records(), None)
        if first is None:
            raise RunError(f"{self.file} holds no results.")
        if "illumination" in first:
            raise RunError(f"{self.file} holds 2D fits. Use `morphlight aia render`, or fit with `morphlight fit`.")
        path = model_copy(self.folder, first["model"]["hash"])
        if not path.is_file():
            raise RunError(f"{path} is missing. The results need their model: keep the folder together.")
        model = load_model(path)
        if model.info.digest != first["model"]["hash"]:
            raise RunError(f"{path} is not the model that the results were fitted with. Restore it, or fit again.")
        return model

    @cached_property
    def light(self) -> Light:
        """The light model that was fitted."""
        try:
            options = dict(saved_config(self.folder)["light"])
            if (name := options["model"]) not in LIGHTS:
                raise RunError(f"{self.folder} was fitted with light={name}, which needs a newer morphlight.")
            return make_light(options)
        except (KeyError, TypeError, ValueError) as error:
            raise RunError(f"The light's settings in {self.folder / CONFIG} are damaged. Restore them.") from error

    @cached_property
    def renderer(self) -> Renderer:
        """Draws the scenes."""
        return Renderer(self.model, self.light)

    @cached_property
    def _terms(self) -> Terms:
        return Terms(Surfaces(self.model), Renderer(self.model, self.light, "builtin"), compose(Settings).costs)

    def scene(self, record: Record) -> Scene:
        """Rebuild a face as a batch of one, with the camera of its whole photo."""
        if record["status"] not in FITTED:
            raise RunError(f"The line for {record['source']} holds no fit: its status is {record['status']}.")
        if record["model"]["hash"] != self.model.info.digest:
            raise RunError(f"{record['source']} was fitted with another model than the one in {self.folder}.")
        expression = [record["expression"][name] for name in self.model.info.expression_names]
        identity, albedo, rotation, translation, intrinsics = (
            torch.tensor([record[name]], dtype=torch.float32)
            for name in ("identity", "albedo", "rotation", "translation", "intrinsics")
        )
        camera = Camera(rotation, translation, intrinsics[:, 0, 0], intrinsics[:, :2, 2])
        light = self.light.from_description(record["light"])[None]
        return Scene(identity, torch.tensor([expression], dtype=torch.float32), albedo, camera, light)

    def face(self, record: Record, photo: Image.Image | None) -> Face:
        """Rebuild a `Face` on its photo, from `reread_photo`. Without the photo, it has no skin detail."""
        scene, picture = self.scene(record), photo or Image.new("RGB", (1, 1))
        camera, unseen = scene.camera, torch.full((len(self.model.detector_index), 2), torch.nan)
        view = NetworkView(camera.rotation, camera.pixels_per_mm, camera.project(torch.zeros(1, 1, 3))[0])
        sighting = Sighting(view, unseen, torch.ones(len(unseen)), torch.tensor(record["landmarks"]), torch.ones(68))
        measures = (record["quality"].get(field.name) for field in fields(Quality))
        face = Face(
            record["status"],
            record["message"],
            tuple(record["image_size"]),
            record["iterations"],
            Quality(*(torch.nan if measure is None else measure for measure in measures)),
            scene,
            self._terms,
            cut_target(picture, sighting, camera, _WINDOW_SIZE),
            uncertainty=record["uncertainty"] and Uncertainty(**record["uncertainty"]),
        )
        return face.with_photo(photo) if photo else face


def fit_digest(record: Record) -> str:
    """Return a hash that changes with the photo and with its fit, to name what is made from them."""
    names = "source", "source_hash", "frame", "face", "model", "rotation", "identity", "albedo", "expression", "light"
    return hashlib.sha256(compact({name: record[name] for name in names}) + b"\n").hexdigest()


def load_results(path: str | Path) -> Results:
    """Open an output folder, or a results file in one."""
    file = results_file(Path(path)) if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise RunError(f"There are no results at {file}. Give the output folder of `morphlight fit`.")
    results = Results(file)
    if next(results.records(), None) is None and file.stat().st_size:
        raise RunError(f"{file} holds no morphlight results. Give the output folder of `morphlight fit`.")
    return results
