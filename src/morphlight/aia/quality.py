"""Tells a fit that a person would accept from one that they would not."""

from dataclasses import dataclass

from jaxtyping import Bool, Float
from torch import Tensor, nn
from torch.nn import functional

from morphlight.aia.features import edges
from morphlight.aia.texture import TextureModel
from morphlight.settings.aia import AIAQualitySettings

_ADVICE = "Give a closer start with --start, or train a model on pictures like this one."


@dataclass(frozen=True)
class AIAQuality:
    """The measures behind a fit's status. conf/aia_fit.yaml explains each beside its limit."""

    likeness: float
    shape_rms: float
    inside: float
    size: float

    def complaint(self, limits: AIAQualitySettings) -> str | None:
        """Return why the fit is poor, or None. A measure that is not a number fails."""
        if not self.size >= limits.min_size:
            return f"The face is only {self.size:.0f} pixels across. Use a larger picture."
        if not self.inside >= limits.min_inside:
            return f"Only {self.inside:.0%} of the points lie in the picture. Use one that shows more of the face."
        if not self.likeness >= limits.min_likeness:
            return f"What lies under the points is not like the model's faces (likeness {self.likeness:.2f}). {_ADVICE}"
        if not self.shape_rms <= limits.max_shape_rms:
            return f"The shape is {self.shape_rms:.1f} standard deviations from the model's mean. {_ADVICE}"
        return None


class Likeness(nn.Module):
    """The correlation of a texture's edges with the mean's. Light changes it far less than a bad fit does."""

    inside: Bool[Tensor, "1 S S"]
    usual: Float[Tensor, " D"]

    def __init__(self, appearance: TextureModel) -> None:
        super().__init__()
        self.sampler = appearance.sampler
        self.register_buffer("inside", functional.avg_pool2d(self.sampler.covered[None].float(), 2) == 1, False)
        self.register_buffer("usual", self._edges(appearance.mean[None])[0], persistent=False)

    def forward(self, textures: Float[Tensor, "B 1 n"]) -> Float[Tensor, " B"]:
        """Return the correlations."""
        return self._edges(textures) @ self.usual

    def _edges(self, textures: Float[Tensor, "B 1 n"]) -> Float[Tensor, "B D"]:
        maps = edges(functional.avg_pool2d(self.sampler.laid_out(textures), 2))
        return functional.normalize((maps * self.inside).flatten(1), dim=1)
