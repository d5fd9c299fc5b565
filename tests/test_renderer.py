from dataclasses import replace

import pytest
import torch
from scenes import FIELDS, assert_gradient, changed, gradient, make_scene, noise, renderer_in, renderer_with, tensor
from torch.testing import assert_close

from morphlight import Renderer, SphericalHarmonics
from morphlight.geometry.mesh import mesh_edges
from morphlight.geometry.sampling import pixel_grid
from morphlight.render import rasterise, zbuffer
from morphlight.render.harmonics import harmonics
from morphlight.render.silhouette import soft_silhouette

SIZE = (40, 32)
GEOMETRY = [name for name in FIELDS if name not in ("albedo", "light")]


@pytest.fixture(scope="module")
def renderer():
    return renderer_in(torch.float64)


@pytest.fixture(scope="module")
def scene():
    return make_scene(SIZE)


@pytest.mark.parametrize("name", FIELDS)
def test_picture_gradients_match_finite_differences(renderer, scene, name):
    weights = noise(2, 3, *SIZE)
    assert_gradient(lambda scene: (renderer(scene, SIZE).image * weights).sum((1, 2, 3)), scene, name)


@pytest.mark.parametrize("name", GEOMETRY)
def test_silhouette_gradients_match_finite_differences(renderer, scene, name):
    weights = noise(2, 1, *SIZE)
    assert_gradient(lambda scene: (renderer(scene, SIZE, 1.5).alpha * weights).sum((1, 2, 3)), scene, name)


def test_soft_silhouette_of_a_square():
    screen = tensor([[[4.3, 4.3, 9], [15.3, 4.3, 9], [15.3, 15.3, 9], [4.3, 15.3, 9]]])
    triangles = torch.tensor([[0, 1, 2], [0, 2, 3]])
    covered = rasterise.rasterise(screen, triangles, (20, 22)).triangle >= 0
    alpha = soft_silhouette(screen[..., :2], triangles, mesh_edges(triangles), covered, 2.0)
    ramp = (0.5 + (5.5 - (torch.arange(22).double() - 9.8).abs()) / 4).clamp(0, 1)
    assert_close(alpha[0, 10], 3 * ramp**2 - 2 * ramp**3)


def test_soft_silhouette_of_a_mesh_that_leaves_the_picture():
    screen, triangles = tensor([[[-85.7, -900, 9], [14.3, 100, 9], [900, 0, 9]]]), torch.tensor([[0, 1, 2]])
    covered = rasterise.rasterise(screen, triangles, (10, 20)).triangle >= 0
    alpha = soft_silhouette(screen[..., :2], triangles, mesh_edges(triangles), covered, 2.0)
    ramp = (0.5 + (torch.arange(20).double() - 4.8) / 1.01**0.5 / 4).clamp(0, 1)
    assert_close(alpha[0, 5], 3 * ramp**2 - 2 * ramp**3)


def test_soft_silhouette_keeps_a_heads_area_and_its_rate_of_growth(renderer):
    size = (96, 96)
    scene = make_scene(size)
    scene = changed(scene, "focal", 0.7 * scene.camera.focal)
    area = renderer(scene, size).alpha.sum((1, 2, 3))
    assert_close(renderer(scene, size, 1.5).alpha.sum((1, 2, 3)), area, rtol=0.02, atol=0)
    growth = gradient(lambda scene: renderer(scene, size, 1.5).alpha, scene, "focal")
    assert_close(growth, 2 * area / scene.camera.focal, rtol=0.05, atol=0)


def test_each_pixels_surface_point_projects_to_that_pixel(renderer, scene):
    drawn, model = renderer(scene, SIZE), renderer.model
    points = drawn.fragments.interpolate(model.vertices(scene.identity, scene.expression), model.triangles).mT
    screen, covered = scene.camera.screen(points), drawn.fragments.covered.flatten(1)
    assert covered.sum() > 500
    assert_close(screen[..., :2][covered], pixel_grid(SIZE, screen).T.expand(2, -1, -1)[covered])
    assert_close(screen[..., 2][covered], drawn.depth.flatten(1)[covered])
    assert (drawn.normal[:, 2].flatten(1)[covered] < 0).double().mean() > 0.9


def test_shading_happens_in_linear_rgb(renderer, scene):
    light = torch.zeros(2, 27).double()
    light[:, ::9] = tensor([1, 0.5, 0]) * (4 * torch.pi) ** 0.5
    grey = torch.full((2, 3, 4, 4), 0.8).double()
    drawn = renderer.draw(renderer.model.vertices(scene.identity), grey, scene.camera, light, SIZE)
    half = 1.055 * (0.5 * (0.855 / 1.055) ** 2.4) ** (1 / 2.4) - 0.055
    assert_close(drawn.image, drawn.alpha * tensor([0.8, half, 0])[:, None, None])


def test_a_directed_light_is_close_to_lamberts_law():
    direction, normals = tensor([2, -1, -2]) / 3, torch.nn.functional.normalize(noise(1, 3, 300), dim=1)
    light = SphericalHarmonics.directed(direction)
    assert_close(light[:9] @ harmonics(normals), (direction @ normals).clamp(min=0), atol=0.1, rtol=0)
    assert SphericalHarmonics().describe(light)["direction"] == pytest.approx(direction.tolist())
    assert SphericalHarmonics().describe(torch.eye(9)[0].repeat(3))["direction"] is None


@pytest.mark.parametrize("other", ["scatter", "pytorch3d"])
def test_rasterisers_give_the_same_picture_and_gradients(scene, other, monkeypatch):
    def outcome(rasteriser):
        identity = scene.identity.clone().requires_grad_()
        drawn = renderer_with(rasteriser, identity)(replace(scene, identity=identity), SIZE, 1.0)
        picture = torch.cat([drawn.image, drawn.alpha], 1)
        return picture, torch.autograd.grad((picture * noise(2, 4, *SIZE)).sum(), identity)

    expected = outcome("builtin")
    if other == "scatter":
        monkeypatch.setattr(rasterise, "zbuffer_loop", zbuffer.zbuffer_scatter)
    else:
        pytest.importorskip("pytorch3d.renderer", exc_type=ImportError)
    assert_close(outcome("builtin" if other == "scatter" else other), expected, atol=1e-3, rtol=1e-3)


def test_a_head_behind_the_camera_is_blank_with_zero_gradients(renderer, scene):
    scene = changed(scene, "translation", scene.camera.translation * tensor([[1], [-1]]))
    assert renderer(scene, SIZE, 1.0).alpha[1].count_nonzero() == 0
    found = gradient(lambda scene: renderer(scene, SIZE).image, scene, "identity")
    assert found[0].abs().max() > 0
    assert found[1].count_nonzero() == 0


def test_autocast_changes_the_picture_little():
    renderer, scene = renderer_in(torch.float32), make_scene(SIZE, torch.float32)

    def outcome():
        return renderer(scene, SIZE).image, gradient(lambda scene: renderer(scene, SIZE).image, scene, "light")

    expected = outcome()
    with torch.autocast("cpu", torch.bfloat16):
        image, slope = outcome()
    assert (image - expected[0]).abs().mean() < 0.003
    assert (slope - expected[1]).norm() < 0.03 * expected[1].norm()


def test_state_dict_and_to(renderer, scene):
    model = renderer_in(torch.float32).model
    other = Renderer(model.replace(**{name: 0 * values for name, values in model.state_dict().items()}))
    other.double().load_state_dict(renderer.state_dict())
    assert_close(other(scene, SIZE).image, renderer(scene, SIZE).image)
