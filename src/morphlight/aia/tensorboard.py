"""The AIA model in TensorBoard: a model's modes and variances, and the steps and previews of the first few fits."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from torch.utils.tensorboard import SummaryWriter

from morphlight.aia.drawing import mode_sheets
from morphlight.aia.model import AIAModel
from morphlight.report.tensorboard import FitLog, Step


class AIAFitLog(FitLog):
    """The event file of one run of `aia fit`."""

    def add_preview(self, name: str, picture: Image.Image, steps: Sequence[Step]) -> None:
        """Log a face's steps and preview, if there is still room."""
        if tag := self.add_steps(name, steps):
            self._writer.add_image(f"{tag}/preview", np.array(picture), len(steps), dataformats="HWC")


def log_model(model: AIAModel, folder: Path) -> None:
    """Log the card, pictures of the leading modes, and the share of each subspace's variance up to each mode."""
    subspaces = {"shape": model.shape.modes, "identity": model.appearance.identity}
    subspaces["illumination"] = model.appearance.illumination
    with SummaryWriter(str(folder)) as writer:
        writer.add_text("card", model.info.card)
        for name, sheet in mode_sheets(model).items():
            writer.add_image(f"modes/{name}", np.array(sheet), dataformats="HWC")
        for name, modes in subspaces.items():
            variances = modes.flatten(1).square().sum(1)
            for count, share in enumerate((variances.cumsum(0) / variances.sum()).tolist(), 1):
                writer.add_scalar(f"variance/{name}", share, count)
