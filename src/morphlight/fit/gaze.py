"""Where a fitted face looks."""

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.geometry.procrustes import align
from morphlight.model.morphable import MorphableModel, Scene


def gaze_direction(model: MorphableModel, scene: Scene) -> Float[Tensor, "B 3"] | None:
    """Return the eyeballs' mean axis in the camera frame, or None for a model without eyes."""
    if "eyes" not in model.info.region_names:
        return None
    rows = (model.region("eyes") > 0.5).nonzero()[:, 0]
    resting = model.mean_shape[None, rows]
    moved = resting + torch.einsum("be,evc->bvc", scene.expression, model.expression_basis[:, rows])
    eyes = [side * resting[0, :, 0] > 0 for side in (-1, 1)]
    ahead = torch.stack([align(resting[:, eye], moved[:, eye]).rotation[..., 2:] for eye in eyes]).sum(0)
    return torch.nn.functional.normalize((scene.camera.rotation @ ahead)[..., 0], dim=1)
