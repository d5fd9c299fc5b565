"""Fits a list of pictures into an output folder, which behaves as that of the 3D fit does."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float
from PIL import Image

from morphlight.aia import records
from morphlight.aia.face import AIAFace
from morphlight.aia.file import aia_path, save_aia
from morphlight.aia.fitter import AIAFitter, AIAStart
from morphlight.aia.preview import preview
from morphlight.io.images import UnreadableImage
from morphlight.io.point_names import coordinates
from morphlight.io.point_tables import Written
from morphlight.io.points import PointsError
from morphlight.io.whole import replacing
from morphlight.model.file import ModelError
from morphlight.run import Outcome, PointSource, Record, journal
from morphlight.run.finding import NO_FACE, Found
from morphlight.run.folder import TENSORBOARD, OutputFolder, model_bytes
from morphlight.run.photos import decode, read_hashed
from morphlight.run.records import FAILED, FITTED, error_fields
from morphlight.run.resume import Plan, plan_run
from morphlight.run.summary import summary_metrics, write_summary
from morphlight.run.writing import JPEG_QUALITY, FaceWriter, short_stem
from morphlight.settings.compose import flattened, to_dict

if TYPE_CHECKING:
    from morphlight.aia.tensorboard import AIAFitLog

# A batch's pictures are kept for their previews, so it is cut short when they hold this many pixels.
_PIXELS_IN_MEMORY = 100_000_000


class StartSource(PointSource):
    """`--start`: a start shape of `count` points for each picture, from a file named after it."""

    def __init__(self, path: Path, photos: Sequence[Path], count: int) -> None:
        def convert(written: Written) -> Float[np.ndarray, "N 2"]:
            if faults := [point for _, point in written if isinstance(point, PointsError)]:
                raise faults[0]
            if len(written) != count:
                raise PointsError(f"There are {len(written)} points, but the model has {count}.")
            return np.array([coordinates(f"Point {number}", point) for number, (_, point) in enumerate(written, 1)])

        super().__init__(path, photos, convert)


@dataclass(frozen=True)
class _Read:
    found: Found
    picture: Image.Image | None = None
    starts: Sequence[AIAStart] = ()


class _Writer(FaceWriter[tuple[AIAFace, Image.Image | None]]):
    def _new_record(self, **fields: Any) -> Record:
        return records.new_record(**fields)

    def _write_face(self, source: Path, number: int, face: tuple[AIAFace, Image.Image | None]) -> Record:
        fit, picture = face
        fields = records.face_fields(fit)
        if picture is not None:
            fields["preview"] = f"{self._unused_name(source, number)}.jpg"
            with replacing(self._made_room_for(fields["preview"])) as partial:
                preview(fit, picture).save(partial, "JPEG", quality=JPEG_QUALITY)
        return fields


def fit_pictures(
    fitter: AIAFitter,
    inputs: Sequence[Path],
    folder: str | Path,
    *,
    overwrite: bool = False,
    starts: StartSource | None = None,
    on_plan: Callable[[Plan], None] | None = None,
    on_photo: Callable[[list[Record]], None] | None = None,
) -> Outcome:
    """Do `morphlight aia fit`, without its printing. The arguments are those of `morphlight.run.fit_photos`."""
    inputs, settings = list(dict.fromkeys(Path(path).absolute() for path in inputs)), fitter.settings
    model_file, statuses = aia_path(settings.model.source), []
    content = model_bytes(model_file, fitter.model.info.digest, partial(save_aia, fitter.model))
    output = OutputFolder(Path(folder), settings, model_file, content, inputs)
    try:
        with output.claimed(overwrite), ExitStack() as stack:
            plan = plan_run(output.results, inputs, starts, by_folder=False)
            journal.prune(output.results, set(plan.photos))
            writer, began = _Writer(output, fitter.model.info.name), time.perf_counter()
            log = stack.enter_context(_open_log(output.path, fitter)) if settings.tensorboard else None
            if on_plan:
                on_plan(plan)
            try:
                for batch in _batches(fitter, plan.photos, starts):
                    for photo, faces in _solved(fitter, batch, log):
                        shown = photo.picture if settings.output.preview else None
                        fits = [face if isinstance(face, Exception) else (face, shown) for face in faces]
                        lines = writer.write(photo.found, fits)
                        statuses += [line["status"] for line in lines]
                        if on_photo:
                            on_photo(lines)
            finally:
                seconds = time.perf_counter() - began
                summary = write_summary(output.path, seconds, sum(status in FITTED for status in statuses))
            if log:
                log.add_summary(flattened(to_dict(settings)), summary_metrics(summary))
    except OSError as error:
        raise output.refusal(error) from error
    return Outcome(
        output.path, summary, plan.skipped, len(plan.lost) + sum(each in FAILED for each in statuses), seconds
    )


def _read(fitter: AIAFitter, path: Path, source: StartSource | None) -> _Read:
    fields: Record = {"source": str(path)}
    try:
        content, fields["source_hash"] = read_hashed(path)
        picture = decode(content)
        start = source(path) if source else None
        fields |= {"image_size": list(picture.size), "hints_hash": start and start.digest}
        if starts := fitter.find(picture, np.asarray(start.landmarks) if start else None):
            return _Read(Found(path, fields), picture, starts)
        fields |= {"status": "no_face", "message": NO_FACE}
    except UnreadableImage as error:
        fields |= {"status": "unreadable", "message": str(error)}
    except (PointsError, ModelError) as error:
        fields |= {"status": "error", "message": str(error)}
    except Exception as error:  # one picture must not stop the others
        fields |= error_fields(error)
    return _Read(Found(path, fields))


def _batches(fitter: AIAFitter, paths: Sequence[Path], source: StartSource | None) -> Iterator[list[_Read]]:
    batch, pixels = [], 0
    for number, path in enumerate(paths, 1):
        batch.append(photo := _read(fitter, path, source))
        pixels += photo.picture.width * photo.picture.height if photo.picture else 0
        if len(batch) >= fitter.settings.batch_size or pixels > _PIXELS_IN_MEMORY or number == len(paths):
            yield batch
            batch, pixels = [], 0


def _solved(
    fitter: AIAFitter, batch: Sequence[_Read], log: "AIAFitLog | None"
) -> Iterator[tuple[_Read, Sequence[AIAFace | Exception]]]:
    steps, row = log.new_steps() if log else None, 0
    try:
        faces = fitter.solve([start for photo in batch for start in photo.starts], steps)
    except Exception as error:  # one picture must not stop the others, so each is tried alone
        if len(batch) == 1:
            yield batch[0], [error] * len(batch[0].starts)
        else:
            yield from (solved for photo in batch for solved in _solved(fitter, [photo], log))
        return
    for photo in batch:
        first, row = row, row + len(photo.starts)
        for at in range(first, row):
            if log and steps and photo.picture and log.new_steps():
                log.add_preview(short_stem(photo.found.path), preview(faces[at], photo.picture), steps.of(at))
        yield photo, faces[first:row]


def _open_log(folder: Path, fitter: AIAFitter) -> "AIAFitLog":
    # Imported here because it is slow to load, and most runs don't ask for it.
    from morphlight.aia.tensorboard import AIAFitLog

    return AIAFitLog(folder / TENSORBOARD, fitter.settings.output.tensorboard_faces)
