import csv
import json
import resource
import shutil

import numpy as np
import pytest
from aia_scenes import LAMPS, SMALL, drawn_face, save
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from morphlight.aia import load_aia
from morphlight.cli.main import main


def aia(*words):
    return main(["aia", *map(str, words)])


def lines(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Training pictures, a light stage with one point file, a model of them, and the fits of three strangers."""
    root = tmp_path_factory.mktemp("aia")
    for person in range(10):
        save(drawn_face(person), root / f"train/{person}.png")
    for azimuth, elevation in LAMPS:
        path = root / f"stage/A{-azimuth:+04}E{elevation:+03}.png"
        save(drawn_face(0, (azimuth, elevation)), path, root / "unused" if azimuth or elevation else None)
    for person in range(100, 103):
        save(drawn_face(person), root / f"front/{person}.png", root / "starts", 5)
        save(drawn_face(person, (-45, 10)), root / f"side/{person}.png")
    training = root / "train", "--lighting", root / "stage", "-o", root / "model"
    assert aia("train", *training, *SMALL, "tensorboard=true") == 0
    for name in ("front", "side"):
        assert (
            aia("fit", root / name, "--model", root / "model", "--start", root / "starts", "-o", root / f"{name}.fit")
            == 0
        )
    return root


def test_training_logs_modes_and_keeps_an_existing_model(root, capsys):
    assert "modes/illumination" in EventAccumulator(str(root / "model.tensorboard")).Reload().Tags()["images"]
    before = (root / "model").read_bytes()
    assert aia("train", root / "train", "-o", root / "model", "aia_preset=aam", *SMALL) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert (root / "model").read_bytes() == before


def test_bad_training_files_are_named_and_stop_nothing(root, tmp_path, capsys):
    shutil.copytree(root / "train", folder := tmp_path / "train")
    (folder / "0.txt").write_text("10 20\n80 20\n40 90\n")
    (folder / "1.txt").unlink()
    (folder / "2.png").write_text("not a picture")
    (folder / "3.txt").write_text("1 two\n3 4\n")
    assert aia("train", folder, "-o", tmp_path / "model", "aia_preset=aam", *SMALL) == 1
    said = capsys.readouterr().err
    for part in ("0.txt has 3 points, but most have 16", "1.png: It has no points", "2.png", "3.txt must be two"):
        assert part in said
    assert "on 6 pictures" in load_aia(tmp_path / "model").info.card


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train {root}/train/0.png {root}/train/1.png -o {new}", "Too few pictures"),
        ("train {root}/train --lighting {root}/nowhere -o {new}", "nowhere doesn't exist"),
        ("train {root}/train", "-o"),
        ("fit {root}/front --model {root}/model -o {new}", "--start"),
        ("fit {root}/front --model {root}/train/0.png -o {new}", "not a usable AIA model"),
        ("fit {root}/front --model {root}/model --start {root}/nowhere -o {new}", "nowhere"),
        ("fit {root}/front step=3 -o {new}", "step"),
        ("render {root}/model view=relit -o {new}", "needs fitted faces"),
        ("render {root}/side.fit relight=moon -o {new}", "no light 'moon'"),
    ],
)
def test_a_wrong_call_says_why_and_writes_nothing(root, tmp_path, capsys, words, cause):
    assert aia(*(word.format(root=root, new=tmp_path / "new") for word in words.split())) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_results_have_points_identity_and_light(root):
    for person, line in enumerate(lines(root / "side.fit"), 100):
        assert (line["source"], line["status"]) == (str(root / f"side/{person}.png"), "ok")
        assert np.linalg.norm(line["landmarks"] - drawn_face(person).points.numpy(), axis=1).mean() < 1.5
        assert line["identity"]
        assert line["illumination"]
        assert line["light"]["direction"][0] < -0.4
        assert Image.open(root / "side.fit" / line["preview"]).width > 0


def test_a_run_survives_bad_inputs_resumes_and_refuses_other_settings(root, tmp_path, capsys):
    shutil.copytree(root / "starts", starts := tmp_path / "starts")
    (starts / "101.txt").write_text("10 20\n80 20\n40 90\n")
    (starts / "102.txt").unlink()
    call = (
        "fit",
        root / "front",
        tmp_path / "gone.png",
        "--model",
        root / "model",
        "--start",
        starts,
        "-o",
        tmp_path / "out",
    )
    assert aia(*call, "tensorboard=true") == 1
    first = lines(tmp_path / "out")
    assert [line["status"] for line in first] == ["ok", "error", "error", "unreadable"]
    assert "101.txt: There are 3 points, but the model has 16" in first[1]["message"]
    assert "0-100/cost/texture" in EventAccumulator(str(tmp_path / "out/tensorboard")).Reload().Tags()["scalars"]

    shutil.copytree(root / "starts", starts, dirs_exist_ok=True)
    assert aia(*call) == 1
    assert "1 input already done" in capsys.readouterr().out
    assert [line["status"] for line in lines(tmp_path / "out")] == ["ok", "ok", "ok", "unreadable"]
    assert aia(*call, "shape_prior=3") == 2
    assert aia(*call, "shape_prior=3", "--overwrite") == 1


def test_match_finds_each_person_under_another_light(root, tmp_path):
    assert main(["match", str(root / "front.fit"), str(root / "side.fit"), "-o", str(tmp_path)]) == 0
    _, *rows = csv.reader((tmp_path / "scores.csv").read_text().splitlines())
    assert np.array([row[1:] for row in rows], float).argmax(1).tolist() == [0, 1, 2]


def test_render_draws_every_view_and_overwrites_only_when_asked(root, tmp_path):
    call = "render", root / "side.fit", "-o", tmp_path, "size=32"
    assert aia(*call, "--light-from", root / "side/100.png") == 0
    kinds = [path.stem.rpartition("-")[2] for path in tmp_path.glob("100-*.png")]
    assert sorted(kinds) == ["identity", "normalised", "reconstruction", "relit"]
    assert len(list(tmp_path.glob("modes-*.png"))) == 4
    assert aia(*call, "view=relit", "relight=[40,10]") == 2
    assert aia(*call, "view=relit", "relight=[40,10]", "--overwrite") == 0


def test_a_full_disk_leaves_no_half_written_picture(root, tmp_path, capsys):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, usual[1]))
    try:
        assert aia("render", root / "front.fit", "view=identity", "-o", tmp_path) == 2
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not [*tmp_path.glob("*.png"), *tmp_path.glob("*.partial")]
    assert aia("render", root / "front.fit", "view=identity", "-o", tmp_path) == 0
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_evaluate_writes_errors_and_a_plot(root, tmp_path):
    assert aia("evaluate", root / "side", "--model", root / "model", "--displacements", "0,8", "-o", tmp_path) == 0
    near, far = json.loads((tmp_path / "errors.json").read_text())
    assert max(near["mean_point_to_point"], far["mean_point_to_point"]) < 1.5 < 10 < far["mean_start"]
    assert Image.open(tmp_path / "displacement.png").width > 500


def test_the_3d_commands_say_that_a_folder_holds_2d_fits(root, tmp_path, capsys):
    assert main(["render", str(root / "front.fit"), "-o", str(tmp_path)]) == 2
    assert "morphlight aia render" in capsys.readouterr().err
