import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import noise, slope, tensor
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from morphlight.geometry.camera import Camera
from morphlight.geometry.mesh import mesh_edges, normal_basis, scatter_points, triangle_areas, vertex_normals
from morphlight.geometry.procrustes import Similarity, align
from morphlight.geometry.rotations import (
    angle_between,
    angles_from_rotation,
    rotation_axes,
    rotation_from_angles,
    rotation_towards,
)
from morphlight.geometry.sampling import pixel_grid, sample_pixels, sample_texture

examples = settings(derandomize=True, database=None, deadline=None, max_examples=40)
turns = st.floats(-3.1, 3.1)
angles = st.tuples(turns, st.floats(-1.55, 1.55), turns).map(tensor)
OCTAHEDRON = torch.cat([torch.eye(3), -torch.eye(3)]).double()
FACETS = torch.tensor([[0, 1, 2], [1, 3, 2], [3, 4, 2], [4, 0, 2], [1, 0, 5], [3, 1, 5], [4, 3, 5], [0, 4, 5]])


def camera_at(yaw=0.0, pitch=0.0, roll=0.0):
    rotation = rotation_from_angles(tensor([[yaw, pitch, roll]]))
    return Camera(rotation, tensor([[0, 0, 1000]]), tensor([800]), tensor([[50, 40]]))


