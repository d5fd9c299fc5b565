from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image
from scenes import assert_same_fit, make_scene, noise, renderer_in

from morphlight import Fitter
from morphlight.geometry.rotations import angle_between
from morphlight.io.images import to_picture
from morphlight.render import rasterise, zbuffer
from morphlight.settings.compose import SettingsError

# The face in the photo, from cheek to cheek and from brows to chin.
BOX = [170, 160, 355, 330]


@pytest.fixture(scope="module")
def picture(photo):
    with Image.open(photo) as opened:
        return opened.convert("RGB")


@pytest.fixture(scope="module")
def mirrored(picture):
    return picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)


@pytest.fixture(scope="module")
def renders():
    renderer, size = renderer_in(torch.float32), (340, 300)
    scene, model = make_scene(size, torch.float32), renderer.model
    drawn = renderer(scene, size)
    vertices = model.vertices(scene.identity, scene.expression)
    landmarks = scene.camera.project(model.landmarks.on(vertices, model.triangles)).numpy()
    return scene, [to_picture(image) for image in drawn.image + 0.15 * (1 - drawn.alpha)], landmarks


def test_fits_the_photo(face, picture):
    assert (face.status, face.message, face.image_size) == ("ok", None, picture.size)
    assert_allclose(face.box, BOX, atol=30)
    assert_allclose([face.landmarks[36:42].mean(0), face.landmarks[42:48].mean(0)], [[222, 191], [306, 188]], atol=8)
    assert max(map(abs, face.pose)) < 20
    assert 0 < face.pixel_error < 0.2
    assert all(0 <= weight <= 1 for weight in face.expression.values())
    assert_allclose(face.intrinsics[:2, 2], (np.array(picture.size) - 1) / 2, atol=0.01)


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("given", [False, True], ids=["detected", "given landmarks"])
def test_recovers_a_render_of_the_model(fitter, renders, index, given):
    scene, pictures, landmarks = renders
    (face,) = fitter.fit(pictures[index], landmarks=landmarks[index] if given else None)
    assert face.status == "ok"
    assert angle_between(face.scene.camera.rotation[0], scene.camera.rotation[index]).rad2deg() < 3
    assert np.linalg.norm(face.landmarks - landmarks[index], axis=1).mean() < (1 if given else 2.5)
    assert np.sign(face.light["direction"][0]) == [1, -1][index]


def test_a_result_does_not_depend_on_its_batch(fitter, face, picture, renders, monkeypatch):
    starts = [*fitter.find(renders[1][0], landmarks=renders[2][0]), *fitter.find(picture), *fitter.find(renders[1][1])]
    broken = replace(starts[1], parameters=starts[1].parameters * torch.nan)
    monkeypatch.setattr(fitter.runner, "chunk_size", 3)
    failed, *together = fitter.solve([broken, *starts])
    assert failed.status == "poor_fit"
    for found, alone in zip(together, [*fitter.solve(starts[:1]), face, *fitter.solve(starts[2:])], strict=True):
        assert_same_fit(found, alone)


