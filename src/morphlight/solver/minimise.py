"""Batched Levenberg-Marquardt and Gauss-Newton, with damping, acceptance and stopping for each problem."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from morphlight.settings.schema import SolverSettings
from morphlight.solver.problem import Problem, Quadratic, with_old_normal
from morphlight.solver.step import Sharing, bounded_step


@dataclass(frozen=True)
class Progress:
    """Where each problem stands after a step. `gain` is the cost's fall over the fall that was predicted.

    `normal` is JᵀJ where the step began.
    """

    parameters: Float[Tensor, "B P"]
    terms: dict[str, Float[Tensor, " B"]]
    damping: Float[Tensor, " B"]
    gain: Float[Tensor, " B"]
    steps: Int[Tensor, " B"]
    converged: Bool[Tensor, " B"]
    normal: Float[Tensor, "B P P"]

    @property
    def cost(self) -> Float[Tensor, " B"]:
        """The sum of the terms."""
        return _sum(self.terms)


def minimise(
    problem: Problem,
    start: Float[Tensor, "B P"],
    steps: int,
    settings: SolverSettings,
    *,
    bounds: tuple[Float[Tensor, "#B P"], Float[Tensor, "#B P"]] | None = None,
    sharing: Sharing | None = None,
    callback: Callable[[Progress], None] | None = None,
    steps_per_jacobian: int = 1,
) -> Progress:
    """Take at most `steps` steps on each problem. A problem's path doesn't depend on the rest of its batch.

    Levenberg-Marquardt follows Nielsen's rule (thesis fig. 3.9): an accepted step scales the damping by
    ``max(1/3, 1 - (2 gain - 1)³)``, and refusals in a row scale it by 2, 4, 8 and so on. Gauss-Newton keeps its
    damping, and takes every step whose cost is finite.

    JᵀJ is most of a step's work and changes slowly, so it can serve several steps if `evaluate` is differentiable.
    """
    lower, upper = bounds or (torch.full_like(start, -torch.inf), torch.full_like(start, torch.inf))
    if sharing:
        # A group takes one step, so it must start from one place, within the bounds of all its members.
        lower, upper = sharing.agree(lower.expand_as(start), "amax"), sharing.agree(upper.expand_as(start), "amin")
        start = sharing.agree(start, "mean")
    total = sharing.total if sharing else lambda values: values
    start = start.clamp(lower, upper)
    model = problem.linearise(start)
    zero = start.new_zeros(len(start))
    now = Progress(start, model.terms, zero + settings.damping, zero, zero.long(), zero.bool(), model.normal)
    growth = zero + 2

    for taken in range(1, steps + 1):
        step = bounded_step(model, now.damping, (lower - now.parameters, upper - now.parameters), sharing)
        solved = total(step.sum(1)).isfinite()
        step = torch.where(solved[:, None], step, 0)
        trial = (now.parameters + step).clamp(lower, upper)
        # Most steps are accepted, so the trial is linearised at once; after the last, only its cost is needed.
        trial_model = None
        if taken < steps:
            stale = taken % steps_per_jacobian
            trial_model = with_old_normal(problem, trial, model.normal) if stale else problem.linearise(trial)
        terms = trial_model.terms if trial_model else problem.evaluate(trial)

        cost = total(now.cost)
        fall = cost - total(_sum(terms))
        predicted = -total(((2 * model.gradient + (step[:, None] @ model.normal)[:, 0]) * step).sum(1))
        gain = (fall / predicted.abs()).nan_to_num(0, 0, 0)
        running = ~now.converged
        negligible = solved & (torch.maximum(fall.abs(), predicted.abs()) <= settings.tolerance * cost.abs())
        # The sign of a negligible fall is down to rounding, which differs between batches, so it must decide nothing.
        accepted = running & solved & ((fall > 0) | negligible if settings.method == "lm" else fall.isfinite())
        damping = now.damping
        if settings.method == "lm":
            factor = torch.where(accepted, (1 - (2 * gain - 1) ** 3).clamp(min=1 / 3), growth)
            damping = torch.where(running, damping * factor, damping).clamp(1e-12, 1e12)
            growth = torch.where(accepted, 2, 2 * growth)

        now = Progress(
            _choose(accepted, trial, now.parameters),
            {name: _choose(accepted, term, now.terms[name]) for name, term in terms.items()},
            damping,
            torch.where(running, gain, now.gain),
            now.steps + running,
            now.converged | negligible,
            _choose(running, model.normal, now.normal),
        )
        if callback:
            callback(now)
        # Looking at a result would stall a GPU, which therefore takes every step.
        if trial_model is None or (start.device.type == "cpu" and now.converged.all()):
            break
        model = Quadratic(
            now.terms,
            _choose(accepted, trial_model.gradient, model.gradient),
            _choose(accepted, trial_model.normal, model.normal),
        )
    return now


def _sum(terms: dict[str, Float[Tensor, " B"]]) -> Float[Tensor, " B"]:
    return torch.stack(list(terms.values())).sum(0)


def _choose(accepted: Bool[Tensor, " B"], new: Tensor, old: Tensor) -> Tensor:
    if new is old or (accepted.device.type == "cpu" and accepted.all()):
        return new
    return torch.where(accepted.view(-1, *[1] * (new.ndim - 1)), new, old)
