"""What the solver asks of a problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from jaxtyping import Float
from torch import Tensor


@dataclass(frozen=True)
class Quadratic:
    """The Gauss-Newton model of each problem in a batch: ``cost + 2 gradient @ step + step @ normal @ step``.

    With residuals r and Jacobian J, `gradient` is Jᵀr and `normal` is JᵀJ. `terms` are the cost's named parts.
    """

    terms: dict[str, Float[Tensor, " B"]]
    gradient: Float[Tensor, "B P"]
    normal: Float[Tensor, "B P P"]


class Problem(Protocol):
    """A batch of least-squares problems."""

    def evaluate(self, parameters: Float[Tensor, "B P"]) -> dict[str, Float[Tensor, " B"]]:
        """Return the cost's named parts."""

    def linearise(self, parameters: Float[Tensor, "B P"]) -> Quadratic:
        """Return the cost's parts and its Gauss-Newton model."""


def with_old_normal(problem: Problem, parameters: Float[Tensor, "B P"], normal: Float[Tensor, "B P P"]) -> Quadratic:
    """Return the exact cost and gradient, by one backward pass, beside a JᵀJ from nearby."""
    with torch.enable_grad():
        at = parameters.detach().requires_grad_()
        terms = problem.evaluate(at)
        (slope,) = torch.autograd.grad(torch.stack(list(terms.values())).sum(), at)
    return Quadratic({name: term.detach() for name, term in terms.items()}, slope / 2, normal)


@dataclass(frozen=True)
class Chunked:
    """Problems laid end to end, so that a large batch never has all its Jacobians in memory."""

    chunks: Sequence[Problem]
    chunk_size: int

    def evaluate(self, parameters: Float[Tensor, "B P"]) -> dict[str, Float[Tensor, " B"]]:
        """Return the cost's named parts."""
        parts = zip(self.chunks, parameters.split(self.chunk_size), strict=True)
        return _join([chunk.evaluate(part) for chunk, part in parts])

    def linearise(self, parameters: Float[Tensor, "B P"]) -> Quadratic:
        """Return the cost's parts and its Gauss-Newton model."""
        parts = zip(self.chunks, parameters.split(self.chunk_size), strict=True)
        models = [chunk.linearise(part) for chunk, part in parts]
        if len(models) == 1:
            return models[0]
        return Quadratic(
            _join([model.terms for model in models]),
            torch.cat([model.gradient for model in models]),
            torch.cat([model.normal for model in models]),
        )


def _join(terms: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    # A chunk lacks a term that none of its problems has.
    names = dict.fromkeys(name for chunk in terms for name in chunk)
    zeros = [torch.zeros_like(next(iter(chunk.values()))) for chunk in terms]
    return {
        name: torch.cat([chunk.get(name, zero) for chunk, zero in zip(terms, zeros, strict=True)]) for name in names
    }
