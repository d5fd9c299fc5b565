from dataclasses import replace

import numpy as np
import pytest
import torch
from scenes import (
    FIELDS,
    POINT_COSTS,
    PRIOR,
    assert_gradient,
    changed,
    gradient,
    make_costs,
    make_scene,
    renderer_in,
    tensor,
)
from scipy.ndimage import distance_transform_edt
from torch.testing import assert_close

from morphlight.costs.contour import Edgels, edges_beside, occluding_contour
from morphlight.costs.edge import soft_distance
from morphlight.costs.pixel import PixelCost, visibility
from morphlight.costs.surface import Surfaces
from morphlight.geometry.sampling import pixel_grid, sample_pixels

SIZE = (200, 180)
GEOMETRY = [name for name in FIELDS if name not in ("albedo", "light")]
DEPENDS_ON = {
    "landmark": GEOMETRY,
    "whitened": GEOMETRY,
    "edge": GEOMETRY,
    "pixel": FIELDS,
    "prior": ["identity", "expression", "albedo", "light", "translation"],
}


def set_up(dtype):
    truth, scene = make_scene(SIZE, dtype), make_scene(SIZE, dtype, seed=10)
    return truth, scene, make_costs(renderer_in(dtype), truth, scene, SIZE)


@pytest.fixture(scope="module")
def double():
    return set_up(torch.float64)


@pytest.fixture(scope="module")
def single():
    return set_up(torch.float32)


@pytest.fixture(scope="module")
def surfaces():
    return Surfaces(renderer_in(torch.float64).model)


@pytest.mark.parametrize(("cost", "name"), [(cost, name) for cost, names in DEPENDS_ON.items() for name in names])
def test_gradients_match_finite_differences(double, cost, name):
    _, scene, costs = double
    assert_gradient(costs[cost], scene, name)


def test_landmark_costs_are_mahalanobis_distances_of_the_seen_points(double, surfaces):
    truth, scene, costs = double
    model = surfaces.model

    def pixels(scene):
        vertices = model.vertices(scene.identity, scene.expression)
        return scene.camera.project(model.landmarks.on(vertices, model.triangles))

    points = model.landmarks.interpolate(model.mean_shape, model.triangles)
    for face in range(2):
        seen = [index for index in range(68) if (face, index) != (0, 5)]
        offsets = (pixels(scene) - pixels(truth))[face]
        nearness = torch.exp(-0.5 * (torch.cdist(points, points) / 25) ** 2)
        covariance = 0.5**2 * (0.5**2 * torch.eye(68) + 2**2 * nearness)
        assert_close(costs["landmark"](scene)[face], offsets[seen].square().sum() / 0.25)
        expected = 0.7 * (offsets * torch.linalg.solve(covariance, offsets)).sum()
        assert_close(costs["whitened"](scene)[face], expected, rtol=1e-5, atol=0)


def test_prior_values(double, surfaces):
    _, scene, costs = double
    usual = replace(scene, identity=0 * scene.identity, expression=0 * scene.expression, albedo=0 * scene.albedo)
    usual = changed(usual, "light", renderer_in(torch.float64).light.neutral.expand(2, -1))
    usual = changed(usual, "translation", tensor([[0, 0, PRIOR.distance_mm]] * 2))
    assert_close(costs["prior"](usual), tensor([0, 0]))
    found = costs["prior"](replace(usual, identity=scene.identity, albedo=scene.albedo))
    assert_close(found, 1.5 * scene.identity.square().sum(1) + 0.7 * scene.albedo.square().sum(1), rtol=1e-5, atol=0)

    sneers, names = 0 * scene.expression, surfaces.model.info.expression_names
    sneers[:, names.index("noseSneerLeft")] = sneers[0, names.index("noseSneerRight")] = 0.3
    assert_close(costs["prior"](replace(usual, expression=sneers)), tensor([4.4, 11.2]), rtol=1e-5, atol=0)


def test_pixel_cost_sees_the_colours_that_the_renderer_draws(surfaces):
    truth, renderer, size = make_scene((400, 400)), renderer_in(torch.float64), (400, 400)
    drawn, skin = renderer(truth, size), surfaces.skin(300)
    weights = visibility(skin(truth), torch.where(drawn.alpha > 0, drawn.depth, torch.inf)[:, 0])
    ours, photo = PixelCost(skin, renderer, drawn.image, weights).colours(skin(truth))
    assert weights.mean() > 0.4
    assert ((ours - photo).abs().mean(1) * weights).sum() / weights.sum() < 0.01


