"""One damped Gauss-Newton step, within bounds, with shared parameters eliminated by Schur complement."""

from dataclasses import dataclass
from typing import Literal

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from morphlight.solver.problem import Quadratic


@dataclass(frozen=True)
class Sharing:
    """Problems with the same `group` number, which is below the batch's size, share their last `columns`."""

    group: Int[Tensor, " B"]
    columns: int

    def total(self, values: Float[Tensor, "B *shape"]) -> Float[Tensor, "B *shape"]:
        """Give each problem the sum over its group."""
        return torch.zeros_like(values).index_add_(0, self.group, values)[self.group]

    def pool(self, values: Float[Tensor, "B P"]) -> Float[Tensor, "B P"]:
        """Sum the shared columns over each group, and leave the others."""
        own, shared = values.tensor_split([values.shape[1] - self.columns], 1)
        return torch.cat([own, self.total(shared)], 1)

    def agree(self, values: Float[Tensor, "B P"], how: Literal["mean", "amax", "amin"]) -> Float[Tensor, "B P"]:
        """Give each group one value of each shared column, and leave the others."""
        own, shared = values.tensor_split([values.shape[1] - self.columns], 1)
        rows = self.group[:, None].expand_as(shared)
        return torch.cat([own, shared.scatter_reduce(0, rows, shared, how, include_self=False)[self.group]], 1)


def bounded_step(
    model: Quadratic,
    damping: Float[Tensor, " B"],
    room: tuple[Float[Tensor, "B P"], Float[Tensor, "B P"]],
    sharing: Sharing | None,
) -> Float[Tensor, "B P"]:
    """Return a step that stays within `room`, the distances to the lower and upper bounds; NaN if there is none.

    Clipping a free step would leave the other parameters compensating for a move that never happens. So parameters
    that cross a bound are pinned to it, and the rest are solved for again.
    """
    lowest, highest = room
    gradient = sharing.pool(model.gradient) if sharing else model.gradient
    held = ((lowest >= 0) & (gradient >= 0)) | ((highest <= 0) & (gradient <= 0))
    free_step = _solve(model.normal, model.gradient, damping, held, sharing)
    clipped = free_step.clamp(lowest, highest)
    if clipped.device.type == "cpu" and clipped.equal(free_step):
        return free_step
    held = held | (clipped != free_step)
    pinned = torch.where(held, clipped, 0)
    gradient = model.gradient + (pinned[:, None] @ model.normal)[:, 0]
    return (pinned + _solve(model.normal, gradient, damping, held, sharing)).clamp(lowest, highest)


def _solve(
    normal: Float[Tensor, "B P P"],
    gradient: Float[Tensor, "B P"],
    damping: Float[Tensor, " B"],
    held: Bool[Tensor, "B P"],
    sharing: Sharing | None,
) -> Float[Tensor, "B P"]:
    system, scale = to_unit_diagonal(normal, held, sharing)
    right = (-gradient * scale)[..., None]
    ridge = damping[:, None] + (scale == 0)
    if sharing is None:
        system.diagonal(dim1=1, dim2=2).add_(ridge)
        return solve_definite(system, right)[..., 0] * scale

    own = normal.shape[1] - sharing.columns
    system.diagonal(dim1=1, dim2=2)[:, :own].add_(ridge[:, :own])
    coupling = system[:, :own, own:]
    eliminated = solve_definite(system[:, :own, :own], torch.cat([coupling, right[:, :own]], 2))
    reduced = sharing.total(torch.cat([system[:, own:, own:], right[:, own:]], 2) - coupling.mT @ eliminated)
    shared_step = solve_definite(reduced[..., :-1] + torch.diag_embed(ridge[:, own:]), reduced[..., -1:])
    own_step = eliminated[..., -1:] - eliminated[..., :-1] @ shared_step
    return torch.cat([own_step, shared_step], 1)[..., 0] * scale


def to_unit_diagonal(
    normal: Float[Tensor, "B P P"], held: Bool[Tensor, "B P"], sharing: Sharing | None
) -> tuple[Float[Tensor, "B P P"], Float[Tensor, "B P"]]:
    """Return the matrix scaled on both sides, and the scale, which is zero for what is held.

    That makes the damping Marquardt's, and keeps single precision enough for Cholesky.
    """
    diagonal = normal.diagonal(dim1=1, dim2=2)
    diagonal = sharing.pool(diagonal) if sharing else diagonal
    scale = torch.where(held | (diagonal <= 0), 0, diagonal.rsqrt())
    return (normal * scale[:, None]).mul_(scale[..., None]), scale


def solve_definite(system: Float[Tensor, "B P P"], right: Float[Tensor, "B P K"]) -> Float[Tensor, "B P K"]:
    """Solve by Cholesky. A failure becomes NaN for that problem alone, with no exception and no wait for the device."""
    factor, failure = torch.linalg.cholesky_ex(system.mT)
    halfway = torch.linalg.solve_triangular(factor, right, upper=False)
    solution = torch.linalg.solve_triangular(factor.mT, halfway, upper=True)
    return torch.where(failure[:, None, None] == 0, solution, torch.nan)
