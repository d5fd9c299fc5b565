"""Adds the temporal cost to frames that are already fitted, with no second look at their pixels.

Near a frame's own optimum, all its other costs are the quadratic form of the normal matrix that the solver left.
"""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.temporal import TemporalCost
from morphlight.fit.objective import Objective
from morphlight.fit.stages import Batch, StageRunner
from morphlight.settings.schema import Block
from morphlight.solver.minimise import minimise
from morphlight.solver.problem import Quadratic


@dataclass(frozen=True)
class _NearOptimum:
    added: Objective
    optimum: Float[Tensor, "B P"]
    normal: Float[Tensor, "B P P"]

    def evaluate(self, parameters: Float[Tensor, "B P"]) -> dict[str, Float[Tensor, " B"]]:
        return self.added.evaluate(parameters) | self._own(parameters).terms

    def linearise(self, parameters: Float[Tensor, "B P"]) -> Quadratic:
        own, added = self._own(parameters), self.added.linearise(parameters)
        return Quadratic(added.terms | own.terms, added.gradient + own.gradient, added.normal + own.normal)

    def _own(self, parameters: Float[Tensor, "B P"]) -> Quadratic:
        offset = parameters - self.optimum
        pull = (offset[:, None] @ self.normal)[:, 0]
        return Quadratic({"frame": (offset * pull).sum(1)}, pull, self.normal)


@torch.no_grad()
def steadied(
    runner: StageRunner, batch: Batch, free: dict[Block, int], normal: Float[Tensor, "B P P"], cost: TemporalCost
) -> Batch:
    """Take one step, which is enough for so small a move. `normal` is that of the `free` unknowns."""
    no_prior = torch.zeros_like(batch.parameters)
    added = Objective(runner.layout, free, batch.parameters, batch.targets.centre, [cost], runner.prior, no_prior)
    optimum, (lower, upper) = batch.parameters[:, added.columns], runner.bounds(batch)
    lower, upper = lower[:, added.columns], upper[:, added.columns]
    # An expression that rests on zero is pressed there by its prior, which the quadratic form doesn't know.
    upper = torch.where(optimum <= lower, lower, upper)
    result = minimise(_NearOptimum(added, optimum, normal), optimum, 1, runner.settings.solver, bounds=(lower, upper))
    return replace(batch, parameters=added.complete(result.parameters), steps=batch.steps + result.steps)
