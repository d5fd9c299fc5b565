import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scenes import assert_gradient, make_scene, noise, renderer_in, tensor

import morphlight
from morphlight import Phong, Renderer, SphericalHarmonics
from morphlight.io.images import to_picture
from morphlight.render.shadows import cast_shadows


def degrees_between(first, second):
    return math.degrees(math.acos(np.dot(first, second) / np.linalg.norm(first) / np.linalg.norm(second)))


def lamp(light, direction, strength=0.8, ambient=0.2):
    return light.from_lamp(*(torch.tensor([each]).to(light.neutral) for each in (direction, strength, ambient)))


def column(*values):
    return tensor(values).view(1, -1, 1)


def test_phong_is_ambient_plus_lambert_plus_a_highlight():
    light = Phong(shininess=8).double()
    parameters = lamp(light, [math.sin(0.5), 0, -math.cos(0.5)])[..., None]
    parameters[0, 3] = 0.1
    albedo, normal, position = column(0.5, 0.4, 0.3), column(0, 0, -1), column(0, 0, 1000)
    expected = albedo * (0.2 + 0.8 * math.cos(0.5)) + 0.1 * 0.8 * math.cos(0.5) ** 8
    torch.testing.assert_close(light(parameters, albedo, normal, position), expected)
    torch.testing.assert_close(light(parameters, albedo, -normal, position), 0.2 * albedo)


@pytest.mark.parametrize("light", [SphericalHarmonics(), Phong(), Phong(lamps=3)], ids=["sh", "phong", "three lamps"])
def test_a_description_holds_the_whole_light(light):
    parameters = lamp(light, [0.6, -0.3, -1])[0]
    assert degrees_between(light.describe(parameters)["direction"], [0.6, -0.3, -1]) < 0.1
    parameters += 0.02 * noise(len(parameters)).float().abs()
    torch.testing.assert_close(light.from_description(light.describe(parameters)), parameters)
    assert light.describe(lamp(light, [0, 0, -1], strength=1e-4, ambient=1)[0])["direction"] is None


@pytest.mark.parametrize("name", ["light", "albedo", "identity"])
def test_phong_gradients_match_finite_differences(name):
    light = Phong(lamps=2, shadows=False).double()
    renderer = Renderer(renderer_in(torch.float64).model, light, "builtin")
    scene = replace(make_scene((48, 48)), light=lamp(light, [0.5, -0.2, -1]).repeat(2, 1))
    weights = noise(2, 3, 48, 48)
    assert_gradient(lambda each: (renderer(each, (48, 48)).image * weights).sum((1, 2, 3)), scene, name)


def test_a_square_shades_what_lies_behind_it_along_the_lamps_rays():
    square = tensor([[[-30, -30, 0], [30, -30, 0], [30, 30, 0], [-30, 30, 0]]])
    direction = tensor([[[0.6, 0, -0.8]]])
    # 80 mm behind the square, its shadow spans x from -90 to -30. The last point is before it.
    points = tensor([[[-80, 0, 80], [-45, 10, 80], [-10, 0, 80], [-115, 0, 80], [-60, 50, 80], [15, 0, -20]]]).mT
    normals = column(0, 0, -1).expand_as(points)
    shadows = cast_shadows(square, torch.tensor([[0, 1, 2], [0, 2, 3]]), direction, points, normals, 160)
    torch.testing.assert_close(direction[0] @ shadows[0, 0], tensor([[1, 1, 0, 0, 0, 0]]), atol=0.25, rtol=0)


@pytest.mark.parametrize("direction", [[0.8, -0.3, -0.6], [-0.5, 0.4, -0.8]])
def test_the_fit_finds_the_lamp_of_a_render(face, direction):
    fitter = morphlight.Fitter(light="phong", device="cpu")
    scene = replace(face.scene, camera=face.window_camera, light=lamp(fitter.renderer.light, direction, 1.0, 0.1))
    (found,) = fitter.fit(to_picture(fitter.renderer(scene, face.target.size).image[0]))
    assert found.status == "ok"
    assert degrees_between(found.light["direction"], direction) < 5


def test_teeth_show_in_an_open_mouth_but_not_through_a_slit(model):
    renderer, scene = Renderer(model), make_scene((400, 400), torch.float32)
    texture = torch.ones(2, 3, 1, 1)

    def brightest_tooth(jaw):
        expression = torch.zeros_like(scene.expression)
        expression[:, model.info.expression_names.index("jawOpen")] = jaw
        vertices = model.vertices(0 * scene.identity, expression)
        drawn = renderer.draw(vertices, texture, scene.camera, renderer.light.neutral.repeat(2, 1), (400, 400))
        teeth = drawn.fragments.interpolate(model.region("teeth")[None, :, None], model.triangles) > 0.99
        assert teeth.any()
        return float(drawn.image.flatten(2)[:, :1][teeth].max())

    assert brightest_tooth(0.045) < 0.5
    assert brightest_tooth(0.3) > 0.9
