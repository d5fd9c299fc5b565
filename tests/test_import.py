import hashlib
import json
import os
import pickle
import shutil
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import h5py
import layouts
import numpy as np
import pytest
import torch
import trimesh
from numpy.testing import assert_allclose
from PIL import Image

import morphlight
from morphlight.cli.main import main
from morphlight.export import Asset
from morphlight.geometry.mesh import mesh_edges
from morphlight.model import file as model_file
from morphlight.model.file import ModelError, load_model, model_path
from morphlight.recognition.scores import Signature, match
from morphlight.run import load_results
from morphlight.settings.compose import compose
from morphlight.settings.models import ImportSettings
from morphlight.train.importers import downloads
from morphlight.train.importers.conversion import convert
from morphlight.train.importers.importing import import_model, read_source
from morphlight.train.importers.pickles import PickledArrays
from morphlight.train.importers.source import Part
from morphlight.train.importers.thinning import thinned
from morphlight.train.importers.units import posed, units_of

QUICK = ["registration.stiffness=[8,0.5]", "registration.steps=2"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MORPHLIGHT_CACHE", str(tmp_path / "cache"))
    # No test may reach the makers' servers.
    monkeypatch.setattr(downloads, "URLS", {})
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def head(model):
    return layouts.Head(model)


@pytest.fixture(scope="module")
def flame(model):
    return layouts.flame_arrays(layouts.Head(model, model.any_region("teeth", "tongue") == 0))


@pytest.fixture(scope="module")
def files(model, head, flame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("makers")
    mask = layouts.Head(model, (model.mean_shape[:, 2] > -40) & (model.any_region("skin", "eyes") > 0))
    np.savez(folder / "gnm_head.npz", **layouts.gnm_arrays(head))
    corners = model.triangles[model.landmark_triangle].gather(1, model.landmark_weights.argmax(1, keepdim=True))
    return {
        "flame": layouts.write_flame(folder / "generic_model.pkl", flame),
        "gnm": folder / "gnm_head.npz",
        "2009": layouts.write_basel_2009(folder / "01_MorphableModel.mat", mask),
        "2017": layouts.write_basel_2017(folder / "model2017.h5", head),
        "ict": layouts.write_ict(folder / "kit/FaceXModel", head, corners[:, 0].tolist()),
    }


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A maker's server on this machine. Yields its folder and the requests that it has had."""
    folder, requests = tmp_path / "served", []
    folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as serving:
        threading.Thread(target=serving.serve_forever, args=[0.01], daemon=True).start()
        downloads.URLS.update(dict.fromkeys(("ict", "gnm"), f"http://127.0.0.1:{serving.server_port}/"))
        yield folder, requests
        serving.shutdown()


def pin(monkeypatch, name, *files):
    lines = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files]
    monkeypatch.setattr(downloads, "PINS", files[0].parent.parent)
    (downloads.PINS / f"{name}.sha256").write_text("".join(lines))


def in_source_frame(model, points):
    native = model.info.native
    return (np.asarray(points) - native.translation) @ np.array(native.rotation)


def only(model, name):
    return model.expression_basis[model.info.expression_names.index(name)]


@pytest.mark.parametrize("version", [(0, 9), (1, 0), None])
def test_basel_2017_adds_the_mean_expression_and_scales_its_modes_by_the_version(head, tmp_path, version):
    source = read_source(layouts.write_basel_2017(tmp_path / "model.h5", head, version))
    for found, wanted in [
        (source.mean, head.mean),
        (source.identity, head.identity),
        (source.expression, head.units[:8]),
    ]:
        assert_allclose(found, wanted, atol=1e-3)
    assert_allclose(source.colours, head.colours, atol=1e-5)
    assert np.array_equal(source.triangles, head.triangles)


def test_flame_joints_move_as_in_its_own_function(files, flame):
    source, random = read_source(files["flame"]), np.random.default_rng(0)
    expression, pose = (
        random.normal(size=len(source.expression)),
        np.r_[np.zeros((2, 3)), random.normal(0, 0.3, (3, 3))],
    )
    angles = dict(zip(["jaw", "left_eye", "right_eye"], torch.tensor(pose[2:, None]), strict=True))
    found = posed(source, torch.arange(len(source.mean)), torch.tensor(expression)[None], angles)[0]
    assert_allclose(found, 1000 * layouts.flame_vertices(flame, np.r_[np.zeros(300), expression], pose), atol=1e-3)


@pytest.mark.parametrize("protocol", range(6))
def test_pickled_arrays_come_back_under_every_protocol(protocol):
    values = np.arange(24.0).reshape(2, 3, 4)
    arrays = {"plain": values, "columns": np.asfortranarray(values), "big_endian": values.astype(">i4")}
    read = PickledArrays(pickle.dumps(arrays | {"sparse": layouts.sparse.csc_matrix(values[0])}, protocol))
    assert all(np.array_equal(read[name], values) for name in arrays)
    assert np.array_equal(read["sparse"], values[0])


def test_a_flame_fit_redraws_in_flames_own_function(files, flame, photo, tmp_path, capsys):
    file, out = tmp_path / "flame.safetensors", tmp_path / "out"
    assert main(["model", "import", str(files["flame"]), "-o", str(file), "identity_modes=12", *QUICK]) == 0
    assert main(["model", "import", str(files["flame"]), "-o", str(file)]) == 2
    assert main(["model", "info", str(file), "-o", str(tmp_path / "modes.png")]) == 0
    assert "Licence" in capsys.readouterr().out
    assert Image.open(tmp_path / "modes.png").entropy() > 3
    assert main(["fit", str(photo), "-o", str(out), f"model={file}"]) == 0
    results = load_results(out)
    (record,), model = results.records(), results.model
    assert record["status"] == "ok"

    def redrawn(native):
        pose = [[0, 0, 0], *(native["joints"][name] for name in ("neck", "jaw", "left_eye", "right_eye"))]
        return layouts.flame_vertices(flame, np.r_[native["identity"], native["expression"]], pose)

    native, scene = record["native"], results.scene(record)
    theirs = 1000 * (redrawn(native) @ np.array(native["rotation"]).T + native["translation"])
    ours = scene.camera.transform(model.vertices(scene.identity, scene.expression))[0]
    assert model.info.native.vertices == list(range(len(theirs)))
    # The fit moves each joint's skin along a straight line, and FLAME along an arc.
    errors = np.linalg.norm(ours.numpy() - theirs, axis=1)
    assert errors[flame["weights"][:, 1] == 1].max() < 0.01
    assert errors.max() < 1.5

    # The mouth opens by the joint, and a whole unit is exactly one of FLAME's faces.
    opened = np.eye(52)[model.info.expression_names.index("jawOpen")]
    native = model.info.native.coefficients(np.zeros(0), opened, np.zeros(0), np.eye(3), np.zeros(3))
    assert native["joints"]["jaw"][0] > 0.2
    assert_allclose(
        in_source_frame(model, model.mean_shape + only(model, "jawOpen")), 1000 * redrawn(native), atol=0.05
    )

    assert main(["export", str(out), "-o", str(tmp_path / "glb"), "format=glb", "texture_size=128"]) == 0
    (glb,) = (tmp_path / "glb").rglob("*.glb")
    assert {"head", "eye_left", "eye_right"} <= set(trimesh.load_scene(glb).geometry)


def test_basel_2009_keeps_its_colours_and_gains_what_it_lacks(files, model, photo, face):
    source = read_source(files["2009"])
    imported = import_model(files["2009"], compose(ImportSettings, ["max_vertices=2000", *QUICK]))
    kept = imported.info.native.vertices
    assert len(kept) == 2000 < len(source.mean)
    whole = layouts.Head(model, (model.mean_shape[:, 2] > -40) & (model.any_region("skin", "eyes") > 0))
    amounts = torch.linspace(-2, 2, 12)[None]
    wanted = whole.mean + np.tensordot(amounts[0], whole.identity, 1)
    assert_allclose(in_source_frame(imported, imported.vertices(amounts)[0]), wanted[kept], atol=1e-2)
    colours = imported.vertex_colours(imported.texture(torch.tensor([[1.0, -1]])))[0].numpy()
    assert np.median(abs(colours - (whole.colours[0] + whole.colours[1] - whole.colours[2])[kept])) < 0.01

    # The file is the default head in disguise, so the truth of all that is carried over is known.
    def moved(which, name):
        return which.landmarks.interpolate(only(which, name), which.triangles)[17:]

    marks, truth = (each.landmarks.interpolate(each.mean_shape, each.triangles)[17:] for each in (imported, model))
    assert (marks - layouts.GROWTH * truth).norm(dim=1).median() < 1.5
    for name in ("jawOpen", "mouthSmileLeft", "eyeBlinkRight"):
        error = (moved(imported, name) - layouts.GROWTH * moved(model, name)).norm() / moved(model, name).norm()
        assert error < 0.3, name
    fitter = morphlight.Fitter(model=imported, device="cpu")
    (other,) = fitter.fit(photo)
    assert (other.status, other.native["expression"], len(other.native["albedo"])) == ("ok", None, 5)
    for mix in [
        lambda: fitter.fit(photo, init=face),
        lambda: match([Signature.of(face)], [Signature.of(other)]),
        lambda: Asset.of([face, other]),
    ]:
        with pytest.raises(ValueError, match=r"fitted with (another model|different models)"):
            mix()


def test_a_folder_is_imported_once_and_keeps_its_own_units(files, head, cache, monkeypatch):
    model = load_model(files["ict"].parent)
    assert_allclose(in_source_frame(model, model.mean_shape), head.mean, atol=1e-3)
    skin, rotation = ~head.regions["eyes"], np.array(model.info.native.rotation)
    assert_allclose((only(model, "browInnerUp").numpy() @ rotation)[skin], head.unit("browInnerUp")[skin], atol=0.01)
    weights = {"browInnerUp": 0.5, "mouthSmileRight": 0.25}
    expression = np.array([weights.get(name, 0) for name in model.info.expression_names])
    native = model.info.native.coefficients(np.zeros(0), expression, np.zeros(0), np.eye(3), np.zeros(3))
    assert native["expression"].tolist() == [0.5, 0.5, 0, 0, 0.25]
    turned = (only(model, "eyeLookUpLeft").numpy() @ rotation)[head.eyes[0]]
    assert_allclose(turned, head.unit("eyeLookUpLeft")[head.eyes[0]], atol=0.5)

    monkeypatch.setattr("morphlight.train.importers.first_use.import_model", None)
    assert load_model(files["ict"]).info.digest == model.info.digest
    before = model_path(files["ict"])
    os.utime(files["ict"] / "jawOpen.obj", ns=(0, 0))
    assert before.parent == cache
    assert model_path(files["ict"]) != before


def test_gnm_is_downloaded_checked_and_then_needs_no_network(files, head, server, monkeypatch):
    folder, requests = server
    shutil.copy(files["gnm"], folder)
    with pytest.raises(ModelError, match=r"(?s)gnm could not be downloaded.*expected 61d78bbf"):
        load_model("gnm")
    pin(monkeypatch, "gnm", folder / "gnm_head.npz")
    model = morphlight.Fitter(model="gnm", device="cpu").model
    assert requests == ["/gnm_head.npz"] * 2
    assert_allclose(model.identity_basis.numpy() @ np.array(model.info.native.rotation), head.identity, atol=0.02)
    outwards = model.info.native.joints["left_eye"][model.info.expression_names.index("eyeLookOutLeft")]
    assert outwards[1] > 0.2
    assert {"eyes", "teeth", "tongue", "mouth_interior"} <= set(model.info.region_names)
    load_model("gnm")
    assert len(requests) == 2


def test_a_download_that_differs_from_its_pin_is_not_kept(server, cache, monkeypatch):
    folder, requests = server
    served = [folder / "first.obj", folder / "second.obj"]
    for file in served:
        file.write_text(file.name)
    with pytest.raises(ModelError, match="404"):
        load_model("gnm")
    pin(monkeypatch, "ict", *served)
    served[1].write_text("changed")
    with pytest.raises(ModelError, match=r"ict could not be downloaded.*SHA256"):
        load_model("ict")
    assert [file.name for file in (cache / "downloads/ict").iterdir()] == ["first.obj"]
    served[1].write_text("second.obj")
    assert (downloads.download("ict") / "second.obj").read_text() == "second.obj"
    assert requests.count("/first.obj") == 1


@pytest.mark.parametrize("kind", ["flame", "gnm", "2009", "2017"])
@pytest.mark.parametrize("share", [0, 0.001, 0.6])
def test_a_file_that_is_cut_short_is_refused(files, tmp_path, kind, share):
    content, path = files[kind].read_bytes(), tmp_path / files[kind].name
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(ModelError, match=rf"{path.name} is not a usable .* model: it (is damaged or cut short|lacks)"):
        read_source(path)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("identity001.obj", lambda file: file.unlink(), "lacks identity001.obj"),
        ("jawOpen.obj", lambda file: file.write_bytes(file.read_bytes()[:9000]), "jawOpen.obj is cut short"),
        ("generic_neutral_mesh.obj", lambda file: file.write_bytes(file.read_bytes()[:-90000]), "cut short"),
        ("vertex_indices.json", lambda file: file.write_text(json.dumps({"expressions": ["../x"]})), "plain names"),
    ],
)
def test_a_damaged_folder_is_refused(files, tmp_path, name, damage, message):
    damage(shutil.copytree(files["ict"], tmp_path / "kit") / name)
    with pytest.raises(ModelError, match=message):
        read_source(tmp_path / "kit")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("triangles", lambda values: values + 1, "names a vertex"),
        ("expression_basis", lambda values: values[:, 1:], "expression_basis has the shape"),
        ("template_vertex_positions", lambda values: values * np.nan, "not finite"),
        ("skinning_weights", lambda values: values.astype(object), "damaged"),
    ],
)
def test_arrays_that_disagree_are_refused(head, tmp_path, name, change, message):
    arrays = layouts.gnm_arrays(head)
    np.savez(tmp_path / "other.npz", **arrays | {name: change(arrays[name])})
    with pytest.raises(ModelError, match=message):
        read_source(tmp_path / "other.npz")


