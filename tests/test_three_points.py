import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from morphlight import Camera, Fitter
from morphlight.cli.main import main
from morphlight.fit.edge_pose import edge_distance, turned_about
from morphlight.fit.prepare import stretched
from morphlight.fit.start import poses_of
from morphlight.fit.target import is_monochrome
from morphlight.geometry.rotations import angle_between, rotation_from_angles
from morphlight.io.point_names import LANDMARK_NAMES
from morphlight.io.points import PointsError
from morphlight.locate import FaceLocator
from morphlight.locate.skin import skin_mask
from morphlight.render.colour import luma
from morphlight.run import load_results

BOTH_EYES = ["right_eye_outer", "left_eye_outer", "nose_tip"]
ONE_EYE = ["left_eye_outer", "left_eye_inner", "nose_tip"]


@pytest.fixture(scope="module")
def picture(photo):
    with Image.open(photo) as opened:
        return opened.convert("RGB")


def named(landmarks, names):
    return {name: landmarks[LANDMARK_NAMES[name]].tolist() for name in names}


def degrees_apart(first, second):
    return float(angle_between(first.scene.camera.rotation, second.scene.camera.rotation).rad2deg())


@pytest.mark.parametrize("names", [BOTH_EYES, ONE_EYE], ids=["both eyes", "one eye"])
def test_three_points_need_no_detector(fitter, face, picture, monkeypatch, names):
    monkeypatch.delattr(FaceLocator, "locate")
    (found,) = fitter.fit(picture, landmarks=named(face.landmarks, names))
    assert found.status == "ok"
    # One eye of a frontal face says little about the pose, and this one is behind glasses.
    assert degrees_apart(found, face) < (7 if names == BOTH_EYES else 12)
    assert found.closeup is not None


@pytest.mark.parametrize(("yaw", "pitch", "roll"), [(-40, 10, 25), (-70, -15, -35), (-25, 0, 170)])
def test_one_eye_and_the_nose_tip_give_the_roll(fitter, face, yaw, pitch, roll):
    rotation = rotation_from_angles(torch.tensor([[yaw, pitch, roll]]).deg2rad())
    camera = Camera(rotation, torch.tensor([[0.0, 0, 1000]]), torch.tensor([1000.0]), torch.full((1, 2), 139.5))
    scene = replace(face.scene, camera=camera, light=fitter.renderer.light.neutral[None])
    drawn = fitter.renderer(scene, (280, 280)).image[0].clamp(0, 1)
    landmarks = camera.project(torch.from_numpy(face.landmarks_3d)[None])[0]
    (found,) = fitter.fit(drawn, landmarks=named(landmarks, ONE_EYE))
    assert angle_between(found.scene.camera.rotation, camera.rotation).rad2deg() < 5


def test_the_table_finds_a_pose_and_its_scale(model):
    sideways = torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
    rotation = sideways @ rotation_from_angles(torch.tensor([-79.0, 43, 0]).deg2rad())
    landmarks = 1.7 * model.landmarks.interpolate(model.mean_shape, model.triangles) @ rotation[:2].T + 200
    view = poses_of(model, landmarks, torch.ones(68)).view(0)
    assert angle_between(view.rotation[0], rotation).rad2deg() < 2
    assert float(view.pixels_per_mm) == pytest.approx(1.7, rel=0.02)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([(200, 190), (200, 190), (260, 240)], "right_eye_outer and left_eye_outer coincide"),
        ([(200, 190), (320, 190), (260, 190)], "one line"),
        ([(0.4, 0.3), (0.6, 0.3), (0.5, 0.4)], "in pixels"),
        ([(200, 190), (900, 190), (260, 240)], "left_eye_outer lies outside"),
        ([(200, 190), (320, 190), None], "At least three"),
    ],
)
def test_degenerate_points_are_named(fitter, picture, points, message):
    with pytest.raises(PointsError, match=message):
        fitter.find(picture, landmarks=dict(zip(BOTH_EYES, points, strict=True)))


@pytest.mark.parametrize(
    ("names", "order", "message"),
    [(BOTH_EYES, [1, 0, 2], "Left and right"), (ONE_EYE, [1, 0, 2], "inner and outer"), (BOTH_EYES, None, "x and y")],
)
def test_swapped_points_are_named(fitter, face, picture, names, order, message):
    points = np.array(list(named(face.landmarks, names).values()))
    with pytest.raises(PointsError, match=message):
        fitter.find(picture, landmarks=dict(zip(names, points[order] if order else points[:, ::-1], strict=True)))


