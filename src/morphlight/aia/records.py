"""The lines that `aia fit` writes to results.jsonl, and the faces that they stand for."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from morphlight.aia.face import AIAFace
from morphlight.aia.file import load_aia
from morphlight.aia.model import AIAModel
from morphlight.aia.quality import AIAQuality
from morphlight.run import Record, RunError, load_results
from morphlight.run.folder import model_copy
from morphlight.run.records import FORMAT_VERSION, rounded

_FIELDS = (
    "format_version", "source", "frame", "face", "status", "message", "face_count", "source_hash", "hints_hash",
    "image_size", "model", "preview", "box", "iterations", "quality", "light", "shape", "identity", "illumination",
    "combined", "landmarks",
)  # fmt: skip
_COEFFICIENTS = ("shape", "identity", "illumination")


def new_record(**fields: Any) -> Record:
    """Return a line with every field, null unless given."""
    return {**dict.fromkeys(_FIELDS), "format_version": FORMAT_VERSION, **fields}


def face_fields(face: AIAFace) -> Record:
    """Return what a line says about a fit."""
    numbers = {name: getattr(face, name) for name in (*_COEFFICIENTS, "combined", "box", "landmarks")}
    if not all(np.isfinite(values).all() for values in numbers.values()):
        raise FloatingPointError("the fit's numbers are not finite")
    numbers |= {"quality": asdict(face.quality), "light": {"direction": face.direction}}
    return {"status": face.status, "message": face.message, "iterations": face.iterations, **rounded(numbers, 4)}


class AIAResults:
    """The output folder of `aia fit`, with its own copy of the model."""

    def __init__(self, path: str | Path) -> None:
        self._results = load_results(path)
        self.file, first = self._results.file, next(self._results.records(), {})
        if "illumination" not in first:
            raise RunError(
                f"{self.file} holds no results of `morphlight aia fit`. For 3D fits, use `morphlight render`."
            )
        copy = model_copy(self._results.folder, first["model"]["hash"])
        self.model: AIAModel = load_aia(copy)
        if self.model.info.digest != first["model"]["hash"]:
            raise RunError(f"{copy} is not the model that the results were fitted with. Restore it, or fit again.")

    def faces(self) -> Iterator[tuple[Record, AIAFace]]:
        """Yield each line that holds a fit, with its face."""
        for line in self._results.faces():
            try:
                face = self._face(line)
            except (KeyError, TypeError, ValueError) as error:
                raise RunError(f"The line for {line['source']} in {self.file} is damaged. Fit it again.") from error
            yield line, face

    def _face(self, line: Record) -> AIAFace:
        model, direction = self.model, line["light"]["direction"]
        shapes = {
            "shape": len(model.shape.modes),
            "identity": len(model.appearance.identity),
            "illumination": len(model.appearance.illumination),
            "landmarks": model.shape.mean.shape,
        }
        return AIAFace(
            status=line["status"],
            message=line["message"],
            image_size=tuple(line["image_size"]),
            iterations=line["iterations"],
            quality=AIAQuality(**line["quality"]),
            direction=direction and np.array(direction, np.float32),
            model=model,
            **{name: np.asarray_chkfinite(line[name], np.float32).reshape(shape) for name, shape in shapes.items()},
        )
