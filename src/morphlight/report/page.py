"""report.html: one page for a results folder, which works from disk and asks nothing of the network."""

import base64
import hashlib
import json
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from jaxtyping import Shaped

from morphlight.io.whole import write_whole
from morphlight.model.morphable import MorphableModel
from morphlight.run.errors import RunError
from morphlight.run.marker import REPORT, is_report
from morphlight.run.records import FITTED, Record, rounded
from morphlight.run.results import Results, load_results

_SCRIPTS = ("data.js", "figures.js", "head.js", "detail.js", "grid.js")
_SHOWN = ("source", "frame", "time", "face", "status", "message", "preview", "overlay", "pixel_error", "iterations")


def write_report(folder: str | Path, model: MorphableModel | None = None) -> Path:
    """Write the report of a results folder into it. `model` saves reading the folder's own copy again."""
    results = load_results(folder)
    file = results.folder / REPORT
    if file.exists() and not is_report(file):
        raise RunError(f"{file} is not morphlight's, so no report was written. Move it away to get one.")
    web = files(__package__) / "web"
    style = (web / "style.css").read_text("utf-8")
    script = "\n".join((web / name).read_text("utf-8") for name in _SCRIPTS)
    rows = list(_rows(results))
    data: dict[str, Any] = {"folder": results.folder.resolve().name, "rows": rows}
    if any("coefficients" in row for row in rows):
        data["model"] = _model(model or results.model)
    page = Template((web / "page.html").read_text("utf-8")).substitute(
        style=style,
        style_hash=_policy_hash(style),
        script=script,
        script_hash=_policy_hash(script),
        # With no < in it, nothing that a user named can end the element that holds the data.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    write_whole(file, page.encode())
    return file


def _rows(results: Results) -> Iterator[Record]:
    for record in results.records():
        row = {name: record[name] for name in _SHOWN if record.get(name) is not None}
        if record["status"] in FITTED:
            try:
                row |= _fit(record)
            except (KeyError, TypeError, ValueError, AttributeError):
                row |= {"status": "error", "message": "This line of results.jsonl is damaged. Fit the photo again."}
        yield row


def _fit(record: Record) -> Record:
    coefficients = [*record["identity"], *record["expression"].values(), *record["albedo"]]
    fit = {
        "pose": rounded([record["pose"][angle] for angle in ("yaw", "pitch", "roll")], 1),
        "light": rounded(record["light"]["direction"], 3),
        "quality": record["quality"],
        "convergence": record.get("convergence"),
        "coefficients": _packed(np.array(coefficients, np.float32), np.int16),
    }
    if not record["preview"]:
        landmarks = np.array(record["landmarks"], np.float32)
        fit["landmarks"] = _packed(landmarks - (landmarks.min(0) + landmarks.max(0)) / 2, np.int8)
    return fit


def _model(model: MorphableModel) -> dict[str, Any]:
    """Each basis has its mean first. Eight bits would do for colour, but would make the surface rough."""
    textures = [model.mean_albedo[None], model.albedo_basis]
    shapes = [model.mean_shape[None], model.identity_basis, model.expression_basis]
    return {
        "triangles": _base64(model.triangles.numpy().astype("<u4")),
        "shape": [_packed(mode.numpy(), np.int16) for modes in shapes for mode in modes],
        "colour": [_packed(mode.numpy(), np.int8) for modes in textures for mode in model.vertex_colours(modes)],
        "expressions": model.info.expression_names,
    }


def _packed(values: Shaped[np.ndarray, "*shape"], kind: type[np.int8 | np.int16]) -> tuple[float, int, str]:
    """Return a step, a size in bytes, and the whole numbers of that size which count such steps."""
    step, stored = float(f"{np.abs(values).max() / (np.iinfo(kind).max - 4) or 1:.5g}"), np.dtype(kind)
    if not np.isfinite(step):
        raise ValueError("the numbers are not finite")
    return step, stored.itemsize, _base64((values / step).round().astype(stored.newbyteorder("<")))


def _base64(values: Shaped[np.ndarray, "*shape"]) -> str:
    return base64.b64encode(values.tobytes()).decode()


def _policy_hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
