"""Least-squares similarity alignment of point sets (Umeyama, 1991)."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor


@dataclass(frozen=True)
class Similarity:
    """``scale * rotation @ point + translation``."""

    scale: Float[Tensor, "*batch"]
    rotation: Float[Tensor, "*batch D D"]
    translation: Float[Tensor, "*batch D"]

    def __call__(self, points: Float[Tensor, "*batch N D"]) -> Float[Tensor, "*batch N D"]:
        """Move points."""
        return self.scale[..., None, None] * points @ self.rotation.mT + self.translation[..., None, :]

    def then(self, second: "Similarity") -> "Similarity":
        """Return this move followed by another."""
        shift = second(self.translation[..., None, :])[..., 0, :]
        return Similarity(self.scale * second.scale, second.rotation @ self.rotation, shift)


def align(source: Float[Tensor, "*#batch N D"], target: Float[Tensor, "*#batch N D"]) -> Similarity:
    """Return the similarity, never a reflection, that brings `source` nearest to `target`."""
    source_mean, target_mean = source.mean(-2, keepdim=True), target.mean(-2, keepdim=True)
    centred = source - source_mean
    left, singular, right = torch.linalg.svd((target - target_mean).mT @ centred)
    signs = torch.ones_like(singular)
    signs[..., -1] = torch.linalg.det(left @ right).sign()
    rotation = left * signs[..., None, :] @ right
    scale = (singular * signs).sum(-1) / centred.square().sum((-1, -2))
    translation = target_mean - scale[..., None, None] * source_mean @ rotation.mT
    return Similarity(scale, rotation, translation[..., 0, :])
