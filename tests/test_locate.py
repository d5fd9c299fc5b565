import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageOps

from morphlight.io.images import as_picture, read_image
from morphlight.locate import FaceLocator
from morphlight.locate.crops import Pyramid, Window
from morphlight.locate.landmarks import MIRROR_ORDER

NOSE_TIP, RIGHT_EYE_CORNER, LEFT_EYE_CORNER = 4, 33, 263
repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=30)
locator = FaceLocator()


@pytest.fixture(scope="module")
def portrait():
    return as_picture(get_sample_data("grace_hopper.jpg", asfileobj=False))


@pytest.fixture(scope="module")
def face(portrait):
    (found,) = locator.locate(portrait)
    return found


@pytest.fixture(scope="module")
def group(portrait):
    """Three faces of about 170, 85 and 42 pixels."""
    canvas = Image.new("RGB", (1000, 600), "grey")
    for shrink, corner in [(4, (800, 400)), (1, (0, 0)), (2, (600, 50))]:
        canvas.paste(portrait.reduce(shrink), corner)
    return canvas


def mean_distance(points, others):
    return np.linalg.norm(points[:, :2] - others[:, :2], axis=1).mean()


@repeatable
@given(st.floats(-10, 10), st.floats(30, 280), st.just(0.0) | st.floats(-math.pi, math.pi))
def test_a_crop_maps_back_to_the_picture(shift, side, angle):
    spot = np.array([203.3, 148.6])
    x, y = np.meshgrid(np.arange(401), np.arange(299))
    blob = np.exp(-((x - spot[0]) ** 2 + (y - spot[1]) ** 2) / (2 * (side / 30) ** 2))
    window = Window(spot + shift * side / 60, side, angle)
    crop = Pyramid(as_picture(blob)).crop(window, 64)[..., 0].astype(float)
    centres = (np.arange(64) + 0.5) / 64
    centroid = np.array([crop.sum(axis=0) @ centres, crop.sum(axis=1) @ centres]) / crop.sum()
    np.testing.assert_allclose(window.to_picture(centroid), spot, atol=0.1)


@pytest.mark.parametrize("angle", [0, 0.3])
def test_crops_are_antialiased(angle):
    checks = as_picture(np.indices((600, 600)).sum(axis=0) % 2.0)
    assert Pyramid(checks).crop(Window(np.array([300, 300]), 333, angle), 64).std() < 3


def test_a_portrait(face):
    assert face.score > 0.8
    assert face.presence > 0.95
    assert face.points.shape == (468, 3)
    assert face.points[RIGHT_EYE_CORNER, 0] < face.points[NOSE_TIP, 0] < face.points[LEFT_EYE_CORNER, 0]
    assert face.points[NOSE_TIP, 2] < face.points[RIGHT_EYE_CORNER, 2]
    assert np.linalg.norm(face.keypoints[2] - face.points[NOSE_TIP, :2]) < 0.1 * face.size
    assert (face.box[:2] < face.keypoints[:4]).all()
    assert (face.keypoints[:4] < face.box[2:]).all()


def test_points_follow_a_mirror_without_bias(portrait, face):
    (mirrored,) = locator.locate(ImageOps.mirror(portrait))
    points = mirrored.points[MIRROR_ORDER] * [-1, 1, 1] + [portrait.width - 1, 0, 0]
    assert mean_distance(points, face.points) < 1.5
    assert abs((points - face.points)[:, 0].mean()) < 0.4


@pytest.mark.parametrize("degrees", [15, -40, 90, 180, 270])
def test_points_follow_a_turn(portrait, face, degrees):
    turned = portrait.rotate(degrees, Image.Resampling.BICUBIC, expand=True)
    (found,) = locator.locate(turned)
    axes = Window(np.zeros(2), 1, math.radians(degrees)).axes
    points = (found.points[:, :2] - Pyramid(turned).whole().centre) @ axes + Pyramid(portrait).whole().centre
    assert mean_distance(points, face.points) < 2.5