def test_the_thesis_preset_fits_skin_on_black_and_reports_on_the_photo(face, picture):
    fitter = Fitter(preset="thesis", device="cpu")
    (start,) = fitter.find(picture)
    assert start.target.landmarks.isfinite().all(2).sum() == 3
    assert not start.prepared.window[..., :20, :20].any()
    (found,) = fitter.solve([start])
    assert found.status == "ok"
    assert degrees_apart(found, face) < 10
    assert torch.equal(found.target.window, start.target.window)


@pytest.mark.parametrize("skin", [(0.95, 0.78, 0.68), (0.62, 0.42, 0.3), (0.24, 0.15, 0.11)], ids=str)
@pytest.mark.parametrize("ground", [(0.1, 0.3, 0.25), (0.8, 0.8, 0.8), (0.05, 0.05, 0.05)], ids=str)
def test_skin_of_any_tone_is_told_from_its_ground(skin, ground):
    y, x = torch.meshgrid(torch.linspace(-1, 1, 96), torch.linspace(-1, 1, 96), indexing="ij")
    radius = x.hypot(y)
    image = torch.where(
        radius < 0.7, torch.tensor(skin)[:, None, None] * (0.85 + 0.2 * x), torch.tensor(ground)[:, None, None]
    )
    image[:, 44:50, 62:68] = 1
    mask = skin_mask(image, radius < 0.3)
    assert mask[radius < 0.62].all()
    assert not mask[radius > 0.78].any()
    assert skin_mask(image.mean(0).expand(3, -1, -1), radius < 0.3).all()


def test_grey_and_sepia_are_monochrome(fitter, picture):
    sepia = ImageOps.colorize(picture.convert("L"), "#200800", "#fff0d0", "#a07040")
    assert is_monochrome(np.asarray(picture.convert("L").convert("RGB")))
    assert [bool(fitter.find(image)[0].target.grey) for image in (sepia, picture)] == [True, False]


def test_the_stretch_fills_the_range_and_keeps_the_chroma():
    image = 0.3 + 0.2 * torch.rand(3, 8, 8, generator=torch.Generator().manual_seed(0))
    result = stretched(image, torch.ones(8, 8, dtype=torch.bool))
    assert [float(end) for end in luma(result[None]).aminmax()] == pytest.approx([0, 1], abs=1e-5)
    torch.testing.assert_close(result.diff(dim=0), image.diff(dim=0))


def test_edge_distance_counts_both_ways():
    first, second = torch.zeros(2, 9, 9, dtype=torch.bool)
    assert edge_distance(first, second) == math.inf
    first[:, 2] = second[:, 5] = True
    assert edge_distance(first, second) == 6


def test_a_turn_holds_its_pivot(face):
    camera, nose_tip = face.scene.camera, torch.from_numpy(face.landmarks_3d)[None, 30:31]
    turned = turned_about(camera, camera.transform(nose_tip)[:, 0], torch.tensor([[9.0, 0]]))
    assert float(angle_between(turned.rotation, camera.rotation).rad2deg()) == pytest.approx(9, abs=0.01)
    torch.testing.assert_close(turned.project(nose_tip), camera.project(nose_tip), atol=0.01, rtol=0)


def test_a_bad_point_file_stops_no_other_photo(face, photo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        shutil.copy(photo, f"{name}.jpg")
    (tmp_path / "a.csv").write_text("nose_tip,1")
    (tmp_path / "b.json").write_text(json.dumps(named(face.landmarks, BOTH_EYES)))
    assert main(["fit", "a.jpg", "b.jpg", "c.jpg", "--points", ".", "-o", "out", "output.preview=false"]) == 1
    bad, marked, unmarked = load_results("out").records()
    assert [record["status"] for record in (bad, marked, unmarked)] == ["error", "ok", "ok"]
    assert "a.csv: nose_tip must be two numbers" in bad["message"]
    assert marked["hints_hash"]
    assert "no points for 1 of the photos" in capsys.readouterr().err
    for points, message in (("b.json", "one photo, but there are 2"), ("absent.csv", "can't be read")):
        assert main(["fit", "a.jpg", "b.jpg", "--points", points, "-o", "other"]) == 2
        assert message in capsys.readouterr().err
