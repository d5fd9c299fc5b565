"""The Mahalanobis prior (thesis eq. 3.16), on the light, expression and camera distance too."""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.model.morphable import MorphableModel, Scene
from morphlight.render.light import Light
from morphlight.settings.schema import PriorSettings

# A smile moves many units at once. Charged for each, a fit would rather drop the jaw or change the identity.
_SMILES = (
    {"mouthSmile": 1.0, "cheekSquint": 0.4, "eyeSquint": 0.3},
    {"mouthSmile": 0.3, "mouthUpperUp": 0.8, "mouthLowerDown": 0.8},
)
# Both eyes close or turn together, and often all the way.
_EYE_MOVES = (
    {"eyeBlink": 1.0},
    {"eyeLookUp": 1.0},
    {"eyeLookDown": 1.0},
    {"eyeLookOutLeft": 1.0, "eyeLookInRight": 1.0},
    {"eyeLookInLeft": 1.0, "eyeLookOutRight": 1.0},
)


@dataclass(frozen=True)
class Gaussian:
    """The cost ``(x - mean) @ precision @ (x - mean) + sparsity @ |x|``."""

    mean: Float[Tensor, " P"]
    precision: Float[Tensor, "P P"]
    sparsity: Float[Tensor, " P"]

    def parts(self, values: Float[Tensor, "B P"]) -> tuple[Float[Tensor, "B P"], Float[Tensor, "B P"]]:
        """Return each value's part of the cost, and half the cost's gradient."""
        offset = values - self.mean
        # At zero the slope is that of the positive side, which is the side that the bounds allow.
        pull, slope = offset @ self.precision, torch.where(values < 0, -self.sparsity, self.sparsity)
        return offset * pull + slope * values, pull + slope / 2


class Prior:
    """How unlikely a scene is, whatever the photo shows. Calling it gives one loss for each face."""

    def __init__(self, model: MorphableModel, light: Light, settings: PriorSettings) -> None:
        like = model.mean_shape

        def gaussian(mean: Tensor, root: Tensor, sparsity: Tensor | float = 0.0) -> Gaussian:
            return Gaussian(mean.to(like), root.to(like).T @ root.to(like), sparsity * torch.ones_like(mean).to(like))

        def independent(count: int, weight: float) -> Gaussian:
            return gaussian(torch.zeros(count), torch.eye(count) * math.sqrt(weight))

        names = model.info.expression_names
        own = torch.eye(len(names))
        twins = own[[names.index(_twin(name)) if _twin(name) in names else row for row, name in enumerate(names)]]
        # Each pair appears twice.
        asymmetry = (own - twins) / (settings.expression_asymmetry_sigma * math.sqrt(2))
        moves = torch.cat(
            [settings.smile_sigma * model.expressions(_SMILES), settings.eye_sigma * model.expressions(_EYE_MOVES)]
        )
        covariance = (own / settings.expression_sigma**2 + asymmetry.T @ asymmetry).inverse() + moves.T @ moves
        self.blocks = {
            "light": gaussian(light.neutral, light.prior_root),
            "log_distance": gaussian(
                torch.tensor([math.log(settings.distance_mm)]), torch.eye(1) / settings.log_distance_sigma
            ),
            "expression": gaussian(
                torch.zeros(len(names)),
                torch.linalg.cholesky(covariance).inverse(),
                settings.expression_sparsity * (model.expression_bounds[0] == 0),
            ),
            "identity": independent(len(model.identity_basis), settings.identity_weight),
            "albedo": independent(len(model.albedo_basis), settings.albedo_weight),
        }

    def __call__(self, scene: Scene) -> Float[Tensor, " B"]:
        """Return each face's cost, differentiable in everything in the scene."""
        values = {**vars(scene), "log_distance": scene.camera.translation[:, 2:].log()}
        with torch.autocast(scene.light.device.type, enabled=False):
            parts = [block.parts(values[name].to(block.mean.dtype))[0] for name, block in self.blocks.items()]
        return torch.cat(parts, 1).sum(1)


def _twin(name: str) -> str:
    """Return the ARKit unit that usually moves with this one."""
    if name in ("jawLeft", "jawRight", "mouthLeft", "mouthRight"):
        return name
    # Both eyes look the same way, which is inwards for one and outwards for the other.
    for first, second in (("LookIn", "LookOut"), ("Left", "Right")):
        name = name.replace(first, second) if first in name else name.replace(second, first)
    return name
