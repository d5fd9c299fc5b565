from contextlib import nullcontext
from dataclasses import is_dataclass, replace

import pytest
import torch
from scenes import POINT_COSTS, assert_same_fit, gradient, make_costs, make_scene, moved, noise, renderer_with
from torch.testing import assert_close

from morphlight import Fitter
from morphlight.fit.objective import Objective
from morphlight.fit.parameters import Layout
from morphlight.render.rasterise import pytorch3d_problem
from morphlight.settings.schema import SolverSettings
from morphlight.solver.minimise import minimise
from morphlight.solver.step import Sharing

SIZE = (96, 80)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
needs_pytorch3d = pytest.mark.skipif(pytorch3d_problem() is not None, reason="PyTorch3D is not installed")
each_rasteriser = pytest.mark.parametrize("rasteriser", ["builtin", pytest.param("pytorch3d", marks=needs_pytorch3d)])


@needs_gpu
@each_rasteriser
def test_same_picture_and_gradients_as_the_cpu(rasteriser):
    def outcome(device, rasteriser):
        scene, weights = moved(make_scene(SIZE), device), noise(2, 4, *SIZE).to(device)
        renderer = renderer_with(rasteriser, weights)

        def picture(scene):
            drawn = renderer(scene, SIZE, 1.0)
            return torch.cat([drawn.image, drawn.alpha], 1)

        names = ["identity", "albedo", "light", "rotation"]
        return [picture(scene), *(gradient(lambda scene: picture(scene) * weights, scene, name) for name in names)]

    for found, expected in zip(outcome("cuda", rasteriser), outcome("cpu", "builtin"), strict=True):
        assert (found.cpu() - expected).norm() < 0.01 * expected.norm()


@needs_gpu
def test_same_losses_as_the_cpu():
    def losses(device):
        truth, scene = (moved(make_scene(SIZE, seed=seed), device) for seed in (0, 10))
        costs = make_costs(renderer_with("builtin", scene.light), truth, scene, SIZE)
        return {name: cost(scene).cpu() for name, cost in costs.items()}

    assert_close(losses("cuda"), losses("cpu"), rtol=1e-3, atol=0)


@needs_gpu
@each_rasteriser
@pytest.mark.parametrize("identity", ["face", "folder"])
def test_same_fit_as_the_cpu(face, photo, rasteriser, identity):
    (found,) = next(Fitter(device="cuda", renderer=rasteriser, identity=identity).fit_many([photo]))
    assert_same_fit(found, face)


def on_meta(value):
    if isinstance(value, torch.Tensor):
        return value.to("meta")
    if is_dataclass(value):
        return replace(value, **{name: on_meta(part) for name, part in vars(value).items()})
    return value


def test_the_solver_stays_on_its_device_and_never_waits_for_a_value(monkeypatch):
    # Meta tensors have no values to read and don't mix with the CPU's, so they stand in for a GPU's.
    monkeypatch.setattr(torch, "autocast", lambda *arguments, **keywords: nullcontext())
    scene = make_scene(SIZE, torch.float32)
    renderer = renderer_with("builtin", scene.light)
    layout, costs = Layout(renderer.model, renderer.light), make_costs(renderer, scene, scene, SIZE)
    prior, points = on_meta(layout.joint_prior(costs["prior"])), [costs[name] for name in POINT_COSTS]
    for cost in points:
        vars(cost).update({name: on_meta(value) for name, value in vars(cost).items()})
    start = layout.pack(on_meta(scene))
    objective = Objective(layout, layout.sizes, start, on_meta(scene.camera.centre), points, prior, start)
    sharing = Sharing(torch.zeros(2, dtype=torch.long, device="meta"), layout.sizes["albedo"])
    result = minimise(objective, start, 2, SolverSettings("lm", 1e-4, 1e-3), sharing=sharing)
    assert (result.parameters.device.type, result.parameters.shape) == ("meta", start.shape)
