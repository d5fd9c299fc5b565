"""The Python interface: pictures in, faces fitted with the AIA model out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from morphlight.aia.aligner import Aligned, Aligner
from morphlight.aia.closeups import Closeups, extent
from morphlight.aia.examples import checked_points, share_inside
from morphlight.aia.face import AIAFace
from morphlight.aia.file import load_aia
from morphlight.aia.measures import point_to_point
from morphlight.aia.model import AIAModel
from morphlight.aia.quality import AIAQuality
from morphlight.fit.fitter import chosen_device
from morphlight.geometry.precision import full_precision
from morphlight.io.images import ImageLike, as_picture
from morphlight.locate import FaceLocator
from morphlight.model.file import ModelError
from morphlight.settings.aia import AIAFitSettings
from morphlight.settings.compose import SettingsError, compose, keyword_overrides
from morphlight.solver.minimise import Progress

NO_ANCHORS = (
    "This model can't start from the detector, which saw no face in its training pictures or was not asked to. "
    "Give start shapes with --start."
)
# On the CPU, the feature maps of more faces than this fall out of the cache.
_CPU_BATCH = 16


@dataclass(frozen=True)
class AIAStart:
    """A face that is cut out and ready to be solved. `detected` is its start, if that follows the detector's mesh."""

    closeup: Closeups
    image_size: tuple[int, int]
    detected: Float[Tensor, "N 2"] | None


class AIAFitter:
    """Fits an AIA model to every face in a picture, or from a given start.

    Keywords and strings are the settings of `morphlight aia fit`, as for `Fitter`. `model` may be an `AIAModel`.
    """

    @torch.inference_mode(False)
    @full_precision()
    def __init__(
        self,
        *overrides: str,
        model: str | Path | AIAModel | None = None,
        settings: AIAFitSettings | None = None,
        **keywords: Any,
    ) -> None:
        if isinstance(model, str | Path):
            keywords["model"] = model
        if settings is not None and (overrides or keywords):
            raise SettingsError("Give either `settings` or overrides, not both.")
        self.settings = settings = settings or compose(AIAFitSettings, [*overrides, *keyword_overrides(keywords)])
        self.device = chosen_device(settings.device)
        self.model = deepcopy(model).cpu().float() if isinstance(model, AIAModel) else load_aia(settings.model.source)
        self.aligner = Aligner(self.model if self.device.type == "cpu" else deepcopy(self.model), settings)
        self.aligner.to(self.device)

    def fit(self, image: ImageLike, start: ArrayLike | None = None) -> list[AIAFace]:
        """Fit the faces in a picture, largest first; or the one face near `start`, a guess at each of the points."""
        return self.solve(self.find(image, start))

    def fit_many(
        self, images: Iterable[ImageLike], starts: Iterable[ArrayLike | None] | None = None
    ) -> Iterator[list[AIAFace]]:
        """Yield each picture's faces, in order, fitting them in batches."""
        pairs = zip(images, repeat(None) if starts is None else starts, strict=starts is not None)
        while batch := [self.find(*pair) for pair in islice(pairs, self.settings.batch_size)]:
            faces = iter(self.solve([start for found in batch for start in found]))
            yield from ([next(faces) for _ in found] for found in batch)

    @full_precision()
    def find(self, image: ImageLike, start: ArrayLike | None = None) -> list[AIAStart]:
        """Do the first half of `fit`: find the faces and cut them out."""
        picture, model = as_picture(image), self.model
        if start is not None:
            return [self._start(picture, checked_points(start, picture.size, len(model.shape.mean)), False)]
        if model.anchors is None:
            raise ModelError(NO_ANCHORS)
        found = self._locator.locate(picture, self.settings.max_faces)
        return [self._start(picture, model.anchors(model.shape.mean, each), each.points is not None) for each in found]

    @torch.inference_mode()
    def solve(
        self, starts: Sequence[AIAStart], callback: Callable[[str, Progress], None] | None = None
    ) -> list[AIAFace]:
        """Do the second half of `fit`. `callback` follows the first batch."""
        size = min(self.settings.batch_size, _CPU_BATCH) if self.device.type == "cpu" else self.settings.batch_size
        faces = []
        for at in range(0, len(starts), size):
            batch = starts[at : at + size]
            aligned = self.aligner(Closeups.join([start.closeup for start in batch]), None if at else callback)
            on_cpu: Any = {name: None if field is None else field.cpu() for name, field in vars(aligned).items()}
            faces += [self._face(Aligned(**on_cpu), row, start) for row, start in enumerate(batch)]
        return faces

    @cached_property
    def _locator(self) -> FaceLocator:
        return FaceLocator(self.settings.min_face_size)

    def _start(self, picture: Image.Image, points: Float[Tensor, "N 2"], meshed: bool) -> AIAStart:
        return AIAStart(Closeups.cut(picture, points, self.model.resolution), picture.size, points if meshed else None)

    def _face(self, aligned: Aligned, row: int, start: AIAStart) -> AIAFace:
        points, shape, size = aligned.points[row], aligned.shape[row], start.image_size
        drift = None if start.detected is None else float(point_to_point(points, start.detected) / extent(points))
        shape_rms = float(shape.norm()) / max(len(shape), 1) ** 0.5
        quality = AIAQuality(
            likeness=float(aligned.likeness[row]),
            shape_rms=shape_rms,
            inside=share_inside(points, size),
            size=float(extent(points)),
            drift=drift,
            agreement=float(aligned.agreement[row]),
            weakest_part=float(aligned.weakest_part[row]),
        )
        message = quality.complaint(self.settings.quality)
        return AIAFace(
            status="poor_fit" if message else "ok",
            message=message,
            image_size=size,
            iterations=int(aligned.steps[row]),
            quality=quality,
            landmarks=points.numpy(),
            shape=shape.numpy(),
            identity=aligned.identity[row].numpy(),
            illumination=aligned.illumination[row].numpy(),
            direction=None if aligned.direction is None else aligned.direction[row].numpy(),
            model=self.model,
        )
