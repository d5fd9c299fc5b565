"""From the detector's points to a start in any markup, by where the two lay on the training pictures."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from morphlight.aia.shape import undo
from morphlight.geometry.procrustes import align
from morphlight.locate import Detection

# A point of the markup follows the mesh's points within about this many face sizes.
_REACH = 0.05


class Anchors(nn.Module):
    """The usual places of the detector's six key points, and of its face mesh, beside the mean shape."""

    keypoints: Float[Tensor, "6 2"]
    mesh: Float[Tensor, "468 2"]

    def __init__(self, keypoints: Tensor, mesh: Tensor) -> None:
        super().__init__()
        self.register_buffer("keypoints", keypoints)
        self.register_buffer("mesh", mesh)

    @classmethod
    def learn(cls, mean: Float[Tensor, "N 2"], seen: Sequence[tuple[Tensor, Detection]]) -> "Anchors | None":
        """Learn from pairs of a picture's points and its detection. None if no detection has a mesh."""
        places = [
            undo(align(mean, points), torch.cat([_tensor(found.keypoints), _tensor(found.points)]))
            for points, found in seen
            if found.points is not None
        ]
        return cls(*torch.stack(places).median(0).values.tensor_split([6])) if places else None

    def forward(self, mean: Float[Tensor, "N 2"], found: Detection) -> Float[Tensor, "N 2"]:
        """Return the mean shape placed on a detection, and bent to its mesh if it has one."""
        if found.points is None:
            return align(self.keypoints, _tensor(found.keypoints).to(mean))(mean)
        mesh = _tensor(found.points).to(mean)
        placement = align(self.mesh, mesh)
        pull = (-((torch.cdist(mean, self.mesh) / _REACH) ** 2) / 2).softmax(1)
        return placement(mean + pull @ (undo(placement, mesh) - self.mesh))


def _tensor(points: object) -> Float[Tensor, "N 2"]:
    return torch.as_tensor(points, dtype=torch.float32)[:, :2]
