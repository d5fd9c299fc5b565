import hashlib
import json
from copy import deepcopy

import numpy as np
import pytest
import safetensors.torch
import torch
from scenes import noise, tensor
from torch.testing import assert_close

from morphlight import load_model, save_model
from morphlight.model.file import DEFAULT_MODEL, FORMAT_VERSION, ModelError
from morphlight.model.pca import pca

NATIVE = {
    "model": "other", "unit_mm": 1, "rotation": np.eye(3).tolist(), "translation": [0, 0, 0], "identity_modes": 3,
    "albedo_modes": 0, "expression": [[1.0]], "joints": {}, "vertices": [],
}  # fmt: skip


@pytest.fixture(scope="module")
def small(model):
    return model.replace(
        identity_basis=model.identity_basis[:3],
        identity_symmetric=model.identity_symmetric[:3],
        albedo_basis=model.albedo_basis[:2],
    )


def rewritten(path, model, header=None, **changes):
    save_model(model, path)
    with safetensors.safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["morphlight"]) | (header or {})
    tensors = safetensors.torch.load(path.read_bytes())
    for name, change in changes.items():
        tensors[name] = change(tensors[name])
    kept = {name: values.contiguous() for name, values in tensors.items() if values is not None}
    path.write_bytes(safetensors.torch.save(kept, {"morphlight": json.dumps(header)}))
    return path


def test_shape_and_albedo_are_linear_in_the_leading_modes(model):
    vertices, texture = model(torch.tensor([[0, 2.0]]), torch.tensor([[0.5]]), torch.tensor([[-1.0]]))
    assert_close(vertices[0], model.mean_shape + 2 * model.identity_basis[1] + 0.5 * model.expression_basis[0])
    assert_close(texture[0], model.mean_albedo - model.albedo_basis[0])
    assert_close(model(torch.zeros(1, 0)), (model.mean_shape[None], model.mean_albedo[None]))


def test_too_many_coefficients_are_refused(small):
    with pytest.raises(ValueError, match="4 coefficients for 3 modes"):
        small.vertices(torch.zeros(1, 4))


def test_autocast_does_not_round_the_shape(model):
    identity = noise(2, len(model.identity_basis)).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        vertices = model.vertices(identity)
    assert_close(vertices, model.vertices(identity.float()))


def test_head_frame(model):
    points = model.landmarks.interpolate(model.mean_shape, model.triangles)
    assert 75 < points[45, 0] - points[36, 0] < 105
    assert points[27, 1] > points[30, 1] > points[57, 1] > points[8, 1]
    assert points[30, 2] > points[36, 2] > points[0, 2]


def test_vertex_colours_of_a_plain_texture(model):
    colour = torch.tensor([0.2, 0.4, 0.9])
    found = model.vertex_colours(colour[None, :, None, None].expand(1, 3, 4, 4))[0]
    assert_close(found, colour.expand_as(found))


def test_unknown_region_lists_the_known_ones(model):
    with pytest.raises(ValueError, match=r"no region 'tail'.*face"):
        model.region("tail")


def test_file_round_trip(model, tmp_path):
    first, second = tmp_path / "José (1), a.safetensors", tmp_path / "second"
    save_model(model, first)
    loaded = load_model(first)
    save_model(deepcopy(loaded).double(), second)
    assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert first.read_bytes() == second.read_bytes()
    assert vars(loaded.info) == vars(model.info) | {"digest": hashlib.sha256(first.read_bytes()).hexdigest()}
    assert set(tmp_path.iterdir()) == {first, second}


def test_a_model_that_could_not_be_read_back_is_not_saved(small, tmp_path):
    with pytest.raises(ModelError, match="albedo_basis"):
        save_model(small.replace(albedo_basis=small.albedo_basis + 1e6), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_default_model_is_small_enough_to_ship():
    assert DEFAULT_MODEL.stat().st_size <= 15e6


@pytest.mark.parametrize(
    "content",
    [
        lambda whole: b"",
        lambda whole: whole[:50],
        lambda whole: whole[:-1],
        lambda whole: b"v 0 0 0\n" * 9,
        lambda whole: safetensors.torch.save({"weight": torch.ones(2)}),
    ],
    ids=["empty", "cut in the header", "cut in the data", "text", "foreign"],
)
def test_other_files_are_refused(small, tmp_path, content):
    path = tmp_path / "model"
    save_model(small, path)
    path.write_bytes(content(path.read_bytes()))
    with pytest.raises(ModelError, match="not a usable morphlight model"):
        load_model(path)


@pytest.mark.parametrize("name", ["absent", "."])
def test_missing_file(tmp_path, name):
    with pytest.raises(ModelError, match="no model file"):
        load_model(tmp_path / name)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"format_version": FORMAT_VERSION + 1}}, "newer morphlight"),
        ({"header": {"format_version": "one"}}, "header"),
        ({"header": {"name": None}}, "header"),
        ({"header": {"expression_names": ["smile"]}}, "expression_basis"),
        ({"header": {"region_names": ["face"]}, "region_weights": lambda values: values[:1]}, "contour, sampling"),
        ({"uvs": lambda values: None}, "uvs"),
        ({"identity_basis": lambda values: values[:, 1:]}, "identity_basis"),
        ({"mean_albedo": lambda values: values[0]}, "mean_albedo"),
        ({"mean_shape": lambda values: values * torch.nan}, "not finite"),
        ({"triangles": lambda values: values + 1}, "points outside"),
        ({"landmark_triangle": lambda values: -1 - values}, "points outside"),
        ({"expression_bounds": lambda values: values.flip(0)}, "expression_bounds"),
        ({"triangles": lambda values: values.float()}, "wrong type"),
        ({"mean_shape": lambda values: values * 1e20}, "too large"),
        ({"mean_shape": lambda values: values * 0}, "covers nothing"),
        ({"region_weights": lambda values: -values}, "negative"),
        (dict.fromkeys(["mean_albedo", "albedo_basis"], lambda values: values[..., :0]), "no texture columns"),
        ({"header": {"expression_names": ["smile"] * 52}}, "same name"),
        ({"header": {"native": NATIVE}}, "source's coefficients"),
    ],
)
def test_inconsistent_files_are_refused(small, tmp_path, changes, message):
    path = rewritten(tmp_path / "model", small, **changes)
    with pytest.raises(ModelError, match=message):
        load_model(path)


def test_pca_reproduces_the_weighted_covariance():
    samples, weights = noise(6, 9), tensor([1, 2, 3, 1, 1, 5])
    mean, modes, variances = pca(samples, 20, weights)
    covariance = torch.from_numpy(np.cov(samples.T, aweights=weights, bias=True))
    assert_close(mean, weights @ samples / 13)
    assert_close(modes.T @ modes, covariance)
    assert_close(modes @ modes.T, variances.diag())
    assert_close(variances, torch.linalg.eigvalsh(covariance).flip(0)[:5])
    assert_close(pca(samples.flip(0), 20, weights.flip(0))[1], modes)


def test_pca_ranks_by_importance():
    samples = tensor([[9, 1], [-9, 1], [9, -1], [-9, -1]])
    assert_close(pca(samples, 1, importance=tensor([0, 1]))[1].abs(), tensor([[0, 1]]))
