"""morphlight: 3D shape, skin colour, pose and light from photos of faces."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from morphlight.aia import AIAFitter, train_aia
    from morphlight.fit.face import Face, Pose
    from morphlight.fit.fitter import Fitter
    from morphlight.fit.merging import merged_texture
    from morphlight.geometry.camera import Camera
    from morphlight.model.file import load_model, save_model
    from morphlight.model.morphable import MorphableModel, Scene
    from morphlight.render.harmonics import SphericalHarmonics
    from morphlight.render.phong import Phong
    from morphlight.render.renderer import Renderer
    from morphlight.track import track_video

_HOMES = {
    "AIAFitter": "aia",
    "Camera": "geometry.camera",
    "Face": "fit.face",
    "Fitter": "fit.fitter",
    "MorphableModel": "model.morphable",
    "Phong": "render.phong",
    "Pose": "fit.face",
    "Renderer": "render.renderer",
    "Scene": "model.morphable",
    "SphericalHarmonics": "render.harmonics",
    "load_model": "model.file",
    "merged_texture": "fit.merging",
    "save_model": "model.file",
    "track_video": "track",
    "train_aia": "aia",
}
__all__ = [
    "AIAFitter",
    "Camera",
    "Face",
    "Fitter",
    "MorphableModel",
    "Phong",
    "Pose",
    "Renderer",
    "Scene",
    "SphericalHarmonics",
    "load_model",
    "merged_texture",
    "save_model",
    "track_video",
    "train_aia",
]


def __getattr__(name: str) -> Any:
    # Loading on first use keeps torch's import out of `morphlight --help`.
    if name not in _HOMES:
        raise AttributeError(f"module 'morphlight' has no attribute {name!r}")
    return getattr(import_module(f"morphlight.{_HOMES[name]}"), name)
