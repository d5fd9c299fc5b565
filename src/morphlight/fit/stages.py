"""Runs the stages of a fit, coarse to fine, on a batch of windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from morphlight.costs.base import PointCost
from morphlight.costs.prior import Prior
from morphlight.costs.surface import Surfaces
from morphlight.fit.lens import NEAREST_MM
from morphlight.fit.objective import Objective
from morphlight.fit.parameters import Layout
from morphlight.fit.replay import Replayer
from morphlight.fit.target import Targets
from morphlight.fit.terms import Terms
from morphlight.fit.uncertainty import spreads
from morphlight.model.morphable import Scene
from morphlight.render.rasterise import replayable
from morphlight.render.renderer import Renderer
from morphlight.settings.schema import Settings, Stage
from morphlight.solver.covariance import covariance
from morphlight.solver.minimise import Progress, minimise
from morphlight.solver.problem import Chunked
from morphlight.solver.step import Sharing

# More faces at once gain no speed, and their Jacobians take memory.
_CHUNK_SIZE = {"cpu": 32, "cuda": 512}
_DISTANCE_LIMITS_MM = (NEAREST_MM, 1e6)

StepCallback = Callable[[str, Progress], None]
# Makes a user's own cost before each stage, for some faces as they stand and their windows.
CostMaker = Callable[[Scene, Targets], PointCost]


@dataclass(frozen=True)
class Batch:
    """Faces being fitted. Those with the same `person` number, which is below the batch's size, share an identity.

    Stages on landmarks alone leave the `placed` faces as they are, and the search for a light leaves the `lit` ones.
    """

    targets: Targets
    parameters: Float[Tensor, "B P"]
    frozen: Bool[Tensor, "B P"]
    steps: Int[Tensor, " B"]
    person: Int[Tensor, " B"] | None = None
    placed: Bool[Tensor, "B 1"] | bool = False
    lit: Bool[Tensor, "B 1"] | bool = False
    spreads: Float[Tensor, "B 4"] | None = None
    extra_costs: Sequence[CostMaker] = ()
    # Each stage's cost after each step, and how many of those steps each face took.
    history: dict[str, tuple[Float[Tensor, "B steps"], Int[Tensor, " B"]]] = field(default_factory=dict)

    def convergence(self) -> list[dict[str, list[float]]]:
        """Return each face's cost after each of its steps, by stage."""
        stages = [(name, costs.tolist(), steps.tolist()) for name, (costs, steps) in self.history.items()]
        return [{name: costs[row][: steps[row]] for name, costs, steps in stages} for row in range(len(self.targets))]


