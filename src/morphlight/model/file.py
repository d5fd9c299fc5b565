"""The model file: one safetensors file, so that loading a model never runs its code."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import safetensors
import safetensors.torch
import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from morphlight.geometry.mesh import triangle_areas
from morphlight.io.whole import write_whole
from morphlight.model.cache import cached_import, is_imported_on_use
from morphlight.model.morphable import TENSOR_SHAPES, ModelInfo, MorphableModel

Info = TypeVar("Info")

FORMAT_VERSION = 1
DEFAULT_MODEL = Path(__file__).with_name("default.safetensors")
MAX_MODEL_BYTES = 2 * 10**9

_HALF_PRECISION = {"identity_basis", "expression_basis", "albedo_basis", "mean_albedo", "region_weights"}
_INDEXES = {
    "triangles": "vertices",
    "uv_triangles": "UVs",
    "landmark_triangle": "triangles",
    "detector_triangle": "triangles",
    "detector_index": "network outputs",
}
_REQUIRED_REGIONS = {"face", "sampling", "contour"}
_MAY_BE_EMPTY = {"albedo modes", "detector points", "view terms"}
_LARGEST_VALUE = 1e6
_OTHER_MAKERS = (".pkl", ".npz", ".mat", ".h5")


class ModelError(ValueError):
    """A model file that cannot be used; the message says why."""


def model_path(source: str | Path) -> Path:
    """Return the file that a model's name or path stands for."""
    if is_imported_on_use(source):
        return cached_import(source)
    return DEFAULT_MODEL if source == "default" else Path(source).expanduser()


def save_model(model: MorphableModel, path: str | Path) -> None:
    """Write a model. The same model always gives the same bytes, and one that could not be read back is refused."""
    tensors = {name: _stored(name, tensor) for name, tensor in model.state_dict().items()}
    _check({name: _loaded(name, tensor) for name, tensor in tensors.items()}, model.info)
    write_model_file(path, tensors, model.info, "morphlight", FORMAT_VERSION)


def write_model_file(path: str | Path, tensors: dict[str, Tensor], info: object, key: str, version: int) -> None:
    """Write tensors and a dataclass that describes them, whole or not at all. `key` tells the kind of model."""
    header = TypeAdapter(type(info)).dump_python(info, mode="json", exclude={"digest"})
    if header.get("native") is None:
        header.pop("native", None)
    # One key, because safetensors writes several in no fixed order.
    metadata = {key: json.dumps({"format_version": version, **header})}
    write_whole(Path(path), safetensors.torch.save(tensors, metadata))


def load_model(source: str | Path = "default") -> MorphableModel:
    """Read the packaged model, or one from a file. `ict`, `gnm` or a folder of either is imported on its first use."""
    path = model_path(source)
    if is_imported_on_use(source) and not path.is_file():
        # The importers build on the renderer and the detector, which build on this file.
        from morphlight.train.importers.first_use import import_to_cache

        import_to_cache(source, path)
    if not path.is_file():
        raise ModelError(f"There is no model file at {path}. Use default, ict, gnm or the path of a .safetensors file.")
    try:
        check_size(path.stat().st_size)
        with safetensors.safe_open(path, "pt") as file:
            info = read_info(file.metadata() or {}, ModelInfo, "morphlight", FORMAT_VERSION)
            tensors = {name: _loaded(name, file.get_tensor(name)) for name in TENSOR_SHAPES}
        _check(tensors, info)
    except (safetensors.SafetensorError, ModelError, OSError) as error:
        advice = " Another maker's model must go through `morphlight model import`." * (path.suffix in _OTHER_MAKERS)
        raise ModelError(f"{path} is not a usable morphlight model: {str(error).rstrip('.')}.{advice}") from error
    return MorphableModel(tensors, replace(info, digest=hashlib.sha256(path.read_bytes()).hexdigest()))