def test_every_kind_of_image_gives_the_same_start(fitter, photo, picture, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    array, (expected,) = np.array(picture), fitter.find(photo)
    for image in (str(tmp_path / "turned.png"), picture, array, torch.from_numpy(array).permute(2, 0, 1) / 255):
        (start,) = fitter.find(image)
        assert torch.equal(start.parameters, expected.parameters)
        assert torch.equal(start.target.window, expected.target.window)


def test_faces_come_largest_first_and_a_box_picks_one(fitter, face, picture):
    pair = Image.new("RGB", (912, 600))
    pair.paste(picture.resize((384, 450)))
    pair.paste(picture, (400, 0))
    large, small = fitter.fit(pair)
    assert_allclose(large.box, face.box + np.array([400, 0, 400, 0]), atol=8)
    assert_allclose(small.box, face.box * 0.75, atol=8)
    (picked,) = fitter.fit(pair, box=small.box)
    assert_allclose(picked.box, small.box, atol=8)


def test_five_landmarks_are_enough(fitter, face, picture):
    landmarks, known = np.full((68, 2), np.nan), [36, 45, 30, 48, 54]
    landmarks[known] = face.landmarks[known]
    (found,) = fitter.fit(picture, landmarks=landmarks)
    assert found.status == "ok"
    assert np.linalg.norm(found.landmarks - face.landmarks, axis=1)[17:].mean() < 6


def test_masked_pixels_are_ignored(fitter, face, picture):
    painted, mask = np.array(picture), np.ones(picture.size[::-1], bool)
    painted[230:280, 190:225] = [0, 255, 0]
    mask[210:300, 170:245] = False
    (clean,), (hidden,) = (fitter.fit(image, landmarks=face.landmarks, mask=mask) for image in (picture, painted))
    assert (hidden.vertices - clean.vertices).abs().max() < 0.01
    assert fitter.fit(painted, landmarks=face.landmarks)[0].pixel_error > 1.1 * hidden.pixel_error


def test_an_empty_mask_is_a_poor_fit(fitter, picture):
    assert fitter.fit(picture, mask=np.zeros(picture.size[::-1]))[0].status == "poor_fit"


def test_frozen_blocks_keep_their_starting_values(fitter, face, picture, mirrored):
    (found,) = fitter.fit(mirrored, init=face, freeze=["identity", "albedo"])
    assert_array_equal(found.identity, face.identity)
    assert_array_equal(found.albedo, face.albedo)
    assert found.pose.roll == pytest.approx(-face.pose.roll, abs=3)
    (found,) = fitter.fit(picture, init=face, freeze="pose")
    assert_allclose(found.rotation, face.rotation, atol=1e-5)
    assert_allclose(found.translation, face.translation, atol=0.01)
    (found,) = fitter.fit(picture, freeze="expression")
    assert set(found.expression.values()) == {0}


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ({"landmarks": np.zeros((5, 2))}, "68 rows"),
        ({"landmarks": np.full((68, 2), np.nan)}, "three landmarks"),
        ({"landmarks": np.linspace([0, 0], [1, 1], 68)}, "in pixels"),
        ({"landmarks": np.linspace([900, 900], [990, 990], 68)}, "outside the picture"),
        ({"box": [1, 2, 3]}, "box"),
        ({"box": [300, 300, 100, 100]}, "box"),
        ({"mask": np.ones((5, 5))}, "height and width"),
        ({"freeze": "nose"}, "Cannot freeze 'nose'"),
        ({"init": ["a list of faces"]}, "init"),
    ],
)
def test_bad_hints_are_refused(fitter, picture, hints, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fitter.fit(picture, **hints)


def test_init_from_another_model_is_refused(model, face, picture):
    with pytest.raises(ValueError, match="another model"):
        Fitter(model=model.replace(mean_shape=1.1 * model.mean_shape), device="cpu").fit(picture, init=face)


def test_a_missing_gpu_is_reported():
    with pytest.raises(SettingsError, match="no such GPU"):
        Fitter(device="cuda:99")


def test_photos_in_a_folder_share_identity_and_albedo(face, picture, mirrored, tmp_path):
    paths = [tmp_path / name for name in ("a/1.bmp", "a/2.bmp", "b/1.bmp")]
    for path, image in zip(paths, [picture, mirrored, picture], strict=True):
        path.parent.mkdir(exist_ok=True)
        image.save(path)
    (first,), (second,), (other,) = Fitter(identity="folder", device="cpu", batch_size=1).fit_many(paths)
    assert_array_equal(first.identity, second.identity)
    assert_array_equal(first.albedo, second.albedo)
    assert (first.status, second.status) == ("ok", "ok")
    assert np.abs(first.identity - other.identity).max() > 0.05
    assert_same_fit(other, face)


def test_fit_many_keeps_order_and_yields_what_precedes_an_unreadable_file(fitter, face, photo, tmp_path):
    results = fitter.fit_many([Image.new("RGB", (90, 70), "grey"), photo, tmp_path / "absent.jpg"])
    assert next(results) == []
    assert_same_fit(*next(results), face)
    with pytest.raises(ValueError, match="missing"):
        next(results)


@pytest.mark.parametrize("cells", [1, 6, 25, 200])
def test_a_non_face_is_never_ok(fitter, face, picture, cells):
    blotches = to_picture(0.15 * noise(3, cells, cells) + torch.tensor([0.7, 0.5, 0.4])[:, None, None])
    (found,) = fitter.fit(blotches.resize(picture.size), landmarks=face.landmarks)
    assert found.status == "poor_fit"
    assert found.message


@pytest.mark.parametrize(
    ("scale", "shift"), [(1, [60, 0]), (1, [0, 55]), (1, [0, -45]), (1, [0, 250]), (-1, 0), (0.5, 0), (1.8, 0)], ids=str
)
def test_a_wrong_start_is_never_ok(fitter, face, picture, scale, shift):
    middle = face.landmarks.mean(0)
    (found,) = fitter.fit(picture, landmarks=(face.landmarks - middle) * scale + middle + shift)
    assert found.status == "poor_fit"


@pytest.mark.parametrize(
    "mode",
    [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu", torch.bfloat16)],
    ids=["no_grad", "inference_mode", "autocast"],
)
def test_works_in_any_of_torchs_modes(face, picture, mode):
    with mode():
        (found,) = Fitter(device="cpu").fit(picture)
        assert_same_fit(found, face)


def test_gauss_newton_finds_the_same_face(face, picture):
    (found,) = Fitter(solver="gauss_newton", device="cpu").fit(picture)
    assert found.status == "ok"
    assert np.linalg.norm(found.landmarks - face.landmarks, axis=1).mean() < 2


def test_both_rasterisers_give_the_same_fit(picture):
    pytest.importorskip("pytorch3d.renderer", exc_type=ImportError)
    fitters = [Fitter("preset.crop_size=64", renderer=name, device="cpu") for name in ("builtin", "pytorch3d")]
    assert_same_fit(*(fitter.fit(picture)[0] for fitter in fitters))


def test_the_gpus_builtin_rasteriser_gives_the_same_fit(fitter, face, picture, monkeypatch):
    monkeypatch.setattr(rasterise, "zbuffer_loop", zbuffer.zbuffer_scatter)
    assert_same_fit(*fitter.fit(picture), face)


def test_render_is_centred_and_turns_the_head(face):
    def off_centre(yaw):
        columns = (face.render(yaw=yaw, pitch=0, roll=0, size=64).sum(0) > 0).any(0).nonzero()
        return (columns.min() + columns.max()).item() / 2 - 31.5

    assert off_centre(0) == pytest.approx(0, abs=1.5)
    assert off_centre(80) == pytest.approx(-off_centre(-80), abs=1.5)
    assert not torch.equal(face.render(yaw=80, size=64), face.render(yaw=-80, size=64))


def test_no_portraits_result_depends_on_its_batch(fitter, data):
    starts = [start for path in sorted((data / "portraits").glob("*.jpg"))[:20] for start in fitter.find(path)]
    for start, face in zip(starts, fitter.solve(starts), strict=True):
        assert_same_fit(fitter.solve([start])[0], face)