def test_gnm_angles_are_about_the_bones_if_the_file_says_so(files, head, tmp_path):
    def eye_turns(file):
        source = read_source(file)
        kept = (source.parts == Part.EYES).nonzero()[:, 0]
        wanted = posed(source, kept, still, dict.fromkeys(["left_eye", "right_eye"], turn)) - source.mean[kept]
        source = replace(source, expression=0 * source.expression)
        return units_of(source, kept, ["look"], wanted, torch.ones(len(kept))).joints["left_eye"]

    still, turn = torch.zeros(1, len(head.units)).double(), torch.tensor([[0.1, 0.3, 0.0]]).double()
    np.savez(tmp_path / "bones.npz", **layouts.gnm_arrays(head) | layouts.GNM_BONES)
    assert_allclose(eye_turns(files["gnm"]), [[0.1, 0.3, 0]], atol=0.01)
    assert_allclose(eye_turns(tmp_path / "bones.npz"), [[0, 0.1, 0.3]], atol=0.01)


def test_a_head_in_another_unit_is_refused(files, model):
    source = read_source(files["gnm"])
    assert (source.parts == Part.EYES).sum() == model.region("eyes").sum()
    with pytest.raises(ModelError, match=r"0\.1\d* times life size"):
        convert(replace(source, mean=source.mean / 10), model, compose(ImportSettings, QUICK), "")


