"""Lets the photo choose among the poses that a few points leave open."""

from copy import copy
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.prior import Prior
from morphlight.fit.edge_pose import MOVES, turned_about
from morphlight.fit.quality import Inspector
from morphlight.fit.stages import Batch, StageRunner
from morphlight.settings.schema import Stage

_OUTLINE = Stage(0, (), ("edge",))


class PoseSearch:
    """Runs cheap stages on several starts of one face, dropping the worst as it goes."""

    def __init__(self, runner: StageRunner) -> None:
        self.runner, self.settings = copy(runner), runner.settings.start
        # With so few points to hold it, the shape would bend to suit a wrong pose, so the search has its own prior.
        usual, renderer = runner.settings.costs.prior, runner.terms.renderer
        weights = replace(usual, identity_weight=self.settings.identity_weight)
        self.runner.prior = runner.layout.joint_prior(Prior(renderer.model, renderer.light, weights))
        self._inspector = Inspector(runner.terms)

    @torch.no_grad()
    def __call__(self, batch: Batch) -> tuple[Batch, float]:
        """Return the best as a batch of one, and its cost."""
        for name, stage in self.settings.stages.items():
            if name in self.settings.spread:
                batch = self._with_neighbours(batch, self.settings.spread[name])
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
        support = self.settings.correlation_worth * correlation
        terms = self.runner.terms
        for edge in terms.for_stage(_OUTLINE, scene, batch.targets, terms.heads(scene, batch.targets)):
            # The robust weights fall as points leave their edges.
            support += self.settings.outline_worth * edge.penalise(edge.residuals(edge.surface(scene)))[1].sum(1)
        return (points + shape - support).nan_to_num(torch.inf)

    def _with_neighbours(self, batch: Batch, degrees: float) -> Batch:
        """Add the first pose turned each way. Those start from the mean shape, as the shape has bent to that pose."""
        layout, first = self.runner.layout, _rows(batch, [0] * len(MOVES))
        scene = layout.scene(first.parameters, first.targets.centre)
        landmarks = self.runner.terms.surfaces.landmarks(scene).position
        pivot = landmarks[..., first.targets.landmarks[0].isfinite().all(1)].mean(2)
        camera = turned_about(scene.camera, pivot, torch.tensor(MOVES) * degrees)
        turned = layout.pack(replace(scene, camera=camera, identity=torch.zeros_like(scene.identity)))
        joined = _rows(batch, [*range(len(batch.targets))] + [0] * len(MOVES))
        parameters = torch.cat([batch.parameters, torch.where(first.frozen, first.parameters, turned)])
        return replace(joined, parameters=parameters)


def _rows(batch: Batch, rows: list[int]) -> Batch:
    return Batch(batch.targets[rows], batch.parameters[rows], batch.frozen[rows], batch.steps[rows])
