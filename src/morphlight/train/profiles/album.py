"""Model-labelled photos: a crop about each head, and the fit that labels it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from jaxtyping import Bool, Float, Int, UInt8
from PIL import Image
from torch import Tensor

from morphlight.geometry.camera import Camera
from morphlight.io.whole import write_whole

CROP_MM, CROP_SIZE = 320.0, 256
LABELS = "labels.safetensors"


@dataclass(frozen=True)
class Album:
    """Photos of one `sitting` show one person with one expression. `ground` is NaN unless it is one plain colour."""

    crops: UInt8[Tensor, "N 3 S S"]
    sitting: Int[Tensor, " N"]
    ground: Float[Tensor, "N 3"]
    identity: Float[Tensor, "N K"]
    expression: Float[Tensor, "N E"]
    albedo: Float[Tensor, "N A"]
    rotation: Float[Tensor, "N 3 3"]
    translation: Float[Tensor, "N 3"]
    focal: Float[Tensor, " N"]
    centre: Float[Tensor, "N 2"]

    def __len__(self) -> int:
        return len(self.crops)

    def __getitem__(self, rows: slice | Tensor) -> "Album":
        return Album(*(values[rows] for values in vars(self).values()))

    @classmethod
    def join(cls, parts: list["Album"]) -> "Album":
        """Make one album of several."""
        return cls(*(torch.cat(values) for values in zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def camera(self) -> Camera:
        """The crops' cameras."""
        return Camera(self.rotation, self.translation, self.focal, self.centre)

    @property
    def in_studio(self) -> Bool[Tensor, " N"]:
        """Which photos have a plain ground."""
        return self.ground.isfinite().all(1)

    def save(self, folder: Path) -> None:
        """Write the crops as JPEG files, and then their labels."""
        folder.mkdir(parents=True, exist_ok=True)
        for row, crop in enumerate(self.crops):
            Image.fromarray(crop.permute(1, 2, 0).numpy()).save(folder / f"{row}.jpg", quality=88)
        labels = {name: values.contiguous() for name, values in vars(self).items() if name != "crops"}
        write_whole(folder / LABELS, safetensors.torch.save(labels))

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Album":
        """Read what `save` wrote."""
        labels = safetensors.torch.load_file(folder / LABELS, str(device))
        crops = np.stack([np.asarray(Image.open(folder / f"{row}.jpg")) for row in range(len(labels["focal"]))])
        return cls(torch.from_numpy(crops).to(device).permute(0, 3, 1, 2).contiguous(), **labels)
