"""A fitted face."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.fit.quality import Quality
from morphlight.fit.target import WINDOW_MM, Targets
from morphlight.geometry.camera import Camera
from morphlight.geometry.rotations import angles_from_rotation, rotation_from_angles
from morphlight.io.meshes import Mesh
from morphlight.model.morphable import Scene
from morphlight.render.renderer import Renderer


class Pose(NamedTuple):
    """Degrees. Positive yaw turns the nose to the picture's right, pitch looks down, and roll is anticlockwise."""

    yaw: float
    pitch: float
    roll: float


@dataclass(frozen=True, eq=False)
class Face:
    """One face's fit, on the CPU. `scene` is a batch of one, whose camera is that of the whole picture."""

    status: Literal["ok", "poor_fit"]
    message: str | None
    image_size: tuple[int, int]
    iterations: int
    quality: Quality
    scene: Scene = field(repr=False)
    renderer: Renderer = field(repr=False)
    target: Targets = field(repr=False)

    @property
    def pose(self) -> Pose:
        """The head's angles."""
        return Pose(*angles_from_rotation(self.scene.camera.rotation[0]).rad2deg().tolist())

    @property
    def rotation(self) -> Float[np.ndarray, "3 3"]:
        """From the head frame to the camera frame."""
        return self.scene.camera.rotation[0].numpy()

    @property
    def translation(self) -> Float[np.ndarray, " 3"]:
        """The head's origin in the camera frame, in millimetres."""
        return self.scene.camera.translation[0].numpy()

    @property
    def intrinsics(self) -> Float[np.ndarray, "3 3"]:
        """The camera's calibration matrix."""
        return self.scene.camera.intrinsics[0].numpy()

    @property
    def identity(self) -> Float[np.ndarray, " K"]:
        """Shape coefficients, in standard deviations."""
        return self.scene.identity[0].numpy()

    @property
    def albedo(self) -> Float[np.ndarray, " A"]:
        """Skin colour coefficients, in standard deviations."""
        return self.scene.albedo[0].numpy()

    @property
    def expression(self) -> dict[str, float]:
        """Each expression's weight, by name."""
        return dict(zip(self.renderer.model.info.expression_names, self.scene.expression[0].tolist(), strict=True))

    @property
    def light(self) -> dict[str, object]:
        """The main light's `direction`, and the light model's own parameters."""
        return self.renderer.light.describe(self.scene.light[0])

    @property
    def pixel_error(self) -> float:
        """The RMS difference between re-render and photo over the face, on a 0-1 scale."""
        return self.quality.pixel_error

    @cached_property
    def vertices(self) -> Float[Tensor, "1 V 3"]:
        """The mesh's vertices in the head frame, expression included."""
        return self.renderer.model.vertices(self.scene.identity, self.scene.expression)

    @property
    def landmarks_3d(self) -> Float[np.ndarray, "68 3"]:
        """The 68 Multi-PIE points in the head frame."""
        model = self.renderer.model
        return model.landmarks.on(self.vertices, model.triangles)[0].numpy()

    @property
    def landmarks(self) -> Float[np.ndarray, "68 2"]:
        """The 68 Multi-PIE points in the picture, hidden ones too."""
        return self.scene.camera.project(torch.from_numpy(self.landmarks_3d)[None])[0].numpy()

    @property
    def box(self) -> Float[np.ndarray, " 4"]:
        """Left, top, right and bottom of the landmarks."""
        landmarks = self.landmarks
        return np.concatenate([landmarks.min(0), landmarks.max(0)])

    @property
    def window_camera(self) -> Camera:
        """The camera of the window that was fitted, `target.image`."""
        return self.scene.camera.resampled(self.target.corner, self.target.zoom)

    def mesh(self) -> Mesh:
        """Return the head, coloured with its albedo."""
        model = self.renderer.model
        colours = model.vertex_colours(model.texture(self.scene.albedo)).clamp(0, 1)
        return Mesh(self.vertices[0].numpy().copy(), model.triangles.numpy().copy(), colours[0].numpy())

    def save(self, path: str | Path) -> None:
        """Write the coloured head as .obj, .ply or .glb."""
        self.mesh().save(path)

    def render(
        self, *, yaw: float | None = None, pitch: float | None = None, roll: float | None = None, size: int = 512
    ) -> Float[Tensor, "3 size size"]:
        """Draw the head under its fitted light, on black. Angles that are left out keep their fitted values."""
        angles = [
            math.radians(old if new is None else new) for new, old in zip((yaw, pitch, roll), self.pose, strict=True)
        ]
        distance = self.scene.camera.translation.norm(dim=1)
        camera = Camera(
            rotation_from_angles(torch.tensor([angles])),
            distance[:, None] * torch.tensor([0.0, 0, 1]),
            distance * size / (1.3 * WINDOW_MM),
            torch.full((1, 2), (size - 1) / 2),
        )
        return self.renderer(replace(self.scene, camera=camera), (size, size)).image[0].clamp(0, 1)
