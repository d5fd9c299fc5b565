from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from aia_scenes import SMALL, closeups, drawn_face, lighting_of
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import morphlight
from morphlight.aia import AIAFitter, Example, load_aia, mode_sheets, point_to_curve, point_to_point, save_aia
from morphlight.aia.alignment import Alignment, Level
from morphlight.aia.closeups import WINDOW_SPAN, Closeups, window_grid
from morphlight.aia.evaluation import displaced_starts, displacement_trials
from morphlight.aia.file import DEFAULT_MODEL
from morphlight.aia.learning import learn_model
from morphlight.aia.light_stage import flash_direction
from morphlight.aia.shape import mirror_twins
from morphlight.geometry.sampling import sample_pixels
from morphlight.io.points import Outline, PointsError
from morphlight.model.file import ModelError, write_model_file
from morphlight.settings.aia import AIATrainSettings
from morphlight.settings.compose import CONF, compose
from morphlight.views.staging import lamp_direction

seeded = settings(derandomize=True, deadline=None, max_examples=10, database=None)
STRANGERS = range(100, 104)


@pytest.fixture(scope="module")
def faces():
    return closeups([drawn_face(person) for person in range(14)])


@pytest.fixture(scope="module")
def lighting():
    return lighting_of(range(3))


@pytest.fixture(scope="module")
def aia(faces, lighting):
    return learn_model(faces, lighting, compose(AIATrainSettings, SMALL))


@pytest.fixture(scope="module")
def aia_fitter(aia):
    return AIAFitter(model=aia, device="cpu")


def fit(fitter, example, pixels=6):
    return fitter.fit(example.image, displaced_starts(fitter.model.shape.mean, example.points, pixels)[0])[0]


def error(face, example):
    return float(point_to_point(torch.tensor(face.landmarks), example.points))


@pytest.mark.parametrize("path", sorted(CONF.glob("aia_preset/*.yaml")), ids=lambda path: path.stem)
def test_every_preset_learns_a_model_that_fits(path, faces, lighting):
    model = learn_model(faces, lighting, compose(AIATrainSettings, [f"aia_preset={path.stem}", *SMALL]))
    assert (len(model.appearance.illumination) == 0) == (path.stem == "aam")
    assert error(fit(AIAFitter(model=model), drawn_face(100)), drawn_face(100)) < 1.2


def test_pictures_that_are_all_alike_are_refused():
    with pytest.raises(ModelError, match="all alike"):
        morphlight.train_aia([drawn_face(0)] * 3, *SMALL, aia_preset="aam", mirror=False)


def test_illumination_is_orthogonal_to_identity(aia):
    for texture in (aia.appearance, *aia.levels):
        basis = torch.nn.functional.normalize(torch.cat([texture.identity, texture.illumination]).flatten(1), dim=1)
        assert len(texture.illumination) > 3
        torch.testing.assert_close(basis @ basis.T, torch.eye(len(basis)), atol=2e-3, rtol=0)


