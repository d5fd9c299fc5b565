"""Finds what hides a face: patches, wider than any feature, where the photo is far from the fitted head."""

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.fit.target import CELLS, WINDOW_MM, Targets
from morphlight.geometry.constants import constant
from morphlight.render.colour import YCBCR_ROWS, luma
from morphlight.settings.schema import OcclusionSettings

_CHROMA_WEIGHT = 3.0
# Between these shares of outliers about it, a place goes from clear to hidden.
_FEW, _MOST = 0.3, 0.6
# Where no sample has a say, as on the lips, those up to so many times further away decide.
_FAR, _FAR_WEIGHT = 2.5, 0.15


def unhidden(
    drawn: Float[Tensor, "B 3 N"],
    photo: Float[Tensor, "B 3 N"],
    pixels: Float[Tensor, "B 2 N"],
    seen: Float[Tensor, "B N"],
    targets: Targets,
    settings: OcclusionSettings,
) -> Float[Tensor, "B 1 cells cells"]:
    """Return a coarse map of each window, 0 where something hides the face, from the colours of skin samples."""
    luma_error, *chroma_errors = (constant(YCBCR_ROWS, drawn) @ (drawn.clamp(0, 1) - photo)).unbind(1)
    chroma_error = torch.hypot(*chroma_errors) * ~targets.grey[:, None]

    def mean(values: Float[Tensor, "B N"]) -> Float[Tensor, "B 1"]:
        return (values * seen).sum(1, keepdim=True) / seen.sum(1, keepdim=True).clamp(min=1e-6)

    error = torch.hypot(luma_error, _CHROMA_WEIGHT * chroma_error) / mean(luma(photo)).clamp(min=0.1)
    # Like a median, the geometric mean hardly feels the outliers; unlike one, it is smooth.
    usual = mean((error + 0.01).log()).exp()
    ratio = (error / (settings.times_usual * usual).clamp(min=settings.least_contrast)) ** 4

    cell = ((pixels + 0.5) * (CELLS / targets.size[0]) - 0.5).nan_to_num().clamp(0, CELLS - 1)
    cells = constant(tuple(range(CELLS)), cell)
    across, down = (1 - (cell[..., None] - cells).abs()).clamp(min=0).unbind(1)
    votes = torch.stack([seen * ratio / (1 + ratio), seen], 1)
    counts = (down.mT[:, None] * votes[:, :, None]) @ across[:, None]
    near, far = (_blur(settings.spread_mm * times * CELLS / WINDOW_MM, cells) for times in (1, _FAR))
    outliers, count = (near @ counts @ near + _FAR_WEIGHT * far @ counts @ far).split(1, 1)
    return ((_MOST - outliers / (count + 0.02)) / (_MOST - _FEW)).clamp(0, 1)


def _blur(sigma: float, cells: Float[Tensor, " cells"]) -> Float[Tensor, "cells cells"]:
    return torch.exp(-0.5 * ((cells[:, None] - cells) / sigma).clamp(-6, 6) ** 2) / (2.5 * sigma)
