"""Lets the photo choose among the poses that a few points leave open."""


import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.fit.quality import Inspector
from morphlight.fit.stages import Batch, StageRunner


class PoseSearch:
    """Runs cheap stages on several starts of one face, dropping the worst as it goes."""

    def __init__(self, runner: StageRunner) -> None:
        self.runner, self.settings = runner, runner.settings.start
        self._inspector = Inspector(runner.terms)

    @torch.no_grad()
    def __call__(self, batch: Batch) -> tuple[Batch, float]:
        """Return the best as a batch of one, and its cost."""
        for name, stage in self.settings.stages.items():
            batch = self.runner.run_stage(name, stage, batch)
            if (count := self.settings.keep.get(name, len(batch.targets))) < len(batch.targets):
                batch = _rows(batch, self.costs(batch).argsort(stable=True)[:count].tolist())
        cost, best = self.costs(batch).min(0)
        return _rows(batch, [int(best)]), float(cost)

    def costs(self, batch: Batch) -> Float[Tensor, " B"]:
        """Return costs that compare poses. The pixel cost can't: it falls as skin turns out of sight."""
        scene = self.runner.layout.scene(batch.parameters, batch.targets.centre)
        correlation = torch.tensor([quality.correlation for quality in self._inspector(scene, batch.targets)])
        points = sum(cost(scene) for cost in self.runner.terms.landmarks(batch.targets))
        shape = scene.identity.square().sum(1)
        return (points + shape - self.settings.correlation_worth * correlation).nan_to_num(torch.inf)


def _rows(batch: Batch, rows: list[int]) -> Batch:
    return Batch(batch.targets[rows], batch.parameters[rows], batch.frozen[rows], batch.steps[rows])
