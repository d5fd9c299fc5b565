"""All that the file formats are told about a head."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Float
from PIL import Image

from morphlight.export.lamp import TOWARDS_CAMERA
from morphlight.fit.face import Face
from morphlight.fit.merging import merged_texture
from morphlight.geometry.precision import full_precision
from morphlight.io.images import to_picture


@dataclass(frozen=True)
class Motion:
    """A face's frames, in seconds and in the camera frame."""

    time: Float[np.ndarray, " T"]
    rotation: Float[np.ndarray, "T 3 3"]
    translation: Float[np.ndarray, "T 3"]
    focal: Float[np.ndarray, " T"]
    expression: Float[np.ndarray, "T E"]
    light_direction: Float[np.ndarray, "T 3"]

    def __post_init__(self) -> None:
        if not all(np.isfinite(values).all() for values in vars(self).values()):
            raise ValueError("An animation's numbers must all be finite.")
        if not len(self.time) or self.time[0] < 0 or (np.diff(self.time) < 0).any():
            raise ValueError("An animation needs at least one frame, with times that start at 0 or later and rise.")

    @classmethod
    def of(cls, faces: Sequence[Face], times: Sequence[float]) -> "Motion":
        """Gather one person's fits, such as those of `track_video`."""
        rows = [
            (
                time,
                face.rotation,
                face.translation,
                face.intrinsics[0, 0],
                face.scene.expression[0].numpy(),
                face.light["direction"] or TOWARDS_CAMERA,
            )
            for face, time in zip(faces, times, strict=True)
        ]
        if not rows:
            raise ValueError("An animation needs at least one frame.")
        return cls(*map(np.array, zip(*rows, strict=True)))


@dataclass(frozen=True)
class Asset:
    """A fit, which gives the shape, the camera and the light; its sRGB texture; and for a video its motion."""

    face: Face
    texture: Image.Image
    motion: Motion | None = None

    @classmethod
    @full_precision()
    def of(
        cls,
        faces: Face | Sequence[Face],
        *,
        texture_size: int = 1024,
        surface: Literal["photo", "model"] = "photo",
        motion: Motion | None = None,
    ) -> "Asset":
        """Texture a face. Of several fits of one person, all give the skin, and the first gives the rest."""
        faces = [faces] if isinstance(faces, Face) else faces
        if not faces:
            raise ValueError("An asset needs at least one face.")
        if surface == "photo" and len(faces) > 1:
            texture = merged_texture(faces, texture_size)
        else:
            texture = faces[0].texture(texture_size, surface)
        # A picture made from numbers has no EXIF or other trace of the photo's file.
        return cls(faces[0], to_picture(texture), motion)
