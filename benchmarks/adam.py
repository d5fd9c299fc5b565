"""The time that Adam needs to reach the solver's final cost, on the same costs, samples and rasteriser; one core.

Adam runs the same coarse-to-fine stages from the same starts, with each unknown in units of its natural spread. Its
step and the length of its stages are tuned on the faces that are timed. A result's cost is that of the last stage,
with visibility and edges found at that result; scoring is not timed. `speed.py` runs it.
"""

import time
from dataclasses import replace
from itertools import product

import torch
from common import DATA, cpu_seconds, print_table

import morphlight
from morphlight.render.rasterise import pytorch3d_problem

FACES = 8
RATES = (0.03, 0.1, 0.3)
STEPS_PER_SOLVER_STEP = (3, 8, 24)
STEPS_PER_REFRESH = 25
# The last stage halves its step after each so many refreshes.
HALF_LIFE = 6
MOST_STEPS = 1000
SLACK = 1.01
SPREADS = {"light": 0.3, "pose": [0.05, 0.05, 0.05, 2, 2, 0.02, 0.3], "expression": 0.2, "identity": 1, "albedo": 1}


def final_cost(runner, batch):
    stage = list(runner.settings.preset.stages.values())[-1]
    with torch.no_grad():
        _, (objective,) = runner.set_up(stage, batch)
        return float(sum(objective.evaluate(batch.parameters[:, objective.columns]).values()).mean())


def adam_stage(runner, stage, batch, rate, steps):
    """Yield the batch after each stretch of steps under one visibility."""
    spread = torch.cat([torch.tensor(SPREADS[name]).expand(size) for name, size in runner.layout.sizes.items()])
    lower, upper = (bound / spread for bound in runner.bounds(batch))
    scaled = (batch.parameters / spread).requires_grad_()
    optimiser = torch.optim.Adam([scaled], rate, fused=True)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.5 ** (1 / HALF_LIFE))
    for done in range(0, steps, STEPS_PER_REFRESH):
        batch, (objective,) = runner.set_up(replace(stage, search_light=False), batch)
        for _ in range(min(STEPS_PER_REFRESH, steps - done)):
            optimiser.zero_grad()
            sum(objective.evaluate((scaled * spread)[:, objective.columns]).values()).sum().backward()
            optimiser.step()
            scaled.data.clamp_(lower, upper)
        schedule.step()
        batch = replace(batch, parameters=scaled.detach() * spread)
        yield batch


def adam_fit(runner, batch, rate, multiple, goal):
    """Return the seconds and steps spent, and the least cost reached."""
    *early, last = runner.settings.preset.stages.values()
    began, steps, least = time.process_time(), 0, float("inf")
    for stage in early:
        batch = runner.set_up(stage, batch)[0] if stage.search_light else batch
        *_, batch = adam_stage(runner, stage, batch, rate, multiple * stage.steps)
        steps += multiple * stage.steps
    for reached in adam_stage(runner, last, batch, rate, MOST_STEPS - steps):
        paused, steps = time.process_time(), steps + STEPS_PER_REFRESH
        least = min(least, final_cost(runner, reached))
        began += time.process_time() - paused
        if least <= goal:
            break
    return time.process_time() - began, steps, least


def full_render_step(fitter, batch):
    """One step of the conventional route on one face: a whole picture by PyTorch3D, and back."""
    renderer, targets = morphlight.Renderer(fitter.model, rasteriser="pytorch3d"), batch.targets[:1]
    parameters = batch.parameters[:1].clone().requires_grad_()
    optimiser = torch.optim.Adam([parameters])

    def step():
        drawn = renderer(fitter.runner.layout.scene(parameters, targets.centre), targets.size)
        ((drawn.image - targets.image) * drawn.alpha).abs().mean().backward()
        optimiser.step()

    return step


def adam_table(overrides):
    fitter = morphlight.Fitter(*overrides, "device=cpu", max_faces=1)
    runner = fitter.runner
    photos = [DATA / f"synthetic/head{10 + index}/view{index % 3}.jpg" for index in range(FACES)]
    batch = fitter.batch([fitter.find(photo)[0] for photo in photos])
    solved = runner.run(batch)
    goal, seconds = final_cost(runner, solved), min(cpu_seconds(lambda: runner.run(batch)) for _ in range(3))

    def row(title, taken, steps, cost):
        return [title, steps, f"{1000 * taken / len(photos):.0f}", cost, f"{taken / seconds:.1f}"]

    rows = [row("Levenberg-Marquardt", seconds, f"{solved.steps.float().mean():.0f}", f"{goal:.1f}")]
    fewest = MOST_STEPS
    adam_fit(runner, batch, RATES[0], 1, float("inf"))  # the optimiser's first use loads much of torch
    for rate, multiple in product(RATES, STEPS_PER_SOLVER_STEP):
        taken, steps, cost = adam_fit(runner, batch, rate, multiple, SLACK * goal)
        reached = cost <= SLACK * goal
        fewest = min(fewest, steps)
        rows.append(
            row(f"Adam, step {rate}, stages ×{multiple}", taken, steps, f"{cost:.1f}" + ", not reached" * (not reached))
        )
    if pytorch3d_problem() is None:
        step = full_render_step(fitter, batch)
        taken = min(cpu_seconds(step) for _ in range(3)) * fewest * len(photos)
        rows.append(row("Adam through PyTorch3D's full render: one step's time, scaled", taken, fewest, ""))
    print_table(["", "Steps", "A face, ms", "Final cost", "Time over the solver's"], rows)
