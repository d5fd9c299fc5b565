"""Compactness, generalisation and specificity (Styner et al., 2003), each by the number of modes."""

from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Tensor

_FOLDS, _DRAWS = 10, 200

Learner = Callable[[Tensor], tuple[Tensor, Tensor]]


def merits(samples: Float[Tensor, "N *shape"], shares: Float[Tensor, "*#shape"], learn: Learner) -> dict[str, Tensor]:
    """Judge the mean and modes that `learn` makes of samples. Distances are RMS, weighted by `shares`.

    Compactness is the share of the samples' variance that the modes hold. Generalisation is how far a sample that was
    left out lies from the model, and specificity how far a random draw lies from the nearest sample.
    """

    def flat(values: Tensor) -> Tensor:
        return (values * shares.sqrt()).flatten(1).double()

    def left_over(offsets: Tensor, modes: Tensor, count: int) -> Float[Tensor, "N count"]:
        held = (flat(offsets) @ torch.linalg.qr(flat(modes).T).Q).square().cumsum(1)
        held = held[:, torch.arange(count).clamp(max=len(modes) - 1)]
        return (flat(offsets).square().sum(1, keepdim=True) - held).clamp(min=0)

    mean, modes = learn(samples)
    count, offsets = len(modes), flat(samples - mean)
    compactness = 1 - left_over(samples - mean, modes, count).sum(0) / offsets.square().sum()

    fold, misses = torch.arange(len(samples)) % _FOLDS, []
    for number in fold.unique():
        fold_mean, fold_modes = learn(samples[fold != number])
        misses.append(left_over(samples[fold == number] - fold_mean, fold_modes, count).sqrt())

    draws = torch.randn(_DRAWS, count, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    gram, overlap, nearest = flat(modes) @ flat(modes).T, flat(modes) @ offsets.T, []
    for used in range(1, count + 1):
        some = draws[:, :used]
        squared = (some @ gram[:used, :used] * some).sum(1, keepdim=True) - 2 * some @ overlap[:used]
        nearest.append((squared + offsets.square().sum(1)).amin(1).clamp(min=0).sqrt().mean())
    return {
        "compactness": compactness,
        "generalisation": torch.cat(misses).mean(0),
        "specificity": torch.stack(nearest),
    }