@examples
@given(angles)
def test_rotation_is_the_documented_product(angles):
    (sy, sp, sr), (cy, cp, cr) = angles.sin().tolist(), angles.cos().tolist()
    yaw = tensor([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
    pitch = tensor([[1, 0, 0], [0, cp, -sp], [0, sp, cp]])
    roll = tensor([[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]])
    assert_close(rotation_from_angles(angles), tensor([1, -1, -1]).diag() @ yaw @ pitch @ roll)


def test_signs_of_the_angles_in_the_picture():
    nose, crown = tensor([[[0, 0, 100]]]), tensor([[[0, 100, 0]]])
    assert camera_at(yaw=0.3).project(nose)[0, 0, 0] > 60
    assert camera_at(pitch=0.3).project(nose)[0, 0, 1] > 50
    assert camera_at(roll=0.3).project(crown)[0, 0, 0] < 40
    assert_close(camera_at().project(crown), tensor([[[50, -40]]]))


@examples
@given(angles)
def test_angles_round_trip(angles):
    assert_close(angles_from_rotation(rotation_from_angles(angles)), angles)


@examples
@given(angles)
def test_each_angle_turns_about_its_axis(angles):
    for direction, axis in zip(torch.eye(3), rotation_axes(angles).T, strict=True):
        spin = slope(rotation_from_angles, angles, direction) @ rotation_from_angles(angles).T
        assert_close(spin[[2, 0, 1], [1, 2, 0]], axis)


@examples
@given(angles, angles)
def test_angle_between_matches_scipy(first, second):
    first, second = rotation_from_angles(first), rotation_from_angles(second)
    expected = Rotation.from_matrix((first.T @ second).numpy()).magnitude()
    assert angle_between(first, second).item() == pytest.approx(expected, abs=1e-6)


def test_rotation_towards_is_the_shortest():
    ray = tensor([3, -4, 12])
    rotation = rotation_towards(ray)
    assert_close(rotation[:, 2], ray / 13)
    assert_close(rotation @ rotation.T, torch.eye(3).double())
    assert angle_between(rotation, torch.eye(3)).item() == pytest.approx(math.acos(12 / 13))


def test_projection_follows_the_intrinsics():
    camera, points = camera_at(0.2, -0.1, 0.4), 50 * noise(1, 9, 3)
    homogeneous = (points @ camera.rotation.mT + camera.translation) @ camera.intrinsics.mT
    assert_close(camera.project(points), homogeneous[..., :2] / homogeneous[..., 2:])
    assert_close(camera.screen(points)[..., 2], homogeneous[..., 2])


def test_resampled_camera_sees_the_resampled_picture():
    # Each pixel of this picture holds its own coordinates.
    picture = pixel_grid((80, 100), tensor(0)).view(1, 2, 80, 100)
    window = torch.nn.functional.avg_pool2d(picture[..., 10:70, 20:80], 3)
    camera, points = camera_at(0.2), 8 * noise(1, 9, 3)
    pixels = camera.resampled(tensor([[20, 10]]), 1 / 3).project(points)
    assert_close(sample_pixels(window, pixels.mT).mT, camera.project(points))


def test_sampling_conventions():
    image = tensor([[[[1, 2, 3], [4, 5, 6]]]])
    assert_close(sample_pixels(image, tensor([[[0, 2, 0.5, -9], [0, 1, 0.5, 9]]])), tensor([[[1, 6, 3, 4]]]))
    assert_close(sample_texture(image, tensor([[[1 / 6, 5 / 6], [0.25, 0.75]]])), tensor([[[4, 3]]]))


def test_sampling_survives_positions_that_are_not_finite():
    pixels = torch.tensor([[[torch.nan, torch.inf, 0.5], [torch.nan, -torch.inf, 0.5]]], requires_grad=True)
    sample_pixels(torch.arange(9.0).view(1, 1, 3, 3), pixels).sum().backward()
    assert_close(pixels.grad, torch.tensor([[[0.0, 0, 1], [0, 0, 3]]]))


def test_normals_areas_and_edges_of_an_octahedron():
    assert_close(vertex_normals(torch.stack([OCTAHEDRON, 3 * OCTAHEDRON + 1]), FACETS), OCTAHEDRON.expand(2, -1, -1))
    assert_close(triangle_areas(OCTAHEDRON, FACETS), tensor([3**0.5 / 2] * 8))
    edges = mesh_edges(FACETS[:4])
    assert edges.ends.tolist() == [[0, 1], [0, 2], [0, 4], [1, 2], [1, 3], [2, 3], [2, 4], [3, 4]]
    assert edges.sides.tolist() == [[0, 0], [0, 3], [3, 3], [0, 1], [1, 1], [1, 2], [2, 3], [2, 2]]


def test_normal_basis_is_the_derivative_of_the_normals():
    mean, basis = OCTAHEDRON + 0.1 * noise(6, 3), noise(4, 6, 3, seed=1)
    normals, change = vertex_normals(mean[None], FACETS), normal_basis(mean, basis, FACETS)
    expected = slope(lambda vertices: vertex_normals(vertices, FACETS), mean, basis)
    assert_close(change - normals * (change * normals).sum(-1, keepdim=True), expected)


def test_scattered_points_follow_the_mass_and_fill_each_triangle():
    points = scatter_points(tensor([0, 1, 0, 3, 0]), 2000)
    assert points.triangle.bincount(minlength=5).tolist() == [0, 500, 0, 1500, 0]
    assert points.weights.min() >= 0
    assert_close(points.weights.sum(1), torch.ones(2000).double())
    # A corner's weight is above a half on a quarter of the area.
    assert_close((points.weights > 0.5).double().mean(0), tensor([0.25] * 3), atol=0.01, rtol=0)
    assert_close(points.on(OCTAHEDRON[None], FACETS)[0], points.interpolate(OCTAHEDRON, FACETS))


@examples
@given(angles, st.floats(0.01, 100))
def test_align_recovers_a_similarity(angles, scale):
    truth, points = Similarity(tensor(scale), rotation_from_angles(angles), tensor([5, -7, 2])), noise(10, 3)
    assert_close(vars(align(points, truth(points))), vars(truth))


def test_align_never_reflects():
    source = noise(10, 3)
    targets = torch.stack([source * tensor([-1, 1, 1]), noise(10, 3, seed=1)])
    for rotation, target in zip(align(source, targets).rotation, targets, strict=True):
        expected, _ = Rotation.align_vectors((target - target.mean(0)).numpy(), (source - source.mean(0)).numpy())
        assert_close(rotation, torch.from_numpy(expected.as_matrix()))
