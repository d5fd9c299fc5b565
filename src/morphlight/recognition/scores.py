"""Scores between two lists of faces, whichever model described them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
_BLOCK_ROWS = 512


@dataclass(frozen=True)
class Signature:
    """What one face is recognised by: coefficients that don't change with pose or light, and its skin's detail."""

    coefficients: Float[Tensor, " K"]
    detail: Int8[Tensor, "3 H W"] | None = None
    typicality: float = 0.0
    model: str | None = None  # its hash, or the name of one that has no file

    @classmethod
    def of(cls, face: Face) -> "Signature":
        """Take shape and albedo coefficients (thesis eq. 5.1), and the detail."""
        coefficients, detail = torch.cat([face.scene.identity[0], face.scene.albedo[0]]), describe(face)
        model = face.renderer.model
        return cls(coefficients, detail, typicality(detail, model), model.info.digest or model.info.name)


def match(
    gallery: Sequence[Signature | None], probes: Sequence[Signature | None], score: ScoreName = "combined"
) -> Float[np.ndarray, "P G"]:
    """Return a row for each probe; higher is more alike. None stands for a face that wasn't fitted, and scores NaN."""
    return np.concatenate([np.empty((0, len(gallery)), np.float32), *match_blocks(gallery, probes, score)])


def match_blocks(
    gallery: Sequence[Signature | None], probes: Sequence[Signature | None], score: ScoreName
) -> Iterator[Float[np.ndarray, "rows G"]]:
    """Yield the rows of `match` a few at a time, so that no more than those are ever in memory."""
    if len({each.model for side in (gallery, probes) for each in side if each and each.model}) > 1:
        raise ValueError("These faces were fitted with different models, whose coefficients don't compare.")
    columns, enrolled = _stacked(gallery, score)
    for start in range(0, len(probes), _BLOCK_ROWS):
        block = probes[start : start + _BLOCK_ROWS]
        rows, stack = _stacked(block, score)
        scores = _scores(stack, enrolled, score).numpy() if stack and enrolled else np.empty((0, 0), np.float32)
        if scores.shape != (len(block), len(gallery)):
            scores, found = np.full((len(block), len(gallery)), np.nan, np.float32), scores
            if found.size:
                scores[np.ix_(rows, columns)] = found
        yield scores


def cosine_scores(probes: Float[Tensor, "P K"], gallery: Float[Tensor, "G K"]) -> Float[Tensor, "P G"]:
    """Return the cosine of the angle between each pair of vectors (thesis eq. 5.2)."""
    return functional.normalize(probes, dim=1) @ functional.normalize(gallery, dim=1).T


class _Stack(NamedTuple):
    coefficients: Float[Tensor, "N K"]
    details: Int8[Tensor, "N 3 H W"]
    typicality: Float[Tensor, "N 1"]


def _stacked(side: Sequence[Signature | None], score: ScoreName) -> tuple[list[int], _Stack | None]:
    """Return the places of the faces that were fitted, and their signatures as a batch."""
    places, fitted = [at for at, each in enumerate(side) if each], [each for each in side if each]
    if not fitted:
        return places, None
    details = [each.detail for each in fitted if each.detail is not None]
    if score != "coefficients" and len(details) < len(fitted):
        raise ValueError('Some faces have no skin detail. Use the score "coefficients".')
    return places, _Stack(
        torch.stack([each.coefficients for each in fitted]),
        torch.empty(0) if score == "coefficients" else torch.stack(details),
        torch.tensor([[each.typicality] for each in fitted]),
    )


def _scores(probes: _Stack, gallery: _Stack, score: ScoreName) -> Float[Tensor, "P G"]:
    cosine = cosine_scores(probes.coefficients, gallery.coefficients)
    if score == "coefficients":
        return cosine
    texture = texture_scores(probes.details, gallery.details) - _TYPICALITY_SHARE * probes.typicality
    return texture if score == "texture" else torch.lerp(texture, cosine, _COEFFICIENT_SHARE)
