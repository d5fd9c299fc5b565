"""The AIA model's file: the module's `state_dict` in one safetensors file, with a versioned header."""

import hashlib
from dataclasses import replace
from pathlib import Path

import safetensors
import torch
from torch import Tensor

from morphlight.aia.anchors import Anchors
from morphlight.aia.closeups import WINDOW_SPAN
from morphlight.aia.directions import LightMap
from morphlight.aia.model import AIAInfo, AIAModel
from morphlight.aia.shape import ShapeModel
from morphlight.aia.texture import Sampler, TextureKind, TextureModel
from morphlight.model.file import ModelError, check_size, read_info, write_model_file

FORMAT_VERSION = 1
DEFAULT_MODEL = Path(__file__).with_name("default.safetensors")

_KEY = "morphlight_aia"
# Texture modes are nearly all of the file. A byte for each value, with a scale for each mode, hardly moves a fit.
_BYTES = (".identity", ".illumination")
_INDEXES = (".triangles", ".triangle")
# Axes with the same name have the same length: in the whole file, or in one texture model if they start with a dot.
_AXES = {
    "shape.mean": "N 2", "shape.modes": "K N 2", "shape.rim": "R N", "shape.triangles": "F 3",
    "lights.to_direction": "L+1 3", "lights.from_harmonics": "8 appearance.L",
    "anchors.keypoints": "6 2", "anchors.mesh": "468 2", "combined": "M K+I",
}  # fmt: skip
_TEXTURE_AXES = {
    "mean": ".C .n", "identity": ".I .C .n", "illumination": ".L .C .n", "leak": ".L .I", "slopes": "2 .C .n",
    "noise": "", "sampler.covered": ".S .S", "sampler.triangle": ".n", "sampler.barycentric": ".n 3",
    "sampler.emphasis": ".n",
}  # fmt: skip


def aia_path(source: str | Path) -> Path:
    """Return the file that a model's name or path stands for."""
    return DEFAULT_MODEL if source == "default" else Path(source).expanduser()


def save_aia(model: AIAModel, path: str | Path) -> None:
    """Write a model. The same model always gives the same bytes."""
    tensors = {}
    for name, tensor in model.state_dict().items():
        stored = tensor.cpu().float() if tensor.is_floating_point() else tensor.cpu()
        if name.endswith(_BYTES):
            scale = tensors[f"{name}.scale"] = stored.abs().amax((1, 2), keepdim=True) / 127
            stored = (stored / scale).round().to(torch.int8)
        tensors[name] = (stored.int() if name.endswith(_INDEXES) else stored).contiguous()
    write_model_file(path, tensors, model.info, _KEY, FORMAT_VERSION)


def load_aia(source: str | Path = "default") -> AIAModel:
    """Read the packaged AIA model, or one from a file."""
    path = aia_path(source)
    if not path.is_file():
        raise ModelError(f"There is no model file at {path}. Give one that `morphlight aia train` wrote.")
    try:
        check_size(path.stat().st_size)
        with safetensors.safe_open(path, "pt") as file:
            info = read_info(file.metadata() or {}, AIAInfo, _KEY, FORMAT_VERSION)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (not a dict)
        return _assembled(tensors, replace(info, digest=hashlib.sha256(path.read_bytes()).hexdigest()))
    except (safetensors.SafetensorError, ModelError, OSError) as error:
        raise ModelError(f"{path} is not a usable AIA model: {error}") from error
    except (KeyError, TypeError, IndexError, RuntimeError) as error:
        raise ModelError(f"{path} is not a usable AIA model: a tensor is missing or misshapen ({error}).") from error


def _assembled(stored: dict[str, Tensor], info: AIAInfo) -> AIAModel:
    tensors = {name: tensor for name, tensor in stored.items() if not name.endswith(".scale")}
    tensors |= {name: stored[name] * stored[f"{name}.scale"] for name in tensors if name.endswith(_BYTES)}
    tensors |= {name: stored[name].long() for name in tensors if name.endswith(_INDEXES)}
    kinds = dict(zip(["appearance", *(f"levels.{n}" for n in range(len(info.textures)))], info.textures, strict=False))
    _check(tensors, kinds, info)

    def part(prefix: str) -> dict[str, Tensor]:
        names = {name: name.rpartition(".") for name in tensors}
        return {last: tensors[name] for name, (owner, _, last) in names.items() if owner == prefix}

    appearance, *levels = (
        TextureModel(Sampler(kind, **part(f"{name}.sampler")), **part(name)) for name, kind in kinds.items()
    )
    lights = LightMap(**part("lights")) if part("lights") else None
    anchors = Anchors(**part("anchors")) if part("anchors") else None
    return AIAModel(info, ShapeModel(**part("shape")), appearance, levels, tensors["combined"], lights, anchors)


def _check(tensors: dict[str, Tensor], kinds: dict[str, TextureKind], info: AIAInfo) -> None:
    axes, points, triangles = dict(_AXES), len(tensors["shape.mean"]), tensors["shape.triangles"]
    sizes = {
        "L+1": len(tensors["appearance.illumination"]) + 1,
        "K+I": len(tensors["shape.modes"]) + len(tensors["appearance.identity"]),
    }
    indexes = [(triangles, points + len(tensors["shape.rim"]))]
    indexes += [(torch.tensor(outline.rows), points) for outline in info.outlines]
    for owner, kind in kinds.items():
        axes |= {f"{owner}.{name}": each.replace(".", f"{owner}.") for name, each in _TEXTURE_AXES.items()}
        sizes[f"{owner}.n"] = int(tensors[f"{owner}.sampler.covered"].sum())
        sizes[f"{owner}.S"] = round(kind.resolution * WINDOW_SPAN)
        sizes[f"{owner}.C"] = 4 if kind.features == "edges" else 1
        indexes.append((tensors[f"{owner}.sampler.triangle"], len(triangles)))
        if not tensors[f"{owner}.noise"] > 0:
            raise ModelError(f"{owner}.noise is not positive.")
    for name, tensor in tensors.items():
        names = axes[name].split()
        lengths = zip(names, tensor.shape, strict=False)
        expected = tuple(int(axis) if axis.isdigit() else sizes.setdefault(axis, size) for axis, size in lengths)
        if tensor.ndim != len(names) or tensor.shape != expected:
            raise ModelError(f"{name} has the shape {tuple(tensor.shape)}, which doesn't fit the axes {axes[name]}.")
        if not tensor.sum().isfinite():
            raise ModelError(f"{name} holds numbers that are not finite.")
    if len(kinds) < 2 or any(((index < 0) | (index >= count)).any() for index, count in indexes):
        raise ModelError("it has no level, or an index that points outside the model.")