def test_the_eliminated_cost_is_that_of_the_best_coefficients(aia):
    texture = deepcopy(aia.levels[0]).double()
    residual = torch.randn(texture.mean.numel(), dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    best = (texture.encoder() @ residual).requires_grad_()
    drawn = (texture(*best[None].tensor_split([len(texture.identity)], 1)) - texture.mean).flatten()
    cost = (residual - drawn).square().sum() / texture.noise + best.square().sum()
    eliminated = (residual.square().sum() - (texture.explainer() @ residual).square().sum()) / texture.noise
    torch.testing.assert_close(cost, eliminated)
    assert torch.autograd.grad(cost, best)[0].abs().max() < 1e-9


def test_the_jacobian_matches_finite_differences(aia):
    """Bilinear maps are read exactly, so where the picture's gradient is the model's, the Jacobian is the true one."""
    model, generator = deepcopy(aia).double(), torch.Generator().manual_seed(0)
    texture = model.levels[0]
    x, y = window_grid(texture.sampler.kind.resolution, WINDOW_SPAN, torch.float64, torch.device("cpu"))
    weights = torch.randn(4, 3, dtype=torch.float64, generator=generator)
    maps = torch.einsum("ck,kij->cij", weights, torch.stack([x, y, x * y]))[None]
    at = 0.2 * torch.randn(1, 4 + len(model.shape.modes), dtype=torch.float64, generator=generator)
    places = Level(model.shape, texture, 1.0).places(at)
    texture.slopes = texture.sampler.slopes(maps, places)[0]
    problem, nudges = Alignment(Level(model.shape, texture, 1.5), maps), 1e-5 * torch.eye(at.shape[1]).double()

    def cost(parameters):
        return sum(problem.evaluate(parameters).values())

    numerical = torch.cat([(cost(at + nudge) - cost(at - nudge)) / 2e-5 for nudge in nudges])
    torch.testing.assert_close(2 * problem.linearise(at).gradient[0], numerical, atol=1e-5, rtol=1e-5)

    # With no residual, the Gauss-Newton matrix is the cost's own curvature.
    texture.mean = texture.sampler.read(maps, places)[0]
    changes = [problem.linearise(at + nudge).gradient - problem.linearise(at - nudge).gradient for nudge in nudges]
    torch.testing.assert_close(problem.linearise(at).normal[0], torch.cat(changes) / 2e-5, atol=1e-5, rtol=1e-5)


@seeded
@given(st.floats(-3, 3), st.floats(0.3, 40), st.integers(0, 1000))
def test_pose_and_shape_come_apart_exactly(aia, angle, scale, seed):
    coefficients = torch.randn(1, len(aia.shape.modes), generator=torch.Generator().manual_seed(seed))
    turn = torch.tensor([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).float()
    placement, found = aia.shape.split(scale * (aia.shape(coefficients) @ turn.T + 2))
    torch.testing.assert_close(found, coefficients, atol=2e-3, rtol=0)
    torch.testing.assert_close(placement.rotation[0], turn, atol=1e-4, rtol=0)


@seeded
@given(st.floats(10, 200), st.floats(60, 140), st.floats(60, 140))
def test_a_closeup_keeps_its_place_in_the_picture(size, x, y):
    ramp = Image.fromarray(np.add.outer(np.arange(200) * 0.5, np.arange(200) * 0.7).round().astype(np.uint8))
    points = torch.tensor([[-0.5, 0], [0.5, 0], [0.1, 0.15]]) * size + torch.tensor([x, y])
    cut = Closeups.cut(ramp, points, 32)
    torch.testing.assert_close(cut.in_picture(cut.points)[0], points, atol=1e-3, rtol=0)
    expected = float(points[2] @ torch.tensor([0.7, 0.5]))
    assert 255 * sample_pixels(cut.images, cut.points.mT)[0, 0, 2] == pytest.approx(expected, abs=1)


def test_mirror_twins_are_found_only_in_a_symmetric_markup(faces):
    assert mirror_twins(faces.points).tolist() == [0, 9, 8, 7, 6, 5, 4, 3, 2, 1, 11, 10, 12, 15, 14, 13]
    assert mirror_twins(faces.points[:, [0, 1, 2, 5, 10, 12, 15]]) is None


@pytest.mark.parametrize("lamp", [(0, 0), (-55, 10), (35, 20)])
def test_strangers_are_aligned_and_their_light_is_found(aia_fitter, lamp):
    examples = [drawn_face(person, lamp) for person in STRANGERS]
    figures = displacement_trials(aia_fitter, examples, 9).figures()
    assert figures["mean_point_to_curve"] <= figures["mean_point_to_point"] < 1.3 < 10 < figures["mean_start"]
    assert figures["ok"] == 1
    for example in examples:
        assert fit(aia_fitter, example).direction @ lamp_direction(lamp)[0].numpy() > np.cos(np.radians(15))


def test_identity_stays_when_the_light_moves(aia_fitter, faces):
    def change(fitter):
        pairs = [[fit(fitter, drawn_face(each, lamp)).identity for lamp in ((0, 0), (-55, 10))] for each in STRANGERS]
        return np.mean([np.linalg.norm(front - side) / np.linalg.norm(front) for front, side in pairs])

    assert change(aia_fitter) < 0.4 * change(
        AIAFitter(model=learn_model(faces, None, compose(AIATrainSettings, SMALL)))
    )


def test_a_fit_does_not_depend_on_its_batch_or_on_autocast(aia_fitter):
    examples = [drawn_face(person, (30, 0)) for person in STRANGERS]
    with torch.autocast("cpu"), torch.inference_mode():
        together = list(aia_fitter.fit_many([each.image for each in examples], [each.points + 5 for each in examples]))
    for example, (face,) in zip(examples, together, strict=True):
        alone = aia_fitter.fit(example.image, example.points + 5)[0]
        np.testing.assert_allclose(face.landmarks, alone.landmarks, atol=0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_gives_the_fit_of_the_cpu(aia, aia_fitter):
    example = drawn_face(100, (40, 10))
    on_gpu, on_cpu = fit(AIAFitter(model=aia, device="cuda"), example), fit(aia_fitter, example)
    np.testing.assert_allclose(on_gpu.landmarks, on_cpu.landmarks, atol=0.2)
    np.testing.assert_allclose(on_gpu.identity, on_cpu.identity, atol=0.05)


def test_a_fit_never_reads_a_result_or_leaves_its_device(aia_fitter, faces):
    """The meta device holds no values, so this fails on anything that would stall a GPU."""
    aligned = deepcopy(aia_fitter.aligner).to("meta")(faces[:3])
    assert aligned.points.shape == faces[:3].points.shape
    assert aligned.direction.device.type == "meta"


def test_a_fit_that_is_right_only_in_part_is_never_ok(photo, face):
    fitter, pixels = AIAFitter("quality.unconfirmed_margin=0", device="cpu"), np.array(Image.open(photo))
    assert fitter.fit(pixels, face.landmarks)[0].status == "ok"
    # One side of the jaw is moved further out than the fit can follow.
    left, top = int(face.landmarks[54, 0]) + 5, int(face.landmarks[29, 1])
    pixels[top:, left + 40 :], pixels[top:, left : left + 40] = pixels[top:, left:-40].copy(), pixels[top:, [left]]
    found = fitter.fit(pixels, face.landmarks)[0]
    assert found.landmarks[12, 0] < face.landmarks[12, 0] + 25
    assert found.quality.likeness > fitter.settings.quality.min_likeness
    assert found.status == "poor_fit"


def test_what_is_not_a_face_is_never_ok(aia_fitter):
    example, random = drawn_face(100), np.random.default_rng(0)
    blotches = Image.fromarray(random.integers(0, 256, (12, 12), np.uint8)).resize(example.image.size)
    for picture in (Image.new("L", example.image.size), blotches, random.random((140, 150))):
        face = fit(aia_fitter, Example(picture, example.points))
        assert face.status == "poor_fit"
        assert np.isfinite(face.landmarks).all()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda points: points[:5], "5 points, but the model has 16"),
        (lambda points: points * torch.nan, "not finite"),
        (lambda points: points * torch.tensor([1, 0]), "one line"),
        (lambda points: points + 500, "outside"),
    ],
)
def test_a_bad_start_is_explained(aia_fitter, spoil, cause):
    example = drawn_face(100)
    with pytest.raises(PointsError, match=cause):
        aia_fitter.fit(example.image, spoil(example.points))