def test_a_pickle_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    for content, message in [
        (pickle.dumps({"v_template": Trap()}), "asks to run .*mkdir"),
        (pickle.dumps({"v_template": np.array([None])}), "other than numbers"),
        # These ask for an object's number, and for a bytearray, that would fill any memory.
        (b"\x80\x02}r\xff\xff\xff\xff.", "lacks v_template"),
        (b"\x80\x05\x96" + (2**50).to_bytes(8, "little"), "cut short .EOFError"),
        (pickle.dumps([]), "no dictionary"),
    ]:
        (tmp_path / "model.pkl").write_bytes(content)
        with pytest.raises(ModelError, match=message):
            read_source(tmp_path / "model.pkl")
    assert not (tmp_path / "sprung").exists()
    with pytest.raises(ModelError, match="morphlight model import"):
        load_model(tmp_path / "model.pkl")


def test_hdf5_may_not_point_into_other_files_or_claim_any_size(files, tmp_path):
    (tmp_path / "other").write_bytes(bytes(12))
    name = "shape/model/mean"
    for make, message in [
        (lambda file: file.create_dataset(name, (3,), "f4", external=[(tmp_path / "other", 0, 12)]), "inside the file"),
        (lambda file: file.__setitem__("shape", h5py.ExternalLink(files["2017"], "shape")), "link"),
        (lambda file: file.create_dataset(name, (10**11,), "f4", chunks=True), "limit is 2 GB"),
    ]:
        with h5py.File(tmp_path / "model.h5", "w") as file:
            make(file)
        with pytest.raises(ModelError, match=message):
            read_source(tmp_path / "model.h5")


def test_the_size_limit_holds_on_disk_and_unpacked(files, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "packed.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("triangles.npy", bytes(10**6))
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", 10**5)
    for read in [*(partial(read_source, path) for path in [*files.values(), tmp_path / "packed.npz"]), load_model]:
        with pytest.raises(ModelError, match="the limit is"):
            read()


def test_thinning_keeps_a_surface_whole_and_spends_its_vertices_where_told():
    ball = trimesh.creation.icosphere(4, 50)
    triangles = thinned(ball.vertices, ball.faces, np.where(ball.vertices[:, 2] > 0, 1, 0.01), 600)
    thin, kept = trimesh.Trimesh(ball.vertices, triangles), np.unique(triangles)
    assert (len(kept), len(mesh_edges(torch.tensor(triangles)).ends)) == (600, 3 * 600 - 6)
    assert thin.is_volume
    assert ((thin.face_normals * thin.triangles_center).sum(1) > 40).all()
    assert (ball.vertices[kept, 2] > 0).mean() > 0.75
