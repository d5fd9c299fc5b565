"""How well a least-squares solution is known."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from morphlight.solver.step import Sharing, solve_definite, to_unit_diagonal


def covariance(
    normal: Float[Tensor, "B P P"], held: Bool[Tensor, "B P"], sharing: Sharing | None = None
) -> Float[Tensor, "B P P"]:
    """Invert JᵀJ, taking the `held` parameters as known. Shared ones are known from their whole group."""
    system, scale = to_unit_diagonal(normal, held, sharing)
    system.diagonal(dim1=1, dim2=2).add_(scale == 0)
    if sharing:
        own = normal.shape[1] - sharing.columns
        coupling = system[:, :own, own:]
        reduced = system[:, own:, own:] - coupling.mT @ solve_definite(system[:, :own, :own], coupling)
        system[:, own:, own:] += sharing.total(reduced) - reduced
    return solve_definite(system, torch.diag_embed(scale)) * scale[..., None]