def test_relighting_moves_a_photo_towards_the_true_picture(aia_fitter):
    left, front, right = (drawn_face(100, lamp) for lamp in ((-50, 0), (0, 0), (50, 0)))
    face, other = fit(aia_fitter, left), fit(aia_fitter, drawn_face(101, (50, 0)))
    x, y = left.points.mean(0).int().tolist()

    def distance(image, example):
        middles = [np.log(each[y - 20 : y + 20, x - 20 : x + 20] + 10.0) for each in (image, np.array(example.image))]
        return np.std(middles[0] - middles[1])

    for light, truth in (("neutral", front), ((50, 0), right), (other, right)):
        for drawn in (face.relight(left.image, light), face.render(light, into=left.image)):
            assert distance(255 * drawn.permute(1, 2, 0).numpy(), truth) < 0.6 * distance(np.array(left.image), truth)


def test_modes_are_drawn_and_the_combined_model_inverts(aia):
    sheets = mode_sheets(aia, 2, size=48)
    assert list(sheets) == ["shape", "identity", "illumination", "combined"]
    for sheet in map(np.array, sheets.values()):
        assert sheet.shape == (96, 144, 3)
        assert np.abs(sheet[:48, :48] - 1.0 * sheet[:48, 96:]).mean() > 1
    combined = torch.randn(2, len(aia.combined), generator=torch.Generator().manual_seed(0))
    parts = (combined @ aia.combined).tensor_split([len(aia.shape.modes)], 1)
    torch.testing.assert_close(aia.combine(*parts), combined, atol=0.02, rtol=0)


