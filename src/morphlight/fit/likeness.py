"""How alike two fitted faces are, on one scale whatever their poses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from morphlight.fit.face import Face
from morphlight.geometry.camera import Camera
from morphlight.recognition.scores import Signature, match

# Two views share less skin the further apart they are, and the scores of strangers fall by about this much a degree.
_SCORE_PER_DEGREE, _WIDEST_DEGREES = 0.0012, 90.0


@dataclass(frozen=True)
class Look:
    """A face's signature, and the direction that it was seen from."""

    signature: Signature
    direction: Float[Tensor, " 3"]

    @classmethod
    def of(cls, face: Face) -> "Look":
        """Describe a fit, leaving out whatever hides the face."""
        return cls(Signature.of(replace(face, target=face.masked_target)), view_direction(face.scene.camera))


def view_direction(camera: Camera) -> Float[Tensor, " 3"]:
    """Return the unit vector from one head to its camera, in the head frame."""
    return functional.normalize(-camera.translation[0] @ camera.rotation[0], dim=0)


def degrees_apart(first: Sequence[Look], second: Sequence[Look]) -> Float[Tensor, "F S"]:
    """Return the angle between each pair's views."""
    rows, columns = (torch.stack([look.direction for look in side]) for side in (first, second))
    return (rows @ columns.T).clamp(-1, 1).acos().rad2deg()


def likeness(first: Sequence[Look], second: Sequence[Look]) -> Float[Tensor, "F S"]:
    """Return each pair's recognition score, made symmetric and raised to what it would be from one direction."""
    rows, columns = ([look.signature for look in side] for side in (first, second))
    scores = torch.from_numpy(match(columns, rows) + match(rows, columns).T).nan_to_num() / 2
    return scores + _SCORE_PER_DEGREE * degrees_apart(first, second).clamp(max=_WIDEST_DEGREES)