def test_a_face_that_overflows_the_frame(portrait, face):
    box = np.rint(face.box + 0.1 * face.size * np.array([1, 1, -1, -1]))
    (found,) = locator.locate(portrait.crop(box.tolist()))
    assert mean_distance(found.points[:, :2] + box[:2], face.points) < 0.05 * face.size


def test_a_small_face_in_a_large_photo(portrait, face):
    canvas = Image.new("RGB", (2400, 1600), "grey")
    canvas.paste(portrait.reduce(2), (1900, 1100))
    canvas.paste(portrait.resize((1280, 1500)))
    _, small = locator.locate(canvas)
    assert mean_distance(small.points, (face.points[:, :2] - 0.5) / 2 + [1900, 1100]) < 2


def test_largest_first_and_limits(group):
    faces = locator.locate(group)
    assert [round(faces[0].size / face.size) for face in faces[:2]] == [1, 2]
    assert len(faces) == 3
    assert len(FaceLocator(min_face_size=60).locate(group)) == 2
    assert len(FaceLocator(min_face_size=30).locate(group)) == 3
    (largest,) = locator.locate(group, max_faces=1)
    np.testing.assert_array_equal(largest.points, faces[0].points)


@pytest.mark.parametrize("size", [(1, 1), (2000, 1), (3, 500), (320, 240)])
def test_no_face_in_noise_or_a_blank(size):
    assert locator.locate(as_picture(np.random.default_rng(0).random(size[::-1]))) == []
    assert locator.locate(Image.new("RGB", size, "tan")) == []


def test_no_face_in_a_uniform(portrait):
    assert locator.locate(portrait.crop((0, 350, 512, 600))) == []


@pytest.mark.parametrize("margin", [-0.15, 0, 0.6])
def test_a_box_picks_its_face(group, margin):
    wanted = locator.locate(group)[1]
    found = locator.locate_in_box(group, wanted.box + margin * wanted.size * np.array([-1, -1, 1, 1]))
    assert mean_distance(found.points, wanted.points) < 2


def test_an_empty_box(group):
    assert locator.locate_in_box(group, (550, 420, 700, 570)) is None


@pytest.mark.parametrize("box", [(1, 2, 3), (50, 50, 20, 90), (0, 0, math.nan, 9), (900, 900, 990, 990)])
def test_bad_boxes_are_refused(portrait, box):
    with pytest.raises(ValueError, match="box"):
        locator.locate_in_box(portrait, box)


def test_bad_limits_are_refused(portrait):
    with pytest.raises(ValueError, match="min_face_size"):
        FaceLocator(min_face_size=-1)
    with pytest.raises(ValueError, match="max_faces"):
        locator.locate(portrait, max_faces=0)


def test_threads_agree_exactly(portrait):
    pictures = [portrait, ImageOps.mirror(portrait), portrait.reduce(2)] * 4
    with ThreadPoolExecutor(4) as pool:
        for picture, (found,) in zip(pictures, pool.map(locator.locate, pictures), strict=True):
            np.testing.assert_array_equal(found.points, locator.locate(picture)[0].points)


def test_standard_error_stays_clean_and_usable():
    script = (
        "import sys, PIL.Image, morphlight.locate as locate;"
        "locate.FaceLocator().locate(PIL.Image.new('RGB', (9, 9))); sys.stderr.write('after')"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    assert "XNNPACK" not in output
    assert output.endswith("after")


def test_the_classroom(data):
    faces = locator.locate(read_image(data / "groups" / "classroom.jpg"))
    assert 17 <= len(faces) <= 22


def test_profiles(data):
    found = [locator.locate(read_image(path)) for path in sorted(data.glob("london/*/*profile.jpg"))[::13]]
    assert all(len(faces) == 1 for faces in found)
    assert np.mean([faces[0].points is not None for faces in found]) > 0.8


def test_tight_grey_crops_in_hard_light(data):
    pictures = [read_image(path) for path in sorted(data.glob("yaleb/*/*.png"))[::71]]
    assert np.mean([len(locator.locate(picture)) == 1 for picture in pictures]) > 0.8
    assert np.mean([locator.locate_in_box(picture, (0, 0, 167, 191)) is not None for picture in pictures]) > 0.9