def test_point_to_curve_forgives_sliding_along_the_outline():
    square = torch.tensor([[0.0, 0], [10, 0], [10, 10], [0, 10]])
    fitted = square + torch.tensor([[0.0, 4], [3, 4], [0, 0], [0, 0]])
    assert point_to_point(fitted, square) == pytest.approx(9 / 4)
    assert point_to_curve(fitted, square, [Outline(0, (0, 1, 2, 3), True)]) == pytest.approx(3 / 4)
    assert point_to_curve(fitted, square, [Outline(0, (0, 1, 2, 3), False)]) == pytest.approx(7 / 4)


def test_a_positive_azimuth_in_a_name_is_a_light_on_the_left(tmp_path):
    x, y, z = flash_direction(tmp_path / "yaleB01_P00A+050E+20.pgm")
    assert max(x, y, z) < 0
    assert flash_direction(tmp_path / "lamp.png").isnan().all()


def test_a_saved_model_fits_alike_and_saves_alike(aia, aia_fitter, tmp_path):
    save_aia(aia, tmp_path / "a")
    save_aia(aia, tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    example = drawn_face(100, (30, 20))
    loaded, original = fit(AIAFitter(model=tmp_path / "a"), example), fit(aia_fitter, example)
    assert loaded.model.info == aia.info
    np.testing.assert_allclose(loaded.landmarks, original.landmarks, atol=0.1)


@pytest.mark.parametrize(
    ("changes", "version", "cause"),
    [
        ({}, 2, "newer morphlight"),
        ({"shape.modes": torch.zeros(3, 5, 2)}, 1, "shape"),
        ({"shape.mean": torch.full((16, 2), torch.nan)}, 1, "not finite"),
        ({"levels.0.leak": None}, 1, "missing"),
    ],
)
def test_a_damaged_model_is_refused(aia, tmp_path, changes, version, cause):
    save_aia(aia, path := tmp_path / "model")
    tensors = safetensors.torch.load(path.read_bytes()) | changes
    kept = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    write_model_file(path, kept, aia.info, "morphlight_aia", version)
    with pytest.raises(ModelError, match=cause):
        load_aia(path)


def test_the_packaged_model_agrees_with_the_3d_fit(photo, face):
    (found,) = morphlight.AIAFitter().fit(photo)
    assert found.status == "ok"
    assert np.linalg.norm(found.landmarks - face.landmarks, axis=1).mean() < 0.04 * found.quality.size
    assert DEFAULT_MODEL.stat().st_size <= 2_500_000
    assert "model-labelled" in found.model.info.card
    assert replace(found.quality, drift=0.1).complaint(morphlight.AIAFitter().settings.quality)


def test_relit_3d_fits_teach_where_the_light_is(photo, face):
    random = np.random.default_rng(0)
    examples = [Example(photo, face.landmarks + random.normal(0, 1, (68, 2))) for _ in range(3)]
    model = morphlight.train_aia(examples, *SMALL, "lighting.people=1", "lighting.lamps=6", detector_pictures=1)
    (found,) = AIAFitter(model=model).fit(face.render(light="right", into=photo))
    assert found.status == "ok"
    assert found.direction[0] > 0.4
