"""How far fitted points are from true ones (eq. 5 and 6)."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.io.points import Outline


def point_to_point(fitted: Float[Tensor, "*batch N 2"], truth: Float[Tensor, "*batch N 2"]) -> Float[Tensor, "*batch"]:
    """Return the mean distance from each point to its true place."""
    return (fitted - truth).norm(dim=-1).mean(-1)


def point_to_curve(
    fitted: Float[Tensor, "*batch N 2"], truth: Float[Tensor, "*batch N 2"], outlines: Sequence[Outline]
) -> Float[Tensor, "*batch"]:
    """Return the mean distance from each point to the true outline that it belongs to, drawn with straight lines."""
    distances = (fitted - truth).norm(dim=-1)
    for outline in outlines:
        rows = list(outline.rows)
        starts = truth[..., None, rows, :]
        sides = truth[..., None, [*rows[1:], rows[0 if outline.closed else -1]], :] - starts
        offsets = fitted[..., rows, None, :] - starts
        along = ((offsets * sides).sum(-1) / sides.square().sum(-1).clamp(min=1e-12)).clamp(0, 1)
        distances[..., rows] = torch.amin((offsets - along[..., None] * sides).norm(dim=-1), -1)
    return distances.mean(-1)