def test_pixel_cost_is_cauchys_loss_of_the_luma_difference(double, surfaces):
    scene, renderer = double[1], renderer_in(torch.float64)
    image = tensor([0.2, 0.5, 0.9])[:, None, None].expand(2, 3, *SIZE)
    options = {"robust_scale": 0.1, "grey": torch.tensor([True, True]), "gain": tensor([1, 2])}
    cost = PixelCost(surfaces.skin(300), renderer, image, torch.ones(2, 300), **options)
    difference = 0.299 * 0.2 + 0.587 * 0.5 + 0.114 * 0.9
    expected = 300 * 0.01 * (1 + (tensor([1, 2]) * difference / 0.1) ** 2).log()
    assert_close(cost(replace(scene, light=0 * scene.light)), expected)


def test_hidden_samples_are_not_visible(double, surfaces):
    local = surfaces.skin(300)(double[1])
    assert visibility(local, torch.full((2, *SIZE), 500.0).double()).count_nonzero() == 0


def test_soft_distance_matches_an_exact_distance_transform():
    grid = pixel_grid((90, 90), tensor(0))
    inside = ((grid - 45).norm(dim=0) < 30).view(90, 90).numpy()
    exact = np.where(inside, 0.5 - distance_transform_edt(inside), distance_transform_edt(~inside) - 0.5).ravel()
    turn = torch.linspace(0, 2 * torch.pi, 120).double()
    normals = torch.stack([turn.cos(), turn.sin()])[None]
    edgels = Edgels(45 + 30 * normals, normals, torch.ones(1, 120))
    (found,), (slope,) = soft_distance(grid[None], edgels, tensor([1.0]))
    near = np.abs(exact) < 12
    assert np.abs(found.numpy() - exact)[near].max() < 0.7
    assert_close(found[near], ((grid - 45).norm(dim=0) - 30)[near], atol=0.05, rtol=0)
    assert_close(slope[:, near], ((grid - 45) / (grid - 45).norm(dim=0))[:, near], atol=0.01, rtol=0)


def test_edges_are_found_on_the_outline_of_a_shifted_head(double, surfaces):
    scene, renderer = double[0], renderer_in(torch.float64)
    vertices, shift = surfaces.model.vertices(scene.identity, scene.expression), tensor([1.5, 0])
    depth = renderer.rasterise(vertices, scene.camera, SIZE).depth
    contour = occluding_contour(surfaces, vertices, scene.camera, depth, 96)
    image = renderer(changed(scene, "centre", scene.camera.centre + shift), SIZE, 1.0).alpha.expand(-1, 3, -1, -1)
    edgels = edges_beside(contour, image, scene.camera.pixels_per_mm, 6.0)
    sure = edgels.confidence > 0.5
    assert sure.sum(1).min() >= 10
    assert (sample_pixels(image, edgels.pixels)[:, 0] - 0.5)[sure].abs().median() < 0.1
    travel = ((edgels.pixels - contour.pixels - shift[:, None]) * contour.outward).sum(1)
    assert travel[sure].abs().median() < 0.3


@pytest.mark.parametrize("name", DEPENDS_ON)
def test_losses_keep_their_precision_under_autocast(single, name):
    _, scene, costs = single
    expected = costs[name](scene), gradient(costs[name], scene, "identity")
    identity = scene.identity.clone().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        loss = costs[name](replace(scene, identity=identity))
    assert_close((loss, torch.autograd.grad(loss.sum(), identity)[0]), expected)


@pytest.mark.parametrize("name", DEPENDS_ON)
def test_losses_take_a_networks_half_precision_outputs(single, name):
    _, scene, costs = single
    half = rounded = scene
    for block in ("identity", "expression", "albedo", "light"):
        half = changed(half, block, getattr(scene, block).bfloat16())
        rounded = changed(rounded, block, getattr(half, block).float())
    with torch.autocast("cpu", torch.bfloat16):
        loss = costs[name](half)
    assert_close(loss, costs[name](rounded))


@pytest.mark.parametrize("name", [*POINT_COSTS, "prior"])
def test_adam_lowers_each_loss(single, name):
    _, scene, costs = single
    identity = scene.identity.clone().requires_grad_()
    optimiser = torch.optim.Adam([identity], 0.03)
    for _ in range(10):
        optimiser.zero_grad()
        costs[name](replace(scene, identity=identity)).sum().backward()
        optimiser.step()
    assert (costs[name](replace(scene, identity=identity)) < 0.99 * costs[name](scene)).all()
