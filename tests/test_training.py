import re

import pytest
import torch
from scenes import noise

import morphlight
from morphlight.cli import model_profiles
from morphlight.cli.main import main
from morphlight.geometry.camera import Camera
from morphlight.geometry.rotations import rotation_from_angles
from morphlight.io.images import to_picture
from morphlight.locate.profile_network import ProfileNetwork
from morphlight.train.detector_points import regress
from morphlight.train.head import build_head
from morphlight.train.identity import like_population, mirror_of, mirrored, with_skull_of
from morphlight.train.photos import PROFILES, VIEWS, london_people
from morphlight.train.profiles import loop

YAWS = dict(zip(VIEWS + PROFILES, (0, -35, 35, -85, 85), strict=True))


@pytest.fixture(scope="module")
def mirror():
    return mirror_of(build_head().vertices)


@pytest.fixture(scope="module")
def studio(model, tmp_path_factory):
    """Three people drawn from the default model, laid out like the London Set."""
    folder, renderer = tmp_path_factory.mktemp("data"), morphlight.Renderer(model)
    for person in range(3):
        home = folder / "london" / f"{person:03}"
        home.mkdir(parents=True)
        identity, albedo = (0.6 * noise(1, count, seed=person).float() for count in (30, 4))
        vertices, texture = model(identity, None, albedo)
        for view, yaw in YAWS.items():
            rotation = rotation_from_angles(torch.tensor([[yaw, 0.0, 0]]).deg2rad())
            camera = Camera(rotation, torch.tensor([[0, 0, 1500.0]]), torch.tensor([1400.0]), torch.full((1, 2), 159.5))
            drawn = renderer.draw(vertices, texture, camera, renderer.light.neutral[None], (320, 320))
            to_picture(drawn.image[0] + 0.9 * (1 - drawn.alpha[0])).save(home / f"neutral_{view}.jpg")
    return folder


def test_the_recipe_makes_a_model_that_fits_a_real_photo(studio, photo, face, tmp_path):
    quick = ["calibration_renders=60", "rounds=1", "congress_photos=0", "texture_size=96", "identity_modes=30"]
    assert main(["model", "train", "--data", str(studio), "-o", str(tmp_path), *quick]) == 0
    assert list((tmp_path / "tensorboard").glob("events.*"))
    fitter = morphlight.Fitter(model=tmp_path / "model.safetensors", device="cpu")
    assert fitter.model.albedo_basis.shape == (2, 3, 96, 96)
    assert abs(fitter.fit(photo)[0].landmarks - face.landmarks).mean() < 3


def test_the_profile_networks_training_goes_on_from_its_checkpoint(studio, tmp_path, monkeypatch):
    quick = ["congress_photos=0", "london_hold_out=0", "steps=30", "batch_size=16", "pool=1", "reuse=30"]
    command = ["model", "train-profiles", "--data", str(studio), "-o", str(tmp_path), *quick, "backgrounds=2"]
    reports = []

    def interrupt_once(line):
        reports.extend(re.findall(r"Step (\d+) .* ([\d.]+)%", line))
        if line.startswith("Step 10 "):
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_CHECKPOINT_STEPS", 10)
    monkeypatch.setattr(loop, "_WARM_UP_STEPS", 2)
    monkeypatch.setattr(model_profiles, "say", interrupt_once)
    assert [main(command), main(command)] == [130, 0]
    steps, errors = zip(*reports, strict=True)
    assert steps == ("10", "20", "30")
    assert float(errors[-1]) < 0.9 * float(errors[0])
    points, sigma = ProfileNetwork.load(tmp_path / "profile.safetensors")(torch.rand(1, 3, 96, 96))
    assert (points.shape, bool(sigma.isfinite().all())) == ((1, 468, 3), True)


def test_people_who_are_held_out_are_not_trained_on(studio):
    used, left_out = london_people(studio, 3)
    assert ([each.name for each in used], [each.name for each in left_out]) == (["000", "001"], ["002"])


def test_the_default_models_modes_and_expressions_mirror_as_they_say(model, mirror):
    signs = torch.where(model.identity_symmetric, 1, -1)[:, None, None]
    torch.testing.assert_close(mirrored(model.identity_basis, mirror), signs * model.identity_basis, atol=0.02, rtol=0)
    units = dict(zip(model.info.expression_names, model.expression_basis, strict=True))
    for name, twin in (("mouthSmileLeft", "mouthSmileRight"), ("mouthFunnel", "mouthFunnel")):
        torch.testing.assert_close(mirrored(units[name], mirror), units[twin], atol=0.03, rtol=0)


def test_the_skull_goes_back_to_the_templates_and_the_face_stays(model):
    squashed = model.replace(mean_shape=model.mean_shape * torch.tensor([1, 0.8, 1]))
    mended, crown = with_skull_of(model, squashed).mean_shape, model.mean_shape[:, 1].argmax()
    torch.testing.assert_close(mended[crown], model.mean_shape[crown], atol=2, rtol=0)
    torch.testing.assert_close(mended[model.region("lips") > 0.5], squashed.mean_shape[model.region("lips") > 0.5])


def test_a_population_sets_the_mean_and_the_spread(model):
    mode = model.identity_basis[model.identity_symmetric][0]
    heads = model.mean_shape + torch.tensor([-1.0, 5])[:, None, None] * mode
    shape, _ = like_population(model, heads, 1e-6)
    torch.testing.assert_close(shape["mean_shape"], model.mean_shape + 2 * mode, atol=0.05, rtol=0)
    torch.testing.assert_close(shape["identity_basis"][0].abs(), 3 * mode.abs(), atol=0.05, rtol=0)


def test_calibration_recovers_a_bias_and_a_spread_despite_failed_pictures():
    terms = torch.cat([torch.ones(2000, 1), noise(2000, 1).float()], 1)
    errors = (1 + 2 * terms[:, 1, None, None]) + 0.5 * noise(2000, 8, 2, seed=1).float()
    errors[:40] += 50
    bias, log_sigma, _ = regress(terms, errors, torch.ones(2000))
    torch.testing.assert_close(bias.mean((1, 2)), torch.tensor([1.0, 2]), atol=0.05, rtol=0)
    assert float(log_sigma[0].exp().mean()) == pytest.approx(0.5, abs=0.05)