def check_size(size: float) -> None:
    """Refuse a model that takes too many bytes, on disk or unpacked."""
    if size > MAX_MODEL_BYTES:
        raise ModelError(f"it takes {size / 1e9:.3g} GB, and the limit is {MAX_MODEL_BYTES / 1e9:g} GB.")


def _stored(name: str, tensor: Tensor) -> Tensor:
    if name in _INDEXES:
        return tensor.cpu().int()
    if tensor.is_floating_point():
        return tensor.cpu().to(torch.float16 if name in _HALF_PRECISION else torch.float32)
    return tensor.cpu()


def _loaded(name: str, tensor: Tensor) -> Tensor:
    if tensor.is_complex() or tensor.is_floating_point() == (name in _INDEXES or name == "identity_symmetric"):
        raise ModelError(f"{name} holds numbers of the wrong type, {tensor.dtype}.")
    if name in _INDEXES:
        return tensor.long()
    return tensor.bool() if name == "identity_symmetric" else tensor.to(torch.float32, copy=True)


def read_info(metadata: dict[str, str], kind: type[Info], key: str, version: int) -> Info:
    """Return the description that `write_model_file` stored, if its format is no newer than `version`."""
    try:
        header = json.loads(metadata[key])
        if header["format_version"] > version:
            raise ModelError(f"its format, version {header['format_version']}, needs a newer morphlight.")
        return TypeAdapter(kind).validate_python(header)
    except (KeyError, TypeError, RecursionError, json.JSONDecodeError, ValidationError) as error:
        raise ModelError(f"it has no valid {key} header.") from error


def _check(tensors: dict[str, Tensor], info: ModelInfo) -> None:
    sizes = {"expressions": len(info.expression_names), "regions": len(info.region_names), "network outputs": 468}
    for name, axes in TENSOR_SHAPES.items():
        tensor = tensors[name]
        expected = tuple(
            axis if isinstance(axis, int) else sizes.setdefault(axis, size)
            for axis, size in zip(axes, tensor.shape, strict=False)
        )
        if tensor.ndim != len(axes) or tensor.shape != expected:
            raise ModelError(f"{name} has the shape {tuple(tensor.shape)}, which doesn't fit the axes {axes}.")
        if tensor.is_floating_point() and not tensor.sum().isfinite():
            raise ModelError(f"{name} holds numbers that are not finite.")
        if tensor.is_floating_point() and tensor.numel() and max(tensor.max(), -tensor.min()) > _LARGEST_VALUE:
            raise ModelError(f"{name} holds numbers too large for a head.")
    if empty := [axis for axis, size in sizes.items() if not size and axis not in _MAY_BE_EMPTY]:
        raise ModelError(f"it has no {empty[0]}.")
    for name, axis in _INDEXES.items():
        if ((tensors[name] < 0) | (tensors[name] >= sizes[axis])).any():
            raise ModelError(f"{name} points outside the model's {axis}.")
    lower, upper = tensors["expression_bounds"]
    if (lower > upper).any():
        raise ModelError("expression_bounds has a lower bound above its upper one.")
    if missing := _REQUIRED_REGIONS - set(info.region_names):
        raise ModelError(f"it lacks the regions {', '.join(sorted(missing))}.")
    weights = dict(zip(info.region_names, tensors["region_weights"], strict=True))
    if len(weights) < len(info.region_names) or len(set(info.expression_names)) < len(info.expression_names):
        raise ModelError("two of its regions or expressions have the same name.")
    if tensors["region_weights"].min() < 0:
        raise ModelError("region_weights holds negative numbers.")
    areas = triangle_areas(tensors["mean_shape"], tensors["triangles"]) > 1e-6
    for name in sorted(_REQUIRED_REGIONS):
        if not (weights[name][tensors["triangles"][areas]] > 0).any():
            raise ModelError(f"its region {name} covers nothing.")
    if info.native and not info.native.suits(sizes["identity modes"], sizes["expressions"], sizes["albedo modes"]):
        raise ModelError("what it says of its source's coefficients doesn't fit its modes.")
