"""Tells a fit that a person would accept from one that they would not."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn
from torch.nn import functional

from morphlight.aia.features import edges
from morphlight.aia.regions import region_weights
from morphlight.aia.shape import ShapeModel
from morphlight.aia.texture import TextureModel
from morphlight.settings.aia import AIAQualitySettings

_PARTS = 7
# A part with less than this share of it in the picture is not judged.
_SHOWN = 0.7
_ADVICE = "Give a closer start with --start, or train a model on pictures like this one."


@dataclass(frozen=True)
class AIAQuality:
    """The measures behind a fit's status. conf/aia_fit.yaml explains each beside its limit."""

    likeness: float
    shape_rms: float
    inside: float
    size: float
    drift: float | None
    # None in results that were stored without them.
    agreement: float | None = None
    weakest_part: float | None = None

    def complaint(self, limits: AIAQualitySettings) -> str | None:
        """Return why the fit is poor, or None. A measure that is not a number fails."""
        if not self.size >= limits.min_size:
            return f"The face is only {self.size:.0f} pixels across. Use a larger picture."
        if not self.inside >= limits.min_inside:
            return f"Only {self.inside:.0%} of the points lie in the picture. Use one that shows more of the face."
        if not self.likeness >= limits.min_likeness:
            return f"What lies under the points is not like the model's faces (likeness {self.likeness:.2f}). {_ADVICE}"
        if self.agreement is not None and not self.agreement >= limits.min_agreement:
            return f"Too few of the face's edges lie where the points put them, as in very hard light. {_ADVICE}"
        weakest = limits.min_weakest_part + limits.unconfirmed_margin * (self.drift is None)
        if self.weakest_part is not None and not self.weakest_part >= weakest:
            return f"A part of the face is misplaced, hidden, or lost in shadow. {_ADVICE}"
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


class Agreement(nn.Module):
    """Compares the finest level's textures with the model's, over the whole face and part by part.

    `likeness` is blurred and leaves out the outline, so it passes a jaw on the background or a mouth on a shadow.
    """

    encoder: Float[Tensor, "I+L Cn"]
    parts: Float[Tensor, "n parts"]

    def __init__(self, shape: ShapeModel, texture: TextureModel) -> None:
        super().__init__()
        self.texture = texture
        places = texture.sampler.places(shape, shape.mean[None])[0].T
        self.register_buffer("encoder", texture.encoder(), persistent=False)
        self.register_buffer("parts", region_weights(shape.mean, places, _PARTS).square().T, persistent=False)

    def forward(
        self, textures: Float[Tensor, "B C n"], shown: Bool[Tensor, "B n"]
    ) -> tuple[Float[Tensor, " B"], Float[Tensor, " B"]]:
        """Return the correlation with the mean face in the same light, and the worst part's with the fitted face."""
        coefficients = (textures - self.texture.mean).flatten(1) @ self.encoder.T
        identity, illumination = coefficients.tensor_split([len(self.texture.identity)], 1)
        usual, own = (self.texture(each, illumination) * shown[:, None] for each in (0 * identity, identity))
        seen = textures * shown[:, None]
        both, first, second = ((a * b).sum(1) @ self.parts for a, b in ((seen, own), (seen, seen), (own, own)))
        judged = shown.to(seen) @ self.parts > _SHOWN * self.parts.sum(0)
        weakest = torch.where(judged, both * (first * second + 1e-9).rsqrt(), 1).amin(1)
        return functional.cosine_similarity(seen.flatten(1), usual.flatten(1)), weakest
