import numpy as np
import pytest
import torch
from PIL import ImageOps
from scenes import noise

import morphlight
from morphlight.geometry.camera import Camera
from morphlight.geometry.rotations import rotation_from_angles
from morphlight.io.images import as_picture, to_picture
from morphlight.locate.crops import Pyramid, Window
from morphlight.locate.landmarks import MIN_PRESENCE, MIRROR_ORDER
from morphlight.locate.profile import profile_from

SIZE = 256


@pytest.fixture(scope="module")
def turned(fitter):
    """Draws one head at any yaw. Gives the picture, and the true pixels of its detector points."""
    model = fitter.model
    vertices, texture = model(0.6 * noise(1, 30).float(), None, 0.6 * noise(1, 4, seed=1).float())

    def draw(yaw):
        rotation = rotation_from_angles(torch.tensor([[yaw, 0.0, 0]]).deg2rad())
        camera = Camera(rotation, torch.tensor([[0, 0, 1200.0]]), torch.tensor([900.0]), torch.full((1, 2), SIZE / 2))
        drawn = fitter.renderer.draw(vertices, texture, camera, fitter.renderer.light.neutral[None], (SIZE, SIZE))
        truth = camera.project(model.detector_points.on(vertices, model.triangles))[0].numpy()
        return to_picture(drawn.image[0] + 0.35 * (1 - drawn.alpha[0])), truth

    return draw


@pytest.mark.parametrize("yaw", [-90, -70, 45, 80])
def test_a_turned_head_is_fitted_at_its_own_yaw(fitter, turned, yaw):
    (face,) = fitter.fit(turned(yaw)[0])
    assert face.status == "ok"
    assert face.pose.yaw == pytest.approx(yaw, abs=4)


def test_the_stated_errors_are_of_the_real_ones_size(fitter, turned):
    picture, truth = turned(80)
    found, rows = fitter.locator.locate(picture)[0].landmarks, fitter.model.detector_index
    real = np.sqrt(np.square(found.points[rows, :2] - truth).mean())
    assert found.profile_share == 1
    assert real < 3
    assert 0.5 < found.profile_sigma[rows].mean() / real < 3


def test_a_mirrored_profile_has_mirrored_points(turned):
    picture, _ = turned(75)
    window = Window(np.full(2, (SIZE - 1) / 2), 190)
    right, left = (
        profile_from(Pyramid(picture), window, False),
        profile_from(Pyramid(ImageOps.mirror(picture)), window, True),
    )
    np.testing.assert_allclose(left.points[MIRROR_ORDER] * [-1, 1, 1] + [SIZE - 1, 0, 0], right.points, atol=0.3)
    assert right.yaw == pytest.approx(75, abs=8)


def test_the_network_doubts_what_is_no_face(photo):
    uniform = Window(np.array([256.0, 480]), 200)
    assert profile_from(Pyramid(as_picture(photo)), uniform, False).presence < MIN_PRESENCE


def test_a_head_is_tracked_into_profile_and_back(fitter, turned):
    yaws = [*range(0, 90, 10), *range(90, 0, -15)]
    frames = list(morphlight.track_video(fitter, [turned(yaw)[0] for yaw in yaws]))
    assert [{number: face.status for number, face in frame.faces.items()} for frame in frames] == [{0: "ok"}] * len(
        yaws
    )
    np.testing.assert_allclose([frame.faces[0].pose.yaw for frame in frames], yaws, atol=5)


def test_a_quick_search_finds_the_same_face(photo, face):
    (quick,) = morphlight.Fitter(preset="fast", device="cpu").fit(photo)
    assert np.linalg.norm(quick.landmarks - face.landmarks, axis=1).mean() < 4
