"""The Active Illumination and Appearance model."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from jaxtyping import Float
from torch import Tensor, nn

from morphlight.aia.anchors import Anchors
from morphlight.aia.directions import LightMap
from morphlight.aia.shape import ShapeModel
from morphlight.aia.texture import TextureKind, TextureModel
from morphlight.io.points import Outline


@dataclass(frozen=True)
class AIAInfo:
    """What a model file says besides its tensors. `digest` is the file's SHA-256.

    `textures` are the appearance's kind, then each level's. `likeness` is the training pictures' median.
    """

    name: str
    card: str
    textures: tuple[TextureKind, ...]
    outlines: tuple[Outline, ...]
    likeness: float
    digest: str = field(default="", compare=False)


class AIAModel(nn.Module):
    """A shape model; a texture model for each level of the fit; and one for identity, light and drawing.

    `combined` are the joint modes of shape and identity coefficients. `lights` is None unless the lighting examples
    had known directions, and `anchors` is None unless the detector saw faces in the training pictures.
    """

    combined: Float[Tensor, "M K+I"]

    def __init__(
        self,
        info: AIAInfo,
        shape: ShapeModel,
        appearance: TextureModel,
        levels: Sequence[TextureModel],
        combined: Tensor,
        lights: LightMap | None,
        anchors: Anchors | None,
    ) -> None:
        super().__init__()
        self.info, self.shape, self.appearance, self.lights, self.anchors = info, shape, appearance, lights, anchors
        self.levels = nn.ModuleList(levels)
        self.register_buffer("combined", combined)

    @property
    def resolution(self) -> int:
        """The pixels across a face in the finest texture."""
        return max(kind.resolution for kind in self.info.textures)

    def forward(
        self, combined: Float[Tensor, "B M"], illumination: Float[Tensor, "B L"]
    ) -> tuple[Float[Tensor, "B N 2"], Float[Tensor, "B 1 n"]]:
        """Return the shapes and textures of combined coefficients, under a light."""
        shape, identity = (combined @ self.combined).tensor_split([len(self.shape.modes)], 1)
        return self.shape(shape), self.appearance(identity, illumination)

    def combine(self, shape: Float[Tensor, "B K"], identity: Float[Tensor, "B I"]) -> Float[Tensor, "B M"]:
        """Return the combined coefficients that come nearest to these."""
        weighted = self.combined * balance(self.shape, self.appearance)
        return torch.cat([shape, identity], 1) @ weighted.T / (weighted * self.combined).sum(1)


def balance(shape: ShapeModel, appearance: TextureModel) -> Float[Tensor, " K+I"]:
    """Return each coefficient's weight in the combined model, where shape and texture have the same total variance."""
    variances = (modes.flatten(1).square().sum(1) for modes in (shape.modes, appearance.identity))
    return torch.cat([each / each.sum() for each in variances])
