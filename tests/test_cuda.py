from contextlib import nullcontext
from copy import deepcopy
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scenes import assert_same_fit, gradient, make_costs, make_scene, moved, noise, renderer_with
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from morphlight import Fitter
from morphlight.fit.replay import Replayer, padded_size
from morphlight.render import zbuffer
from morphlight.render.rasterise import pytorch3d_problem
from morphlight.settings.schema import Stage

SIZE = (96, 80)
BLOCKS = ("light", "pose", "expression", "identity", "albedo")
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


def variants(photo):
    with Image.open(photo) as picture:
        return photo, ImageOps.mirror(picture), picture.rotate(15)


@needs_gpu
@pytest.mark.parametrize("light", ["sh", "phong"])
def test_replayed_batches_are_fitted_as_on_the_cpu(photo, light):
    on_cpu, on_gpu = Fitter(device="cpu", light=light), Fitter(device="cuda", light=light, renderer="builtin")
    starts = [on_cpu.find(picture)[0] for picture in variants(photo)]
    expected = on_cpu.solve(starts)
    # One graph serves all these: the first runs as usual, the second is captured, and the others bring new faces.
    for order in ([0, 1], [0, 1], [2, 0, 1], [1, 2]):
        for row, found in zip(order, on_gpu.solve([starts[row] for row in order]), strict=True):
            assert_same_fit(found, expected[row])


def test_replays_take_new_faces_and_leave_earlier_results_alone(photo, fitter, monkeypatch):
    def capture(self, work, inputs):
        """As a graph does, read and write the same tensors each time."""
        outputs = [torch.zeros_like(part) for part in work(inputs)]

        def replay():
            replays.append([place.copy_(part) for place, part in zip(outputs, work(inputs), strict=True)])

        return SimpleNamespace(graph=SimpleNamespace(replay=replay), inputs=inputs, outputs=outputs)

    starts, replays = [fitter.find(picture)[0] for picture in variants(photo)[:2]], []
    expected, replaying = fitter.solve(starts), replaying_on_the_cpu(capture, monkeypatch)
    rounds = [(order, replaying.solve([starts[row] for row in order])) for order in ([0, 1], [0, 1, 1], [1, 0])]
    assert len(replays) == 2 * (len(fitter.settings.preset.stages) + 1)
    for order, faces in rounds:
        for row, found in zip(order, faces, strict=True):
            assert_same_fit(found, expected[row])
            assert found.uncertainty.yaw == pytest.approx(expected[row].uncertainty.yaw, rel=0.01)


def test_a_fit_that_cannot_be_captured_goes_on_without_graphs(photo, face, monkeypatch):
    replaying = replaying_on_the_cpu(Mock(side_effect=RuntimeError("not permitted")), monkeypatch)
    replaying.fit(photo)
    with pytest.warns(UserWarning, match="not permitted") as warned:
        assert_same_fit(replaying.fit(photo)[0], face)
    assert len(warned) == 1


def replaying_on_the_cpu(capture, monkeypatch):
    monkeypatch.setattr(Replayer, "_capture", capture)
    monkeypatch.setattr(torch.cuda, "device", lambda device: nullcontext())
    fitter = Fitter(device="cpu")
    fitter.runner.replay.enabled = True
    return fitter


def test_a_callers_lower_matrix_precision_is_suspended_for_the_fit(photo, face, fitter):
    during = []
    torch.set_float32_matmul_precision("medium")
    try:
        starts = fitter.find(photo)
        (found,) = fitter.solve(starts, callback=lambda *_: during.append(torch.backends.cuda.matmul.fp32_precision))
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert set(during) == {"ieee"}
    assert_same_fit(found, face)


@given(st.integers(1, 5000))
def test_a_graph_has_room_for_its_batch_and_not_much_more(rows):
    assert rows <= padded_size(rows) <= max(8, 1.8 * rows)
    assert padded_size(padded_size(rows)) == padded_size(rows)


def test_a_batch_that_runs_out_of_memory_is_halved(photo, face, monkeypatch):
    fitter, sizes = Fitter(device="cpu"), []
    run = fitter.runner.run

    def with_room_for_one(batch, callback):
        sizes.append(len(batch.targets))
        if sizes[-1] > 1:
            raise torch.OutOfMemoryError
        return run(batch, callback)

    monkeypatch.setattr(fitter.runner, "run", with_room_for_one)
    faces = fitter.solve(fitter.find(photo) * 2)
    assert (sizes, fitter.batch_size, len(faces)) == ([2, 1, 1], 1, 2)
    assert_same_fit(faces[1], face)


def to_meta(value, done):
    """Move every tensor that an object holds, in place where it can be."""
    if isinstance(value, torch.Tensor):
        return value.to("meta")
    if isinstance(value, dict):
        value.update({name: to_meta(part, done) for name, part in value.items()})
    elif type(value).__module__.startswith("morphlight") and id(value) not in done:
        done.add(id(value))
        to_meta(vars(value), done)
    return value


class NothingFromTheHost(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        assert not any(isinstance(part, torch.Tensor) and part.is_cpu and part.ndim for part in tree_leaves(arguments))
        return operator(*arguments, **keywords or {})


@pytest.mark.parametrize("light", ["sh", "phong"])
def test_a_stage_neither_waits_for_its_device_nor_sends_it_anything(photo, light, monkeypatch):
    # Meta tensors have no values to read and don't mix with the CPU's, so they stand in for a GPU's.
    stage = Stage(3, BLOCKS, ("landmark", "edge", "pixel"), 2, 2, 30, 1, 1.0, True, True, True, 2)
    fitter = Fitter(device="cpu", light=light)
    batch = fitter.batch(fitter.find(photo) * 2, [0, 0] if light == "sh" else None)
    fitter.runner.run_stage("all", stage, batch)
    runner, batch = to_meta(deepcopy(fitter.runner), set()), to_meta(batch, set())
    monkeypatch.setattr(torch, "autocast", lambda *arguments, **keywords: nullcontext())
    monkeypatch.setattr(zbuffer, "fill_by_scatter", lambda *arguments: None)
    runner.terms.renderer.rasteriser = "builtin"
    runner.set_up(stage, batch)
    with NothingFromTheHost():
        result = runner.run_stage("all", stage, batch)
    assert (result.parameters.device.type, result.spreads.shape) == ("meta", (2, 4))
