import json

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from morphlight import load_model
from morphlight.cli.main import main
from morphlight.geometry.mesh import SurfacePoints, vertex_normals
from morphlight.geometry.procrustes import Similarity, align
from morphlight.io.images import to_picture
from morphlight.model.pca import pca
from morphlight.settings.compose import compose
from morphlight.settings.models import ScanSettings
from morphlight.train.errors import TrainingError
from morphlight.train.merits import merits
from morphlight.train.registration import finding, scan
from morphlight.train.registration.register import folded, register
from morphlight.train.registration.scan import Paint, Scan, read_scan
from morphlight.train.scans import train_on_scans

QUICK = ["registration.stiffness=[8,0.5]", "registration.steps=2"]
TONES = (-1.0, 0.0, 1.5)


def person(model, seed):
    """A head that the model cannot quite make, and the triangles that a scanner would see of it."""
    vertices = model.vertices(0.7 * torch.randn(1, 80, generator=torch.Generator().manual_seed(seed)))[0].double()
    vertices[:, 2] += 3 * torch.exp(-((vertices[:, :2] - torch.tensor([40, -15])) / 15).square().sum(1))
    seen = (model.any_region("skin", "neck", "eyes") > 0) & (model.mean_shape[:, 2] > -90)
    return vertices, seen[model.triangles].all(1)


def face_of(model):
    return model.region("sampling") * model.region("skin") > 0.2


def test_a_scan_that_is_turned_away_inside_out_black_and_in_metres_is_registered(model):
    truth, seen = person(model, 0)
    turn = torch.tensor(Rotation.from_euler("yz", [100, 140], degrees=True).as_matrix())
    placement = Similarity(torch.tensor(1e-3).double(), turn, torch.tensor([3.0, 0, -1]).double())
    raw = Scan(placement(truth), model.triangles[seen].flip(1), (Paint(0, torch.zeros(int(seen.sum()), 3, 3)),))
    found, face = register(raw, model, compose(ScanSettings).registration), face_of(model)
    assert found.distance_mm < 0.15
    # Not only on the surface, but at the right place on it.
    assert (found.vertices - found.placement(raw.vertices))[face].norm(dim=1).median() < 1.5
    assert not folded(found.vertices, model.mean_shape.double(), model.triangles).any()
    assert not found.matched[model.region("tongue") > 0].any()


def test_the_shut_eyes_of_a_real_scan_fold_no_triangle(model, data):
    (file,) = (path for path in (data / "scans/lee_perry_smith").iterdir() if path.suffix in scan.SCAN_SUFFIXES)
    found = register(read_scan(file), model, compose(ScanSettings).registration)
    assert found.distance_mm < 0.15
    assert not folded(found.vertices, model.mean_shape.double(), model.triangles).any()


def test_no_failure_of_one_scan_stops_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr("morphlight.train.scans.read_scan", lambda file: 1 / 0)
    (tmp_path / "registered").mkdir()
    for name in ("0007-earlier.obj", "mine.obj"):
        (tmp_path / "registered" / name).touch()
    warnings = []
    with pytest.raises(TrainingError, match="Only 0"):
        train_on_scans([tmp_path / f"{name}.obj" for name in "abc"], tmp_path, compose(ScanSettings), warnings.append)
    assert ["ZeroDivisionError" in warning for warning in warnings] == [True] * 3
    assert [file.name for file in (tmp_path / "registered").iterdir()] == ["mine.obj"]


def test_a_surface_without_a_face_is_refused(model, monkeypatch):
    monkeypatch.setattr(finding, "_DIRECTIONS", 3)
    ball = trimesh.creation.icosphere(3)
    with pytest.raises(TrainingError, match="no face"):
        register(Scan(torch.tensor(ball.vertices), torch.tensor(ball.faces)), model, compose(ScanSettings).registration)


