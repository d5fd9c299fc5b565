"""Muon (Jordan et al. 2024) for convolutions, which torch's own takes only as matrices: orthogonalised momentum."""

from collections.abc import Iterable

import torch
from torch import Tensor

# Five rounds of this odd polynomial take every singular value that matters to about one.
_POLYNOMIAL, _ROUNDS = (3.4445, -4.775, 2.0315), 5
_MOMENTUM = 0.95
# The RMS of a step of Adam's, so that one learning rate serves both.
_STEP_RMS = 0.2


class Muon(torch.optim.Optimizer):
    """Steps the weights of convolutions."""

    def __init__(self, weights: Iterable[Tensor], decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "decay": decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Move along the weights' gradients."""
        (group,), (first, third, fifth) = self.param_groups, _POLYNOMIAL
        for weight in group["params"]:
            gradient = weight.grad.flatten(1)
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(gradient))
            step = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
            step /= step.norm() + 1e-12
            for _ in range(_ROUNDS):
                gram = step @ step.T
                step = step.addmm(gram.addmm(gram, gram, beta=third, alpha=fifth), step, beta=first)
            size = group["lr"] * _STEP_RMS * max(step.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["decay"]).sub_(step.view(weight.shape), alpha=size)
