from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageDraw
from scenes import noise

from morphlight import Fitter
from morphlight.fit.lens import lens_of
from morphlight.io.images import as_picture, to_picture
from morphlight.solver.covariance import covariance
from morphlight.solver.step import Sharing
from morphlight.views.atlas import atlas_of


def drawn(fitter, face, **weights):
    """A picture of the fitted head with this expression alone, and its scene."""
    expression = torch.tensor([[weights.get(name, 0.0) for name in face.expression]])
    # The mean skin, since the photo's glasses leave the fitted one with hardly an iris.
    scene = replace(face.scene, expression=expression, albedo=0 * face.scene.albedo)
    scene = replace(scene, camera=face.window_camera.resampled(0, 2))
    picture = fitter.renderer(scene, (448, 448))
    return to_picture(picture.image[0] + 0.3 * (1 - picture.alpha[0])), scene


def test_a_cover_is_masked_and_stays_out_of_the_shape_and_the_texture(fitter, face, photo):
    pixels = np.array(as_picture(photo))
    x, y = face.landmarks[[2, 31, 40]].mean(0).round().astype(int)
    pixels[y - 12 : y + 38, x - 30 : x + 14] = (30, 200, 60)
    (found,) = fitter.fit(pixels)
    mask = found.mask()
    assert mask.shape == pixels.shape[:2]
    assert mask[y : y + 25, x - 10 : x + 4].mean() < 0.1
    assert mask[tuple(face.landmarks[[14, 35, 47]].mean(0).round().astype(int)[::-1])] > 0.9
    assert np.linalg.norm(found.landmarks_3d - face.landmarks_3d, axis=1)[17:].mean() < 2.5
    red, green, _ = found.texture(128)
    assert (green > red + 0.15).float().mean() < 0.001


@pytest.mark.parametrize("lens", [None, (15, 15, 20)], ids=["clear", "dark"])
def test_glasses_stay_out_of_the_texture(fitter, face, lens):
    picture, scene = drawn(fitter, face)
    marks, worn = replace(face, scene=scene).landmarks, picture.copy()
    eyes, mm = marks[36:48].reshape(2, 6, 2).mean(1), float(scene.camera.pixels_per_mm)
    pen = ImageDraw.Draw(worn)
    pen.line([tuple(eyes.mean(0) + np.array([side * 8 * mm, 0])) for side in (-1, 1)], "black", round(3 * mm))
    for eye in eyes:
        pen.ellipse((eye + mm * np.array([[-25, -15], [25, 21]])).ravel().tolist(), lens, "black", round(3 * mm))
    bare, found = (fitter.fit(each, landmarks=marks)[0].texture(256).mean(0) for each in (picture, worn))
    x, y = atlas_of(fitter.model, 256).from_eye
    under_the_eyes = (x.abs() < 15) & (y < -10) & (y > -25)
    assert (found / bare)[under_the_eyes].min() > 0.8


@pytest.mark.parametrize(("setting", "focal"), [({"focal_px": 900}, 900), ({"focal_35mm": 50}, 911.5)])
def test_a_given_focal_length_is_the_results(photo, setting, focal):
    (face,) = Fitter(camera=setting, device="cpu").fit(photo)
    assert face.status == "ok"
    assert face.intrinsics[0, 0] == pytest.approx(focal, rel=1e-3)


@pytest.mark.parametrize(
    ("size", "recorded", "focal"),
    [
        ((400, 300), (4000, 3000), 300.5),
        ((300, 400), None, 300.5),
        ((450, 300), (4000, 3000), None),
        ((300, 300), None, None),
    ],
    ids=["scaled", "upright", "cropped", "square"],
)
def test_exif_gives_the_focal_length_unless_the_photo_was_cropped(fitter, tmp_path, size, recorded, focal):
    exif, base = Image.Exif(), ExifTags.Base
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    tags[base.FocalLengthIn35mmFilm] = 26
    if recorded:
        tags[base.ExifImageWidth], tags[base.ExifImageHeight] = recorded
    Image.new("RGB", size).save(tmp_path / "photo.jpg", exif=exif)
    lens = lens_of(as_picture(as_picture(tmp_path / "photo.jpg")), fitter.settings.camera)
    assert lens.focal == pytest.approx(focal or np.nan, abs=0.1, nan_ok=True)


def test_closed_eyes_and_an_open_mouth_are_fitted(fitter, face):
    picture, scene = drawn(fitter, face, eyeBlinkLeft=0.9, eyeBlinkRight=0.9, jawOpen=0.4)
    # The landmark network doesn't see that a render's eyes are shut, as they have no lashes.
    (found,) = fitter.fit(picture, landmarks=replace(face, scene=scene).landmarks)
    openings = [each.landmarks_3d[43, 1] - each.landmarks_3d[47, 1] for each in (found, face)]
    assert openings[0] < 0.5 * openings[1]
    assert found.expression["jawOpen"] == pytest.approx(0.4, abs=0.12)


def test_gaze_follows_the_eyes(fitter, face):
    def sideways(**weights):
        picture, scene = drawn(fitter, face, **weights)
        return [float((each.rotation.T @ each.gaze)[0]) for each in (replace(face, scene=scene), *fitter.fit(picture))]

    left, right = sideways(eyeLookOutLeft=0.7, eyeLookInRight=0.7), sideways(eyeLookInLeft=0.7, eyeLookOutRight=0.7)
    assert left[0] == pytest.approx(-right[0], abs=0.01)
    assert left[1] - right[1] > 0.4 * (left[0] - right[0]) > 0.1


def test_covariance_is_the_inverse_of_the_joint_normal_matrix():
    rows = noise(2, 12, 5)
    normal, held = rows.mT @ rows, torch.tensor([[False] * 5, [True] + [False] * 4])
    joint = torch.zeros(8, 8, dtype=torch.float64)
    for part, columns in zip(normal, torch.tensor([[0, 1, 2, 6, 7], [3, 4, 5, 6, 7]]), strict=True):
        joint[columns[:, None], columns] += part
    free = [0, 1, 2, 6, 7, 4, 5]
    found = covariance(normal, held, Sharing(torch.tensor([0, 0]), 2))
    torch.testing.assert_close(found[0], joint[free][:, free].inverse()[:5, :5])
    assert not found[1, 0].any()
    torch.testing.assert_close(covariance(normal, held)[0], normal[0].inverse())


def test_uncertainty_grows_when_less_is_seen(fitter, face, photo):
    mask = np.ones(face.image_size[::-1])
    mask[int(face.landmarks[29, 1]) :] = 0
    (half,) = fitter.fit(photo, mask=mask)
    assert 0 < face.uncertainty.shape_mm < half.uncertainty.shape_mm < 5
    assert 0 < face.uncertainty.pitch < half.uncertainty.pitch < 20
