"""Principal components, scaled so that their coefficients are in standard deviations."""

import torch
from jaxtyping import Float
from torch import Tensor


def principal_modes(
    factors: Float[Tensor, "N *shape"], count: int, importance: Float[Tensor, "*#shape"] | None = None
) -> tuple[Float[Tensor, "count *shape"], Float[Tensor, " count"]]:
    """Return the leading modes of the covariance ``factors.T @ factors``, and their variances.

    `importance` weights each entry's variance when the modes are ranked. Entries of no importance are still
    carried along, as whatever goes with the entries that count.
    """
    weighted = (factors if importance is None else factors * importance.sqrt()).flatten(1).double()
    variances, mixtures = torch.linalg.eigh(weighted @ weighted.T)
    variances, mixtures = variances.flip(0)[:count], mixtures.flip(1)[:, :count]
    # An eigenvector's sign is arbitrary: fix it, so that a rerun gives the same model.
    mixtures = mixtures * mixtures.gather(0, mixtures.abs().argmax(0, keepdim=True)).sign()
    modes = mixtures.T.to(factors.dtype) @ factors.flatten(1)
    return modes.unflatten(1, factors.shape[1:]), variances.clamp(min=0).to(factors.dtype)


def pca(
    samples: Float[Tensor, "N *shape"],
    count: int,
    weights: Float[Tensor, " N"] | None = None,
    importance: Float[Tensor, "*#shape"] | None = None,
) -> tuple[Float[Tensor, "*shape"], Float[Tensor, "count *shape"], Float[Tensor, " count"]]:
    """Return the mean, the leading modes and their variances, of samples that may be weighted."""
    weights = samples.new_ones(len(samples)) if weights is None else weights
    shares = (weights / weights.sum()).view(-1, *[1] * (samples.ndim - 1))
    mean = (shares * samples).sum(0)
    return mean, *principal_modes((samples - mean) * shares.sqrt(), min(count, len(samples) - 1), importance)
