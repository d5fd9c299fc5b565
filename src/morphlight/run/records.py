"""The lines of results.jsonl."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from types import UnionType
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from morphlight.fit.face import Face
from morphlight.locate.confirmation import CrowdError
from morphlight.run.errors import WorkerError

FORMAT_VERSION = 1
STATUSES = ("ok", "poor_fit", "no_face", "unreadable", "error")
FITTED = ("ok", "poor_fit")
FAILED = ("unreadable", "error")

Record = dict[str, Any]

_FIELDS = (
    "format_version", "source", "frame", "face", "status", "message", "face_count", "person", "source_hash",
    "hints_hash", "image_size", "time", "model", "mesh", "preview", "box", "pose", "pixel_error", "iterations",
    "quality", "rotation", "translation", "intrinsics", "light", "expression", "identity", "albedo", "landmarks",
    "landmarks_3d", "gaze", "uncertainty", "mask", "likeness", "texture", "overlay", "last_frame", "convergence",
    "native",
)  # fmt: skip
# Enough to keep a projection within 0.01 px at 50 px/mm.
_DECIMALS = {
    "box": 3, "pose": 3, "rotation": 7, "translation": 5, "intrinsics": 4, "light": 6, "expression": 6,
    "identity": 6, "albedo": 5, "landmarks": 3, "landmarks_3d": 4, "pixel_error": 5, "quality": 5,
    "gaze": 4, "uncertainty": 3, "likeness": 3, "convergence": 2, "native": 7,
}  # fmt: skip

# What every reader relies on. Damage to another field fails only its own face.
_KINDS: dict[str, type | UnionType] = {
    "source": str, "frame": int | None, "face": int | None, "face_count": int, "source_hash": str | None,
    "hints_hash": str | None, "preview": str | None, "iterations": int | None, "quality": dict | None, "model": dict,
}  # fmt: skip


def new_record(**fields: Any) -> Record:
    """Return a line with every field, null unless given."""
    return {**dict.fromkeys(_FIELDS), "format_version": FORMAT_VERSION, **fields}


def face_fields(face: Face) -> Record:
    """Return what a line says about a fit. A measure that is not a number becomes null."""
    scene = face.scene
    parts = [scene.identity, scene.expression, scene.albedo, scene.light, *vars(scene.camera).values()]
    if not all(part.isfinite().all() for part in parts):
        raise FloatingPointError("the fit's numbers are not finite")
    converted = {"pose": face.pose._asdict(), "quality": asdict(face.quality)}
    if face.uncertainty:
        converted["uncertainty"] = asdict(face.uncertainty)
    numbers = {
        name: rounded(converted.get(name) or getattr(face, name), decimals) for name, decimals in _DECIMALS.items()
    }
    return {"status": face.status, "message": face.message, "iterations": face.iterations, **numbers}


def error_fields(error: Exception) -> Record:
    """Return what a line says about an exception."""
    if isinstance(error, WorkerError | CrowdError):
        return {"status": "error", "message": str(error)}
    cause = f"{type(error).__name__}: {error}".rstrip(". :")
    return {"status": "error", "message": f"{cause}. Mend the cause, then run the same command to try this one again."}


def to_line(record: Record) -> bytes:
    """Return strict JSON in ASCII, whose escapes also carry file names that are not UTF-8."""
    # Most of a line is numbers, which pydantic writes ten times as fast as `json`. It refuses such names, though.
    numbers = {name: record[name] for name in _DECIMALS if name in record}
    rest, tail = {name: record[name] for name in record if name not in numbers}, to_json(numbers, inf_nan_mode="null")
    return (compact(rest)[:-1] + b"," + tail[1:] if numbers and rest and tail.isascii() else compact(record)) + b"\n"


def compact(record: Record) -> bytes:
    """Return JSON with no spaces, spelt the same in every release."""
    return json.dumps(record, allow_nan=False, separators=(",", ":")).encode()


def from_line(line: bytes) -> Record | None:
    """Return a line's record, or None if it is torn or not one of ours."""
    try:
        record = parsed(line)
    except ValueError:
        return None
    return record if isinstance(record, dict) and isinstance(record.get("format_version"), int) else None


def damaged_field(record: Record) -> str | None:
    """Name a field that an edit has removed or spoilt, if the line can't be used without it."""
    for name, kind in _KINDS.items():
        if not isinstance(record.get(name, ...), kind):
            return name
    sound = {name: isinstance(record.get(name), str | None) for name in ("mesh", "mask", "texture", "overlay")} | {
        "status": record.get("status") in STATUSES,
        "source": "\0" not in record["source"],
        "model": isinstance(record["model"].get("hash"), str),
        "face": record["face"] is not None or record.get("status") not in FITTED,
        "quality": record["quality"] is not None or record.get("status") not in FITTED,
        "last_frame": record["frame"] is None or record.keys() >= {"last_frame", "overlay"},
    }
    return next((name for name, is_sound in sound.items() if not is_sound), None)


def parsed(line: bytes) -> Any:
    """Read JSON, or raise `ValueError`. Only the slower parser reads the escapes of a name that is not UTF-8."""
    return json.loads(line) if rb"\udc" in line else from_json(line)


def rounded(value: Any, decimals: int) -> Any:
    """Return arrays and nested numbers as short JSON values."""
    if isinstance(value, float):
        return round(value, decimals) if math.isfinite(value) else None
    if isinstance(value, np.ndarray):
        return value.astype(np.float64).round(decimals).tolist()
    if isinstance(value, Mapping):
        return {name: rounded(item, decimals) for name, item in value.items()}
    if isinstance(value, list):
        return [rounded(item, decimals) for item in value]
    return value
