"""Random expressions, with the closed eyes and open mouths that the photos lack."""

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.model.morphable import MorphableModel

# How often each move is made, and its units at full strength.
_MOVES: list[tuple[float, dict[str, float]]] = [
    (0.25, {"eyeBlink": 1.9}),
    (0.02, {"eyeBlinkLeft": 1.9}),
    (0.02, {"eyeBlinkRight": 1.9}),
    (0.12, {"eyeWide": 1.0, "browInnerUp": 0.6, "browOuterUp": 0.6}),
    (0.12, {"eyeSquint": 0.9, "browDown": 0.8, "noseSneer": 0.4}),
    (0.2, {"eyeLookOutLeft": 1.0, "eyeLookInRight": 1.0}),
    (0.2, {"eyeLookInLeft": 1.0, "eyeLookOutRight": 1.0}),
    (0.15, {"eyeLookDown": 0.9}),
    (0.1, {"eyeLookUp": 0.9}),
    (0.25, {"jawOpen": 0.25}),
    (0.2, {"jawOpen": 0.8}),
    (0.15, {"mouthSmile": 0.9, "cheekSquint": 0.4}),
    (0.15, {"mouthUpperUp": 0.7, "mouthLowerDown": 0.7}),
    (0.08, {"mouthPucker": 0.8}),
    (0.08, {"mouthFunnel": 0.7}),
    (0.08, {"mouthStretch": 0.7, "mouthFrown": 0.5}),
]
_STRAY_SHARE, _STRAY_STRENGTH = 0.05, 0.4


class Moods:
    """Adds random moves to expressions."""

    def __init__(self, model: MorphableModel) -> None:
        self._units = model.expressions([move for _, move in _MOVES])
        self._shares = torch.tensor([share for share, _ in _MOVES])

    def __call__(self, expression: Float[Tensor, "B E"]) -> Float[Tensor, "B E"]:
        """Return other expressions about these."""
        strengths, luck = torch.rand(2, len(expression), len(_MOVES))
        stray = _STRAY_STRENGTH * torch.rand_like(expression) * (torch.rand_like(expression) < _STRAY_SHARE)
        kept = expression * (2 * torch.rand(len(expression), 1)).clamp(max=1)
        return (kept + (strengths * (luck < self._shares)) @ self._units + stray).clamp(0, 1)
