"""Runs the stages of a fit, coarse to fine, on a batch of windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from morphlight.costs.base import PointCost
from morphlight.costs.prior import Prior
from morphlight.costs.surface import Surfaces
from morphlight.fit.objective import Objective
from morphlight.fit.parameters import Layout
from morphlight.fit.target import Targets
from morphlight.fit.terms import Terms
from morphlight.render.renderer import Renderer
from morphlight.settings.schema import Settings, Stage
from morphlight.solver.minimise import Progress, minimise
from morphlight.solver.problem import Chunked
from morphlight.solver.step import Sharing

# On the CPU, the Jacobians of more faces than this fall out of the cache.
_CHUNK_SIZE = {"cpu": 8, "cuda": 256}
_DISTANCE_LIMITS_MM = (150.0, 1e6)

StepCallback = Callable[[str, Progress], None]


@dataclass(frozen=True)
class Batch:
    """Faces being fitted. Those with the same `person` number, which is below the batch's size, share an identity.

    Stages on landmarks alone leave the `placed` faces as they are, and the search for a light leaves the `lit` ones.
    `extra_costs` join those of any stage, in a batch that is no more than one chunk.
    """

    targets: Targets
    parameters: Float[Tensor, "B P"]
    frozen: Bool[Tensor, "B P"]
    steps: Int[Tensor, " B"]
    person: Int[Tensor, " B"] | None = None
    placed: Bool[Tensor, "B 1"] | bool = False
    lit: Bool[Tensor, "B 1"] | bool = False
    extra_costs: Sequence[PointCost] = ()


class StageRunner:
    """Fits windows with one model, light and set of settings."""

    def __init__(self, renderer: Renderer, settings: Settings) -> None:
        model, light = renderer.model, renderer.light
        self.settings = settings
        self.layout = Layout(model, light)
        self.terms = Terms(Surfaces(model), renderer, settings.costs)
        self.prior = self.layout.joint_prior(Prior(model, light, settings.costs.prior))
        self.chunk_size = _CHUNK_SIZE[model.mean_shape.device.type]
        self._bounds = model.mean_shape.new_tensor([[-torch.inf], [torch.inf]]).repeat(1, self.layout.size)
        self._bounds[0, self.layout.slices["light"]] = light.lower_bounds
        self._bounds[:, self.layout.slices["expression"]] = model.expression_bounds
        self._bounds[:, self.layout.log_distance] = torch.tensor(_DISTANCE_LIMITS_MM).log()

    def run(self, batch: Batch, callback: StepCallback | None = None) -> Batch:
        """Run every stage."""
        for name, stage in self.settings.preset.stages.items():
            batch = self.run_stage(name, stage, batch, callback)
        return batch

    @torch.no_grad()
    def run_stage(self, name: str, stage: Stage, batch: Batch, callback: StepCallback | None = None) -> Batch:
        """Run one stage. The callback sees each step, with all of each face's parameters."""
        free = self.layout.free_sizes(stage)
        if not (stage.steps and any(free.values())):
            return batch
        if stage.search_light and stage.samples and free["light"] and self.settings.costs.pixel.weight:
            batch = self.with_first_light(stage, batch)
        if stage.find_occlusion and self.settings.costs.pixel.weight:
            batch = self.with_occlusion(batch)
        objectives = self.objectives(stage, batch)
        columns = objectives[0].columns
        held = batch.frozen | batch.placed if stage.costs == ("landmark",) else batch.frozen
        lower, upper = self.bounds(replace(batch, frozen=held))

        def completed(progress: Progress) -> Progress:
            return replace(progress, parameters=batch.parameters.index_copy(1, columns, progress.parameters))

        shared = free["identity"] + free["albedo"]
        result = minimise(
            Chunked(objectives, self.chunk_size),
            batch.parameters[:, columns],
            stage.steps,
            self.settings.solver,
            bounds=(lower[:, columns], upper[:, columns]),
            sharing=Sharing(batch.person, shared) if batch.person is not None and shared else None,
            callback=(lambda progress: callback(name, completed(progress))) if callback else None,
        )
        return replace(batch, parameters=completed(result).parameters, steps=batch.steps + result.steps)

    @torch.no_grad()
    def objectives(self, stage: Stage, batch: Batch) -> list[Objective]:
        """Return a stage's problem for each chunk of the batch."""
        shares = torch.ones_like(batch.parameters)
        if batch.person is not None:
            photos = Sharing(batch.person, 0).total(shares[:, :1])
            shares[:, self.layout.slices["identity"].start :] = 1 / photos
        free, objectives = self.layout.free_sizes(stage), []
        for chunk in self.chunks(batch):
            targets, parameters = batch.targets[chunk], batch.parameters[chunk]
            costs = self.terms.for_stage(stage, self.layout.scene(parameters, targets.centre), targets)
            costs += batch.extra_costs
            objectives.append(
                Objective(self.layout, free, parameters, targets.centre, costs, self.prior, shares[chunk])
            )
        return objectives

    def with_first_light(self, stage: Stage, batch: Batch) -> Batch:
        """Pick each face's lamp from a table, unless its light is given."""
        parameters = batch.parameters.clone()
        for chunk in self.chunks(batch):
            scene = self.layout.scene(batch.parameters[chunk], batch.targets.centre[chunk])
            parameters[chunk, self.layout.slices["light"]] = self.terms.first_light(stage, scene, batch.targets[chunk])
        return replace(batch, parameters=torch.where(batch.frozen | batch.lit, batch.parameters, parameters))

    def with_occlusion(self, batch: Batch) -> Batch:
        """Find anew what hides each face."""
        parts = [(batch.parameters[chunk], batch.targets[chunk]) for chunk in self.chunks(batch)]
        found = [self.terms.with_occlusion(self.layout.scene(rows, each.centre), each).clear for rows, each in parts]
        return replace(batch, targets=replace(batch.targets, clear=torch.cat(found)))

    def chunks(self, batch: Batch) -> list[slice]:
        """Cut a batch into the pieces that are worked on at once."""
        return [slice(start, start + self.chunk_size) for start in range(0, len(batch.targets), self.chunk_size)]

    def bounds(self, batch: Batch) -> tuple[Float[Tensor, "B P"], Float[Tensor, "B P"]]:
        """Return each unknown's lowest and highest value. Those of a frozen one are its own."""
        lower, upper = self._bounds[:, None].repeat(1, len(batch.targets), 1)
        distance = self.layout.log_distance
        lower[:, distance] = batch.targets.least_distance.log().clamp(lower[:, distance], upper[:, distance])
        return torch.where(batch.frozen, batch.parameters, lower), torch.where(batch.frozen, batch.parameters, upper)