def test_a_model_is_trained_on_scans_of_three_formats(model, tmp_path, capsys):
    folder, out, heads = tmp_path / "scans", tmp_path / "scans/out", []
    folder.mkdir()
    for seed, (suffix, tone) in enumerate(zip(("obj", "ply", "glb"), TONES, strict=True)):
        (vertices, seen), texture = person(model, seed), model.texture(torch.tensor([[tone]])).clamp(0, 1)
        placed = vertices.numpy() @ Rotation.from_euler("y", 15 * seed, degrees=True).as_matrix() * 10.0**-seed
        if suffix == "ply":
            colours = model.vertex_colours(texture)[0].numpy()
            mesh = trimesh.Trimesh(placed, model.triangles[seen], vertex_colors=colours, process=False)
        else:
            uv = model.uvs[model.uv_triangles[seen]].flatten(0, 1).numpy()
            visual = trimesh.visual.TextureVisuals(uv, image=to_picture(texture[0]))
            corners = placed[model.triangles[seen].flatten()]
            mesh = trimesh.Trimesh(corners, np.arange(len(uv)).reshape(-1, 3), visual=visual, process=False)
        mesh.export(folder / f"{seed}.{suffix}")
        heads.append(vertices)
    (folder / "3.glb").write_bytes((folder / "2.glb").read_bytes()[:5000])

    assert main(["model", "train", str(folder), "-o", str(out), "licence=CC0", "texture_size=96", *QUICK]) == 1
    assert "3.glb is left out: it is damaged" in capsys.readouterr().err
    assert [note.get("coloured") for note in json.loads((out / "scans.json").read_text())] == [True] * 3 + [None]
    trained, face = load_model(out / "model.safetensors"), face_of(model)
    assert (len(trained.identity_basis), int(trained.identity_symmetric.sum())) == (5, 2)
    assert "Licence: CC0" in trained.info.card
    for head in heads:
        offset = (align(head[face], trained.mean_shape[face].double())(head[face]) - trained.mean_shape[face]).float()
        # A scan tells where the skin is, and only roughly which skin that is.
        normals = vertex_normals(trained.mean_shape[None], trained.triangles)[0, face]
        depth, modes = (offset * normals).sum(1), (trained.identity_basis[:, face] * normals).sum(2).T
        assert (depth - modes @ modes.pinverse() @ depth).std() < 0.35 < 0.5 < depth.std()
    # The first albedo mode is the spread of the tones, on the face.
    found, wanted = (each.vertex_colours(each.albedo_basis[:1])[0, face].abs().mean() for each in (trained, model))
    assert found / wanted == pytest.approx(np.std(TONES), rel=0.1)
    tags = EventAccumulator(str(out / "tensorboard")).Reload().Tags()
    names = ("compactness", "generalisation", "specificity")
    assert set(tags["scalars"]) == {f"{kind}/{name}" for kind in ("shape", "albedo") for name in names}
    assert tags["images"] == ["modes"]
    assert main(["model", "train", str(folder), "-o", str(out)]) == 2


def test_each_mesh_of_a_scene_keeps_its_place_and_its_colour(tmp_path):
    scene = trimesh.Scene()
    for shift, colour in ((0, (255, 0, 0)), (5, (0, 0, 255))):
        visual = trimesh.visual.TextureVisuals(np.full((3, 2), 0.5), image=Image.new("RGB", (4, 4), colour))
        mesh = trimesh.Trimesh(np.eye(3), [[0, 1, 2]], visual=visual, process=False)
        scene.add_geometry(mesh, transform=trimesh.transformations.translation_matrix([shift, 0, 0]))
    scene.export(tmp_path / "two.glb")
    read = read_scan(tmp_path / "two.glb")
    points = SurfacePoints(torch.arange(2), torch.full((2, 3), 1 / 3).double())
    order = points.interpolate(read.vertices, read.triangles)[:, 0].sort()
    assert order.values.tolist() == pytest.approx([1 / 3, 16 / 3])
    assert read.colours(points)[order.indices].round().tolist() == [[1, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no triangles"),
        ("v 0 0 0\nv 1 0 0\nv 0 1 0\n", "no triangles"),
        ("v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n", "no area"),
        ("v 0 0 0\nv 1 0 0\nv nan 1 0\nf 1 2 3\n", "no area"),
        ("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9\n", "damaged|lacks"),
        ("#" * 200, "limit"),
    ],
)
def test_unusable_scans_are_refused(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(scan, "MAX_SCAN_BYTES", 100)
    (tmp_path / "scan.obj").write_text(text)
    with pytest.raises(TrainingError, match=message):
        read_scan(tmp_path / "scan.obj")


def test_merits_of_samples_with_two_known_modes():
    spreads = torch.tensor([3.0, 1, 0, 0])
    samples = torch.randn(400, 4, generator=torch.Generator().manual_seed(0)) * spreads
    found = merits(samples, torch.ones(4), lambda some: pca(some, 2)[:2])
    assert found["compactness"].tolist() == pytest.approx([0.9, 1], abs=0.02)
    # What one mode leaves is the mean size of a unit normal number.
    assert found["generalisation"].tolist() == pytest.approx([(2 / np.pi) ** 0.5, 0], abs=0.06)
    assert 0.05 < found["specificity"][1] < 0.3