class StageRunner:
    """Fits windows with one model, light and set of settings."""

    def __init__(self, renderer: Renderer, settings: Settings) -> None:
        model, light = renderer.model, renderer.light
        self.settings = settings
        self.layout = Layout(model, light)
        self.terms = Terms(Surfaces(model), renderer, settings.costs)
        self.prior = self.layout.joint_prior(Prior(model, light, settings.costs.prior))
        self.chunk_size = _CHUNK_SIZE[model.mean_shape.device.type]
        self.replay = Replayer(replayable(model.mean_shape.device, renderer.rasteriser))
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
        if not (stage.steps and any(self.layout.free_sizes(stage).values())):
            return batch
        # A replay can't call back into Python, and pads the batch with rows that would count in a shared identity.
        if not self.replay.enabled or callback or batch.extra_costs or batch.person is not None:
            return self._run_stage(name, stage, batch, callback)

        def work(tensors: Sequence[Tensor]) -> list[Tensor]:
            parameters, frozen, steps, placed, lit, *targets = tensors
            start = Batch(batch.targets.with_tensors(targets), parameters, frozen, steps, None, placed, lit)
            end = self._run_stage(name, stage, start, None)
            found = [] if end.spreads is None else [end.spreads]
            return [end.parameters, end.steps, end.targets.clear, *end.history[name], *found]

        flags = [torch.zeros_like(batch.frozen[:, :1]) | flag for flag in (batch.placed, batch.lit)]
        inputs = [batch.parameters, batch.frozen, batch.steps, *flags, *batch.targets.tensors]
        parameters, steps, clear, costs, taken, *found = self.replay((stage, batch.targets.lacking), work, inputs)
        return replace(
            batch,
            targets=replace(batch.targets, clear=clear),
            parameters=parameters,
            steps=steps,
            spreads=found[0] if found else batch.spreads,
            history=batch.history | {name: (costs, taken)},
        )

    def _run_stage(self, name: str, stage: Stage, batch: Batch, callback: StepCallback | None) -> Batch:
        free = self.layout.free_sizes(stage)
        batch, objectives = self.set_up(stage, batch)
        columns = objectives[0].columns
        held = batch.frozen | batch.placed if stage.costs == ("landmark",) else batch.frozen
        lower, upper = self.bounds(replace(batch, frozen=held))

        def completed(progress: Progress) -> Progress:
            return replace(progress, parameters=batch.parameters.index_copy(1, columns, progress.parameters))

        costs: list[Tensor] = []

        def on_step(progress: Progress) -> None:
            costs.append(progress.cost)
            if callback:
                callback(name, completed(progress))

        shared = free["identity"] + free["albedo"]
        sharing = Sharing(batch.person, shared) if batch.person is not None and shared else None
        result = minimise(
            Chunked(objectives, self.chunk_size),
            batch.parameters[:, columns],
            stage.steps,
            self.settings.solver,
            bounds=(lower[:, columns], upper[:, columns]),
            sharing=sharing,
            steps_per_jacobian=stage.steps_per_jacobian,
            callback=on_step,
        )
        batch = replace(batch, history=batch.history | {name: (torch.stack(costs, 1), result.steps)})
        if stage.uncertainty and free["pose"]:
            spread = covariance(result.normal, (lower == upper)[:, columns], sharing)
            batch = replace(batch, spreads=spreads(self.terms.surfaces, free, spread))
        return replace(batch, parameters=completed(result).parameters, steps=batch.steps + result.steps)

    @torch.no_grad()
    def set_up(self, stage: Stage, batch: Batch) -> tuple[Batch, list[Objective]]:
        """Return the batch with the light and masks that a stage finds first, and the problem of each chunk."""
        layout, terms, with_pixels = self.layout, self.terms, self.settings.costs.pixel.weight > 0
        shares = torch.ones_like(batch.parameters)
        if batch.person is not None:
            photos = Sharing(batch.person, 0).total(shares[:, :1])
            shares[:, layout.slices["identity"].start :] = 1 / photos
        free, kept, objectives, masks = layout.free_sizes(stage), batch.frozen | batch.lit, [], []
        for chunk in self.chunks(batch):
            targets, parameters = batch.targets[chunk], batch.parameters[chunk]
            scene = layout.scene(parameters, targets.centre)
            heads = terms.heads(scene, targets)
            if with_pixels and stage.search_light and stage.samples and free["light"]:
                lit = parameters.clone()
                lit[:, layout.slices["light"]] = terms.first_light(stage, scene, targets, heads)
                parameters = torch.where(kept[chunk], parameters, lit)
                scene = layout.scene(parameters, targets.centre)
            if with_pixels and stage.find_occlusion:
                targets = terms.with_occlusion(scene, targets, heads)
            costs = terms.for_stage(stage, scene, targets, heads)
            costs += [make(scene, targets) for make in batch.extra_costs]
            objectives.append(Objective(layout, free, parameters, targets.centre, costs, self.prior, shares[chunk]))
            masks.append(targets.clear)
        parameters = torch.cat([objective.base for objective in objectives])
        return replace(batch, parameters=parameters, targets=replace(batch.targets, clear=torch.cat(masks))), objectives

    def chunks(self, batch: Batch) -> list[slice]:
        """Cut a batch into the pieces that are worked on at once."""
        return [slice(start, start + self.chunk_size) for start in range(0, len(batch.targets), self.chunk_size)]

    def bounds(self, batch: Batch) -> tuple[Float[Tensor, "B P"], Float[Tensor, "B P"]]:
        """Return each unknown's lowest and highest value. Those of a frozen one are its own."""
        lower, upper = self._bounds[:, None].repeat(1, len(batch.targets), 1)
        distance = self.layout.log_distance
        lower[:, distance] = batch.targets.least_distance.log().clamp(lower[:, distance], upper[:, distance])
        return torch.where(batch.frozen, batch.parameters, lower), torch.where(batch.frozen, batch.parameters, upper)
