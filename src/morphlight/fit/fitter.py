"""The Python interface: photos in, fitted faces out."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from morphlight.fit.face import Face
from morphlight.fit.hints import Landmarks, checked_landmarks, checked_mask
from morphlight.fit.person import as_one_person
from morphlight.fit.quality import Inspector, Quality
from morphlight.fit.search import PoseSearch
from morphlight.fit.stages import Batch, CostMaker, StageRunner, StepCallback
from morphlight.fit.start import Sighting, sighting_from_detection, three_points_of
from morphlight.fit.starter import Start, Starter
from morphlight.fit.target import Targets
from morphlight.fit.terms import Terms
from morphlight.fit.uncertainty import Uncertainty
from morphlight.geometry.precision import full_precision
from morphlight.io.images import ImageLike, as_picture
from morphlight.locate import FaceLocator
from morphlight.model.file import load_model
from morphlight.model.morphable import MorphableModel, Scene
from morphlight.render.lights import make_light
from morphlight.render.rasterise import pytorch3d_problem, replayable
from morphlight.render.renderer import Renderer
from morphlight.settings.compose import SettingsError, compose, keyword_overrides
from morphlight.settings.schema import Block, Settings

_GPU_BYTES_PER_FACE = 64 << 20


class Fitter:
    """Fits the morphable model to every face in a photo.

    Keywords are the command line's settings, with dictionaries for nested ones, and strings are Hydra overrides:
    ``Fitter("costs.edge.weight=0", preset="fast", output={"mesh": False})``. `model` may be a `MorphableModel`.
    """

    @torch.inference_mode(False)
    @full_precision()
    def __init__(
        self,
        *overrides: str,
        model: str | Path | MorphableModel | None = None,
        settings: Settings | None = None,
        **keywords: Any,
    ) -> None:
        if isinstance(model, str | Path):
            keywords["model"] = model
        if settings is not None and (overrides or keywords):
            raise SettingsError("Give either `settings` or overrides, not both.")
        self.settings = settings = settings or compose(Settings, [*overrides, *keyword_overrides(keywords)])
        self.device = _device(settings)
        self.model = (
            deepcopy(model).cpu().float() if isinstance(model, MorphableModel) else load_model(settings.model.source)
        )
        light = make_light(vars(settings.light))
        # Results live on the CPU, where only the built-in rasteriser is quick.
        self.renderer = Renderer(self.model, light, "builtin")
        working = self.renderer if self.device.type == "cpu" else deepcopy(self.renderer).to(self.device)
        # PyTorch3D's rasteriser waits for the GPU, so no graph can hold it.
        quick = settings.renderer == "auto" and replayable(self.device, "builtin")
        working = Renderer(working.model, working.light, "builtin" if quick else settings.renderer)
        self.runner = StageRunner(working, settings)
        # It halves whenever the GPU runs out of memory.
        self.batch_size = settings.batch_size or _batch_size(self.device, self.runner.chunk_size)
        self.locator = FaceLocator(settings.min_face_size, settings.preset.quick_landmarks)
        self.extra_costs: list[CostMaker] = []
        self._inspector = Inspector(self.runner.terms)
        on_cpu = self.device.type == "cpu" and settings.renderer != "pytorch3d"
        self._search = PoseSearch(self.runner if on_cpu else StageRunner(self.renderer, settings))

    @property
    def terms(self) -> Terms:
        """The costs and renderer, on the CPU, that each fitted face refers to."""
        return self._search.runner.terms

    def fit(
        self,
        image: ImageLike,
        *,
        landmarks: Landmarks | None = None,
        box: ArrayLike | None = None,
        mask: ImageLike | None = None,
        init: Face | None = None,
        freeze: Block | Collection[Block] = (),
    ) -> list[Face]:
        """Fit the faces in a photo, largest first. The list is empty if there is none.

        `landmarks` or a `box` (left, top, right, bottom) pick one face. Landmarks are 68 rows with NaN where unknown,
        or named points such as ``{"nose_tip": (x, y)}``; three are enough, and no detector runs. Pixels where `mask`
        is zero are ignored. `init` is a fit to start from, and `freeze` names the blocks that keep their starting
        values: light, pose, expression, identity or albedo.
        """
        return self.solve(self.find(image, landmarks=landmarks, box=box, mask=mask, init=init, freeze=freeze))

    def fit_many(self, images: Iterable[ImageLike]) -> Iterator[list[Face]]:
        """Yield each photo's faces, in order, fitting them in batches.

        With ``identity="folder"``, the one person of neighbouring paths in a folder has one shape and albedo;
        pictures in memory all count as one folder. An unreadable picture raises, after those before it are yielded.
        """
        failure: list[Exception] = []

        def found() -> Iterator[tuple[Hashable, list[Start]]]:
            for image in images:
                try:
                    yield Path(image).absolute().parent if isinstance(image, str | Path) else None, self.find(image)
                except ValueError as error:
                    failure.append(error)
                    return

        yield from self.solve_many(found())
        if failure:
            raise failure[0]

    @torch.inference_mode(False)
    @full_precision()
    def find(
        self,
        image: ImageLike,
        *,
        landmarks: Landmarks | None = None,
        box: ArrayLike | None = None,
        mask: ImageLike | None = None,
        init: Face | None = None,
        freeze: Block | Collection[Block] = (),
    ) -> list[Start]:
        """Do the first half of `fit`: find the faces and cut them out."""
        picture = as_picture(image, borrow=True)
        if init is not None:
            self._check_init(init)
        usable = None if mask is None else checked_mask(mask, picture.size)
        starter = self.starter(picture, usable, init.scene if init else None, freeze)
        if landmarks is not None:
            return [starter.from_landmarks(checked_landmarks(landmarks, picture.size, self.settings.start.few_points))]
        return [starter.from_sighting(sighting) for sighting in self._sightings(picture, box, init)]

    def starter(
        self,
        picture: Image.Image,
        mask: Image.Image | None = None,
        init: Scene | None = None,
        freeze: Block | Collection[Block] = (),
    ) -> Starter:
        """Return what makes starts in a picture, for a caller who has found the faces."""
        layout = self.runner.layout
        frozen = torch.zeros(1, layout.size, dtype=torch.bool)
        for block in [freeze] if isinstance(freeze, str) else freeze:
            if block not in layout.slices:
                raise ValueError(f"Cannot freeze {block!r}: the blocks are {', '.join(layout.slices)}.")
            frozen[:, layout.slices[block]] = True
        return Starter(self._search, picture, mask, init, frozen)

    def solve(
        self, starts: Sequence[Start], person: Sequence[int] | None = None, callback: StepCallback | None = None
    ) -> list[Face]:
        """Do the second half of `fit`. Starts with the same `person` number, below their count, share an identity."""
        if not starts:
            return []
        faces: list[Face] = []
        while len(faces) < len(starts):
            part = starts if person is not None else starts[len(faces) : len(faces) + self.batch_size]
            try:
                # A callback tells faces by their rows, which a later batch would use again.
                faces += self._solve_together(part, person, None if faces else callback)
            except torch.OutOfMemoryError:
                if min(len(part), self.runner.chunk_size) == 1:
                    raise
                self.batch_size = self.runner.chunk_size = min(len(part), self.runner.chunk_size) // 2
                self.runner.replay.forget()
        return faces

    def _solve_together(
        self, starts: Sequence[Start], person: Sequence[int] | None, callback: StepCallback | None
    ) -> list[Face]:
        with torch.inference_mode(False), full_precision():
            batch = self.runner.run(self.batch(starts, person), callback)
            if self.settings.start.equalise_background or self.settings.start.stretch_contrast:
                batch = replace(batch, targets=Targets.join([start.target for start in starts]).to(batch.parameters))
                batch = self.runner.run_stage("restore", self.settings.start.restore, batch, callback)
            return self.faces(starts, batch)

    def faces(self, starts: Sequence[Start], batch: Batch) -> list[Face]:
        """Measure and judge a batch that has been through its stages."""
        layout = self.runner.layout

        def measure(tensors: Sequence[Tensor]) -> list[Tensor]:
            targets = batch.targets.with_tensors(tensors[1:])
            return [self._inspector.measures(layout.scene(tensors[0], targets.centre), targets)]

        measures = [
            self.runner.replay(
                ("quality", batch.targets.lacking), measure, [batch.parameters[chunk], *batch.targets[chunk].tensors]
            )[0]
            for chunk in self.runner.chunks(batch)
        ]
        qualities = [Quality(*row) for row in torch.cat(measures).tolist()]
        spreads = (
            [None] * len(starts) if batch.spreads is None else [Uncertainty(*row) for row in batch.spreads.tolist()]
        )
        scenes = layout.scene(batch.parameters, batch.targets.centre)
        scenes = replace(scenes, camera=batch.targets.picture_camera(scenes.camera))
        confirmed = batch.targets.detector_points.isfinite().flatten(1).any(1).tolist()
        faces = []
        for start, scene, steps, quality, seen, spread, costs in zip(
            starts,
            scenes.apart(),
            batch.steps.tolist(),
            qualities,
            confirmed,
            spreads,
            batch.convergence(),
            strict=True,
        ):
            message = quality.complaint(self.settings.quality, seen)
            status: Any = "poor_fit" if message else "ok"
            fitted = (status, message, start.image_size, steps, quality, scene, self.terms, start.target)
            faces.append(Face(*fitted, start.closeup, spread, convergence=costs))
        return faces

    def solve_many(
        self, photos: Iterable[tuple[Hashable, list[Start]]], callback: StepCallback | None = None
    ) -> Iterator[list[Face]]:
        """Yield the faces of each photo, given its folder and its starts, solving them in batches."""
        share = self.settings.identity == "folder"
        waiting: list[tuple[Hashable, list[Start]]] = []

        def flush() -> Iterator[list[Face]]:
            faces = iter(self.solve([start for _, found in waiting for start in found], None, callback))
            for _, group in groupby(waiting, itemgetter(0)):
                starts = [found for _, found in group]
                alone = [[next(faces) for _ in found] for found in starts]
                yield from as_one_person(starts, alone, self.solve, self.settings.person) if share else alone
            waiting.clear()

        count = 0
        for folder, found in photos:
            if count >= self.batch_size and not (share and folder == waiting[-1][0]):
                yield from flush()
                count = 0
            waiting.append((folder, found))
            count += max(len(found), 1)
        yield from flush()

    def batch(self, starts: Sequence[Start], person: Sequence[int] | None = None) -> Batch:
        """Gather starts on the device."""
        parameters = torch.cat([start.parameters for start in starts]).to(self.device)
        return Batch(
            Targets.join([start.prepared for start in starts]).to(parameters),
            parameters,
            torch.cat([start.frozen for start in starts]).to(self.device),
            torch.zeros(len(starts), dtype=torch.long, device=self.device),
            None if person is None else torch.tensor(person, device=self.device),
            placed=torch.tensor([[start.placed] for start in starts], device=self.device),
            lit=torch.tensor([[start.lit] for start in starts], device=self.device),
            extra_costs=self.extra_costs,
        )

    def _check_init(self, init: Face) -> None:
        if not isinstance(init, Face):
            raise TypeError(f"`init` must be one Face, such as `faces[0]`, not a {type(init).__name__}.")
        if init.renderer.model.info != self.model.info:
            raise ValueError("`init` was fitted with another model, whose coefficients mean something else.")
        theirs, ours = init.renderer.light, self.renderer.light
        if type(theirs) is not type(ours) or len(theirs.neutral) != len(ours.neutral):
            raise ValueError(
                "`init` was fitted with another light model or number of lamps. Use the same `light` settings for both."
            )

    def _sightings(self, picture: Image.Image, box: ArrayLike | None, init: Face | None) -> list[Sighting]:
        if box is not None:
            detections = [self.locator.locate_in_box(picture, box)]
        else:
            detections = list(self.locator.locate(picture, None if init else self.settings.max_faces))
        sightings = [sighting_from_detection(self.model, found) for found in detections if found is not None]
        if self.settings.start.three_points:
            sightings = [three_points_of(self.model, each, self.settings.start.point_sigma_mm) for each in sightings]
        if init is None:
            return sightings
        # An earlier fit is of one person: the face nearest to where it was.
        origin = init.scene.camera.project(torch.zeros(1, 1, 3))[0]
        return sorted(sightings, key=lambda sighting: float((sighting.view.origin - origin).norm()))[:1]


def _batch_size(device: torch.device, most: int) -> int:
    if device.type == "cpu":
        return most
    room = max(torch.cuda.mem_get_info(device)[0] // _GPU_BYTES_PER_FACE, 1)
    return min(1 << room.bit_length() - 1, most)


def _device(settings: Settings) -> torch.device:
    if settings.renderer == "pytorch3d" and (problem := pytorch3d_problem()):
        raise SettingsError(f"PyTorch3D cannot be imported ({problem}). Install it, or use renderer=builtin.")
    return chosen_device(settings.device)


def chosen_device(name: str) -> torch.device:
    """Return the device that the `device` setting stands for."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SettingsError(f"device={name}, but torch finds no such GPU. Use device=cpu or device=auto.")
    return device
