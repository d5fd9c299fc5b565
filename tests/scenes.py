"""Seeded scenes and numerical derivatives, for the tests to share."""

from copy import deepcopy
from dataclasses import replace
from functools import cache

import torch

from morphlight import Camera, Renderer, Scene, SphericalHarmonics, load_model
from morphlight.costs.contour import edges_beside, occluding_contour
from morphlight.costs.edge import EdgeCost
from morphlight.costs.landmark import LandmarkCost, neighbourly_errors
from morphlight.costs.pixel import PixelCost, visibility
from morphlight.costs.prior import Prior
from morphlight.costs.surface import Surfaces
from morphlight.geometry.rotations import rotation_from_angles
from morphlight.settings.compose import compose
from morphlight.settings.schema import Settings

FIELDS = ["identity", "expression", "albedo", "light", "rotation", "translation", "focal", "centre"]
POINT_COSTS = ["landmark", "whitened", "edge", "pixel"]
PRIOR = replace(
    compose(Settings).costs.prior,
    identity_weight=1.5,
    albedo_weight=0.7,
    expression_sigma=0.3,
    expression_asymmetry_sigma=0.1,
    expression_sparsity=4.0,
)


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def noise(*shape, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def slope(function, at, direction, step=1e-6):
    return (function(at + step * direction) - function(at - step * direction)) / (2 * step)


@cache
def renderer_in(dtype):
    return Renderer(load_model().to(dtype), rasteriser="builtin")


def renderer_with(rasteriser, like):
    renderer = deepcopy(renderer_in(like.dtype)).to(like.device)
    renderer.rasteriser = rasteriser
    return renderer


def make_scene(size, dtype=torch.float64, seed=0):
    """Two different heads, turned different ways, that fill most of a picture of this height and width."""
    model = renderer_in(dtype).model
    camera = Camera(
        rotation_from_angles(tensor([[0.35, -0.1, 0.1], [-0.25, 0.12, -0.15]])),
        tensor([[6, -4, 900], [-9, 5, 1200]]),
        tensor([900, 1200]) * min(size) / 300,
        (tensor([size[::-1]] * 2) - 1) / 2,
    )
    light = 0.3 * SphericalHarmonics.directed(tensor([[0.5, -0.3, -1], [-0.6, 0.1, -1]]))
    scene = Scene(
        0.5 * noise(2, len(model.identity_basis), seed=seed),
        0.01 + 0.03 * noise(2, len(model.expression_basis), seed=seed + 1).abs(),
        0.5 * noise(2, len(model.albedo_basis), seed=seed + 2),
        camera,
        light + 0.7 * SphericalHarmonics().neutral,
    )
    return moved(scene, dtype)


def field(scene, name):
    return getattr(scene if hasattr(scene, name) else scene.camera, name)


def changed(scene, name, value):
    if hasattr(scene, name):
        return replace(scene, **{name: value})
    return replace(scene, camera=replace(scene.camera, **{name: value}))


def moved(scene, to):
    for name in FIELDS:
        scene = changed(scene, name, field(scene, name).to(to))
    return scene


def gradient(loss, scene, name):
    leaf = field(scene, name).clone().requires_grad_()
    return torch.autograd.grad(loss(changed(scene, name, leaf)).sum(), leaf)[0]


def assert_gradient(loss, scene, name):
    """Check each face's gradient in one field of the scene, along a random direction."""
    at = field(scene, name)
    direction = noise(*at.shape, seed=7)
    step = {"rotation": 1e-9, "translation": 1e-6}.get(name, 1e-7)
    expected = slope(lambda value: loss(changed(scene, name, value)), at, direction, step)
    found = (gradient(loss, scene, name) * direction).reshape(len(at), -1).sum(1)
    assert expected.abs().max() > 1e-6
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-7)


def make_costs(renderer, truth, scene, size):
    """Every cost, set up at `scene`, against a picture of `truth`."""
    model, camera, surfaces = renderer.model, scene.camera, Surfaces(renderer.model)
    drawn = renderer(truth, size)
    image = drawn.image + (1 - drawn.alpha) * drawn.image.new_tensor([0.0, 0.2, 1])[:, None, None]
    vertices = model.vertices(scene.identity, scene.expression)
    depth = renderer.rasterise(vertices, camera, size).depth
    contour = occluding_contour(surfaces, vertices, camera, depth, 48)
    edgels = edges_beside(contour, image, camera.pixels_per_mm, 6.0)
    skin, targets = surfaces.skin(240), surfaces.landmarks(truth).pixels.mT.clone()
    complete = targets.clone()
    targets[0, 5] = torch.nan
    whitened = LandmarkCost(surfaces.landmarks, complete, 0.5, neighbourly_errors(surfaces.landmarks, 0.5, [(2, 25)]))
    whitened.weights = 0.7
    return {
        "landmark": LandmarkCost(surfaces.landmarks, targets, 0.5),
        "whitened": whitened,
        "edge": EdgeCost(
            surfaces.between(contour.ends, contour.shares),
            edgels,
            contour.weights * edgels.confidence,
            2.5 * camera.pixels_per_mm,
        ),
        "pixel": PixelCost(skin, renderer, image, 100 * visibility(skin(scene), depth)),
        "prior": Prior(model, renderer.light, PRIOR),
    }


def assert_same_fit(found, expected):
    """Hold two faces to 0.2 px on landmarks and 0.1 mm on shape."""
    assert found.status == expected.status
    assert torch.from_numpy(found.landmarks - expected.landmarks).norm(dim=1).max() < 0.2
    assert (found.vertices - expected.vertices).norm(dim=2).max() < 0.1
