"""Scores between two lists of faces, whichever model described them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int8
from torch import Tensor
from torch.nn import functional

from morphlight.fit.face import Face
from morphlight.recognition.texture import describe, texture_scores, typicality
from morphlight.settings.match import ScoreName

# Between strangers the cosine spreads several times as widely as the texture's score, so a small share still counts.
_COEFFICIENT_SHARE = 0.05
# A clear, ordinary probe correlates well with everyone. Taking that off changes no rank, and steadies a threshold.
_TYPICALITY_SHARE = 0.5


@dataclass(frozen=True)
class Signature:
    """What one face is recognised by: coefficients that don't change with pose or light, and its skin's detail."""

    coefficients: Float[Tensor, " K"]
    detail: Int8[Tensor, "3 H W"] | None = None
    typicality: float = 0.0

    @classmethod
    def of(cls, face: Face) -> "Signature":
        """Take shape and albedo coefficients (thesis eq. 5.1), and the detail."""
        coefficients, detail = torch.cat([face.scene.identity[0], face.scene.albedo[0]]), describe(face)
        return cls(coefficients, detail, typicality(detail, face.renderer.model))


def match(
    gallery: Sequence[Signature | None], probes: Sequence[Signature | None], score: ScoreName = "combined"
) -> Float[np.ndarray, "P G"]:
    """Return a row for each probe; higher is more alike. None stands for a face that wasn't fitted, and scores NaN."""
    scores = np.full((len(probes), len(gallery)), np.nan, np.float32)
    rows, columns = ({at: each for at, each in enumerate(side) if each is not None} for side in (probes, gallery))
    if rows and columns:
        scores[np.ix_(list(rows), list(columns))] = _scores([*rows.values()], [*columns.values()], score).numpy()
    return scores


def cosine_scores(probes: Float[Tensor, "P K"], gallery: Float[Tensor, "G K"]) -> Float[Tensor, "P G"]:
    """Return the cosine of the angle between each pair of vectors (thesis eq. 5.2)."""
    return functional.normalize(probes, dim=1) @ functional.normalize(gallery, dim=1).T


def _scores(probes: list[Signature], gallery: list[Signature], score: ScoreName) -> Float[Tensor, "P G"]:
    cosine = cosine_scores(*(torch.stack([each.coefficients for each in side]) for side in (probes, gallery)))
    if score == "coefficients":
        return cosine
    typical = torch.tensor([[each.typicality] for each in probes])
    texture = texture_scores(_details(probes), _details(gallery)) - _TYPICALITY_SHARE * typical
    return texture if score == "texture" else torch.lerp(texture, cosine, _COEFFICIENT_SHARE)


def _details(signatures: list[Signature]) -> Int8[Tensor, "N 3 H W"]:
    details = [each.detail for each in signatures if each.detail is not None]
    if len(details) < len(signatures):
        raise ValueError('Some faces have no skin detail. Use the score "coefficients".')
    return torch.stack(details)
