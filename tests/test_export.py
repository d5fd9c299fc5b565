import csv
import io
import json
import shutil
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from numpy.testing import assert_allclose
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from morphlight.cli.main import main
from morphlight.export import Asset, Maps, Motion, save_asset
from morphlight.export.lamp import main_lamp
from morphlight.export.parts import parts_of
from morphlight.io.images import read_image
from morphlight.io.video import Frame, VideoWriter
from morphlight.render.colour import to_linear
from morphlight.run import fit_photos, load_results
from morphlight.run.photos import hash_file

SECRET = "Taken by a secret camera"
SMALL = "texture_size=64"


class Glb:
    """Reads a file by the specification alone."""

    def __init__(self, path):
        content = Path(path).read_bytes()
        magic, version, length, text_length, kind = struct.unpack_from("<4sIII4s", content)
        assert (magic, version, length, kind, text_length % 4) == (b"glTF", 2, len(content), b"JSON", 0)
        self.json, self.buffer = json.loads(content[20 : 20 + text_length]), content[28 + text_length :]
        self.nodes = {node["name"]: node for node in self.json["nodes"]}

    def view(self, index):
        view = self.json["bufferViews"][index]
        assert view["byteOffset"] % 4 == 0
        return self.buffer[view["byteOffset"] :][: view["byteLength"]]

    def array(self, index):
        accessor, types = self.json["accessors"][index], {5123: "<u2", 5125: "<u4", 5126: "<f4"}
        stored = accessor.get("sparse", {}).get("values", accessor)
        values = np.frombuffer(self.view(stored["bufferView"]), types[accessor["componentType"]])
        if "sparse" in accessor:
            indices, dense = accessor["sparse"]["indices"], np.zeros((accessor["count"], 3), np.float32)
            dense[np.frombuffer(self.view(indices["bufferView"]), types[indices["componentType"]])] = values.reshape(
                -1, 3
            )
            values = dense
        values = values.reshape(accessor["count"], -1)
        assert (values.min(0).tolist(), values.max(0).tolist()) == (accessor["min"], accessor["max"])
        return values

    def state(self, name, frame):
        """A node's properties, with those that are animated at this frame."""
        node = {"rotation": [0, 0, 0, 1], "translation": [0, 0, 0], **self.nodes[name]}
        for animation in self.json.get("animations", []):
            for channel in animation["channels"]:
                if self.json["nodes"][channel["target"]["node"]]["name"] == name:
                    sampler = animation["samplers"][channel["sampler"]]
                    rows = self.array(sampler["output"]).reshape(len(self.array(sampler["input"])), -1)
                    node[channel["target"]["path"]] = rows[frame].copy()
        return node

    def turn(self, name, frame=0):
        return Rotation.from_quat(self.state(name, frame)["rotation"])

    def pixels(self, part, size, frame=0):
        mesh = self.json["meshes"][self.nodes[part]["mesh"]]
        (primitive,), weights = mesh["primitives"], self.state(part, frame).get("weights", mesh["weights"])
        moves = (
            weight * self.array(each["POSITION"]) for weight, each in zip(weights, primitive["targets"], strict=True)
        )
        points = self.array(primitive["attributes"]["POSITION"]) + sum(moves)
        world = self.turn("face", frame).apply(points) + self.state("face", frame)["translation"]
        x, y, z = self.turn("camera").inv().apply(world - self.nodes["camera"]["translation"]).T
        lens = self.json["cameras"][0]["perspective"]
        clip = np.stack([x / lens["aspectRatio"], -y], 1) / (-z[:, None] * np.tan(lens["yfov"] / 2))
        return (clip + 1) / 2 * size - 0.5


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def asset(face):
    return Asset.of(face, texture_size=128)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, fitter, photo):
    """Results for a photo with EXIF and a formula for a name, another photo, and a picture without a face."""
    root, picture, exif = tmp_path_factory.mktemp("fitted"), read_image(photo).reduce(2), Image.Exif()
    exif[ExifTags.Base.Make] = SECRET
    picture.save(root / "=1+1.jpg", exif=exif)
    picture.rotate(10).save(root / "other.png")
    Image.new("RGB", (32, 32)).save(root / "blank.png")
    fit_photos(fitter, [root / name for name in ("=1+1.jpg", "other.png", "blank.png")], root / "results")
    return root / "results"


