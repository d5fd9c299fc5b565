"""Tells a fit that a person would accept from one that they would not."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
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
    drift: float | None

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
        if self.drift is not None and not self.drift <= limits.max_drift:
            return f"The points and the detector's disagree, as on a head turned further than the model's. {_ADVICE}"
        return None


def likeness(
    appearance: TextureModel, textures: Float[Tensor, "B 1 n"], illumination: Float[Tensor, "B L"]
) -> Float[Tensor, " B"]:
    """Return the correlation of each texture's edges with those of the mean face under the same light."""
    expected = appearance(textures.new_zeros(len(textures), len(appearance.identity)), illumination)
    windows = functional.avg_pool2d(appearance.sampler.laid_out(torch.cat([textures, expected])), 2)
    inside = functional.avg_pool2d(appearance.sampler.covered[None].to(textures), 2) == 1
    seen, usual = (edges(windows) * inside).flatten(1).chunk(2)
    return functional.cosine_similarity(seen, usual)