def rewritten(fitted, lines):
    shutil.copytree(fitted, "edited")
    Path("edited/results.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return "edited"


def written(pattern="*"):
    return sorted(path for path in Path("out").glob(pattern) if not path.name.startswith((".", "export")))


def table():
    return list(csv.DictReader(Path("out/faces.csv").read_text().splitlines()))


def test_every_part_of_a_glb_lies_on_the_photo(face, model, asset):
    (file,) = save_asset(asset, "face.glb")
    glb, expected = Glb(file), face.scene.camera.project(face.vertices)[0].numpy()
    parts = parts_of(model)
    assert {part.name for part in parts} == {"head", "eye_left", "eye_right", "teeth", "tongue", "mouth_interior"}
    assert sum(len(part.triangles) for part in parts) == len(model.triangles)
    for part in parts:
        assert_allclose(glb.pixels(part.name, face.image_size), expected[part.vertices], atol=0.05)
    towards_light = (glb.turn("camera").inv() * glb.turn("light")).apply([0, 0, 1]) * [1, -1, -1]
    assert_allclose(towards_light, face.light["direction"], atol=1e-4)


def test_a_glb_is_an_upright_neutral_head_with_named_targets(face, model, asset):
    glb, head = Glb(*save_asset(asset, "face.glb")), parts_of(model)[0]
    mesh = glb.json["meshes"][glb.nodes["head"]["mesh"]]
    attributes = {name: glb.array(index) for name, index in mesh["primitives"][0]["attributes"].items()}
    assert "rotation" not in glb.nodes["face"]
    assert_allclose(attributes["POSITION"] * 1000, model.vertices(face.scene.identity)[0, head.vertices], atol=1e-3)
    assert dict(zip(mesh["extras"]["targetNames"], mesh["weights"], strict=True)) == face.expression
    assert len(mesh["weights"]) == 52
    texture = np.asarray(Image.open(io.BytesIO(glb.view(glb.json["images"][0]["bufferView"]))))
    assert texture.shape == (128, 128, 3)
    u, v = (attributes["TEXCOORD_0"] * 128).astype(int).T
    expected = model.vertex_colours(face.texture(128)[None])[0, head.vertices].numpy()
    assert np.median(abs(texture[v, u] / 255 - expected)) < 0.01
    assert texture[v, u][attributes["POSITION"][:, 1] > 0.1].min() > 20, "the scalp is filled"


def test_a_new_lens_in_an_animation_keeps_the_face_in_place(face, model, asset):
    camera = face.scene.camera
    zoomed = replace(camera, focal=camera.focal * 1.2, translation=camera.translation * torch.tensor([1, 1, 1.2]))
    motion = Motion.of([face, replace(face, scene=replace(face.scene, camera=zoomed))], [0, 0.04])
    glb = Glb(*save_asset(replace(asset, motion=motion), "face.glb"))
    assert_allclose(glb.pixels("head", face.image_size, 1), glb.pixels("head", face.image_size, 0), atol=1e-2)
    with pytest.raises(ValueError, match="times"):
        Motion.of([face, face], [1, 0])


def test_the_lamp_gives_back_a_lamp(face):
    light = face.renderer.light.from_lamp(torch.tensor([[0.6, 0, -0.8]]), torch.tensor([0.8]), torch.tensor([0.4]))
    lamp = main_lamp(replace(face, scene=replace(face.scene, light=light)))
    assert_allclose(lamp.direction, [0.6, 0, -0.8], atol=1e-4)
    assert_allclose(lamp.colour / lamp.ambient, 2, rtol=0.2)


def test_an_obj_finds_its_texture_and_nothing_is_replaced_unasked(face, model, asset):
    files = save_asset(asset, "José #1.obj")
    mesh = trimesh.load_mesh("José #1.obj", process=False)
    assert len(files) == 3
    assert len(mesh.faces) == len(model.triangles)
    assert_allclose(mesh.bounds, [face.vertices[0].amin(0), face.vertices[0].amax(0)], atol=1e-3)
    assert np.array_equal(mesh.visual.material.image, asset.texture)
    corners = model.uvs[model.uv_triangles].flatten(1).sum(1)
    assert_allclose(np.sort(mesh.visual.uv[mesh.faces].sum((1, 2))), corners.sort().values, atol=1e-4)
    Path("José #1.obj").unlink()
    with pytest.raises(FileExistsError, match="overwrite"):
        save_asset(asset, "José #1.obj")
    with pytest.raises(ValueError, match=r"\.obj, \.ply or \.glb"):
        save_asset(asset, "face.stl")


def test_maps_are_the_render_taken_apart(face, monkeypatch):
    monkeypatch.setattr("morphlight.export.maps.PIXELS_PER_STRIP", 30_000)
    maps, drawn = Maps.of(face), face.renderer(face.scene, face.image_size[::-1])
    assert (maps["mask"] != drawn.alpha[0, 0].numpy()).sum() < 5
    assert 0 < maps["face_mask"].sum() == (maps["face_mask"] * maps["mask"]).sum() < maps["mask"].sum()
    product = to_linear(torch.from_numpy(maps["albedo"]).flatten(0, 1).T).numpy() * maps["shading"].reshape(-1, 3).T
    for found, expected in [
        (maps["depth"], drawn.depth[0, 0]),
        (maps["normal"], drawn.normal[0].permute(1, 2, 0)),
        (product, to_linear(drawn.image[0].flatten(1))),
    ]:
        assert (abs(found - expected.numpy()) > 0.01).mean() < 0.002
    assert np.array_equal(Image.open(io.BytesIO(maps.encoded("depth"))), maps["depth"])
    x, y = face.landmarks[27].round().astype(int)
    assert Image.open(io.BytesIO(maps.encoded("normal"))).getpixel((x, y))[2] > 220


@pytest.mark.parametrize(("settings", "count"), [([], 1), (["format=obj", "maps=all"], 9), (["format=ply"], 1)])
def test_the_command_writes_each_face_without_exif(fitted, settings, count):
    assert SECRET.encode() in (fitted.parent / "=1+1.jpg").read_bytes()
    assert main(["export", str(fitted), "-o", "out", SMALL, *settings]) == 0
    assert len(written()) == 2 * count
    assert not any(SECRET.encode() in file.read_bytes() for file in written())
    for file in (file for name in ("depth", "mask", "normal") for file in written(f"*-{name}.*")):
        assert Image.open(file).size == (256, 300)


def test_the_table_keeps_names_as_text_and_has_every_line(fitted):
    assert main(["export", str(fitted), "-o", "out", "format=csv"]) == 0
    rows, record = table(), next(load_results(fitted).faces())
    assert [row["name"] for row in rows] == ["'=1+1.jpg", "other.png", "blank.png"]
    assert {name: float(rows[0][name]) for name in record["expression"]} == record["expression"]
    assert (float(rows[0]["roll"]), float(rows[0]["z_mm"])) == (record["pose"]["roll"], record["translation"][2])
    assert (rows[2]["status"], rows[2]["yaw"]) == ("no_face", "")


def test_nothing_is_overwritten_unasked(fitted):
    call = ["export", str(fitted), "-o", "out", SMALL, "surface=model"]
    assert main(call) == 0
    edited, lost = written()
    edited.write_text("the artist's work")
    lost.unlink()
    Path("out/mine.glb").write_text("mine")
    assert main(call) == 0
    assert main([*call, "format=ply"]) == 2
    assert (edited.read_text(), lost.exists()) == ("the artist's work", True)
    assert main([*call, "format=ply", "--overwrite"]) == 0
    assert (written("*.glb"), len(written("*.ply"))) == ([Path("out/mine.glb")], 2)


def test_one_bad_face_stops_no_other(fitted, capsys):
    first, second = load_results(fitted).faces()
    folder = rewritten(fitted, [first | {"source": "/gone.png"}, first | {"expression": None}, second])
    assert main(["export", folder, "-o", "out", SMALL]) == 1
    assert "/gone.png has moved" in capsys.readouterr().err
    assert [file.name.split("-")[0] for file in written()] == ["other"]
    assert main(["export", folder, "-o", "out", "format=csv", "--overwrite"]) == 1
    assert len(table()) == 2


@pytest.mark.parametrize("word", ["format=stl", "format=none", "maps=[colour]", "texture_size=1", "another"])
def test_a_wrong_call_writes_nothing(fitted, word):
    assert main(["export", str(fitted), word]) == 2
    assert not list(Path().iterdir())


def test_a_video_gives_an_animation_for_each_person(fitted, model):
    first, second = load_results(fitted).faces()
    times = [0, 0.04, 0.12]
    with Path("clip.mp4").open("wb") as file:
        video = VideoWriter(file)
        for index, time in enumerate(times):
            video.add(Frame(index, time, read_image(Path(first["source"]))))
        video.close()
    clip = {"source": str(Path("clip.mp4").absolute()), "source_hash": hash_file(Path("clip.mp4"))}
    moved = second | {name: first[name] for name in ("identity", "intrinsics")}
    moved["expression"] = moved["expression"] | {"jawOpen": 0.6}
    moved["pose"] = moved["pose"] | {"yaw": 20}
    lines = [
        line | clip | {"frame": frame, "time": times[frame], "face": person}
        for frame, person, line in [(0, 0, first), (1, 0, moved), (1, 1, first), (2, 0, first)]
    ]
    results = load_results(rewritten(fitted, lines))
    assert main(["export", "edited", "-o", "out", SMALL]) == 0
    glb, other = map(Glb, written())
    assert_allclose(glb.array(glb.json["animations"][0]["samplers"][0]["input"])[:, 0], times)
    assert_allclose(other.array(other.json["animations"][0]["samplers"][0]["input"]), [[0.04]])
    for line in lines[:2]:
        face = results.face(line, None)
        for part in parts_of(model):
            expected = face.scene.camera.project(face.vertices)[0, part.vertices]
            assert_allclose(glb.pixels(part.name, face.image_size, line["frame"]), expected, atol=0.05)
    assert main(["export", "edited", "-o", "out", "format=csv", "--overwrite"]) == 0
    assert [(row["frame"], row["face"]) for row in table()] == [("0", "0"), ("1", "0"), ("1", "1"), ("2", "0")]
