import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

import morphlight
from morphlight.cli.main import main
from morphlight.run import load_results


@pytest.fixture(autouse=True)
def blank(tmp_path, monkeypatch):
    """Work in an empty folder, but for a picture that is quick to search."""
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (32, 32)).save("blank.png")


def records(folder="out"):
    return list(load_results(folder).records())


def names(folder="out"):
    return [Path(record["source"]).name for record in records(folder)]


def test_help_needs_no_torch():
    for words in (["--help"], ["--version"], ["fit", "--help"], ["model", "train", "--help"]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "morphlight", *words], capture_output=True, text=True, check=True
        )
        assert "morphlight" in done.stdout
        assert "torch" not in done.stderr


def test_the_demo_runs_as_a_program():
    command = [sys.executable, "-X", "importtime", "-m", "morphlight", "demo"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    (folder,) = Path("results").iterdir()
    (record,) = records(folder)
    assert (record["status"], record["person"]) == ("ok", None)
    assert str(folder / record["preview"]) in done.stdout
    assert Image.open(folder / record["preview"]).width
    assert json.loads((folder / "summary.json").read_text())["status"]["ok"] == 1
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "torch" in loaded
    assert not loaded & {"torch.utils.tensorboard", "sympy", "kornia", "scipy.ndimage", "ray", "pyarrow"}
    assert "Fitting" not in done.stderr


def test_a_second_run_resumes_unless_the_settings_or_the_model_differ(model, capsys):
    morphlight.save_model(model, "my (1).safetensors")
    call = ["demo", "-o", "out", "model=my (1).safetensors"]
    assert main(call) == 0
    before = records()
    assert main([*call, "batch_size=3", "device=cpu"]) == 0
    assert "already done" in capsys.readouterr().out
    assert main([*call, "output.mesh=false"]) == 2
    assert "output.mesh was True, now False" in capsys.readouterr().err
    morphlight.save_model(model.replace(mean_shape=model.mean_shape * 1.01), "my (1).safetensors")
    assert main(call) == 2
    assert records() == before
    assert (load_results("out").model.mean_shape == model.mean_shape).all()

    assert main([*call, "output.mesh=false", "output.preview=false", "--overwrite"]) == 0
    assert [(record["mesh"], record["preview"]) for record in records()] == [(None, None)]
    assert not Path("out/faces").exists()
    assert len(list(Path("out").glob("model-*"))) == 1


def test_any_file_name_works_anywhere_in_the_call():
    files = ["img (1).jpg", "José.jpg", "a,b.jpg", "a=b.jpg", "~x.jpg", "listed.jpg", "-dash.jpg"]
    for name in files:
        shutil.copy("blank.png", name)
    Path("list.txt").write_text("listed.jpg\nJosé.jpg\n")
    call = ["fit", files[0], "max_faces=1", "-o", "out", *files[1:5], "--list", "list.txt", "solver=gauss_newton"]
    assert main([*call, "--", "-dash.jpg"]) == 0
    assert sorted(names()) == sorted(files)
    config = yaml.safe_load(Path("out/config.yaml").read_text())
    assert (config["max_faces"], config["solver"]["method"]) == (1, "gauss_newton")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_need_not_be_utf_8(photo):
    name, out = os.fsdecode(b"Jos\xe9.jpg"), os.fsdecode(b"\xe9")
    shutil.copy(photo, name)
    assert main(["fit", name, "-o", out]) == 0
    assert names(out) == [name]


def test_results_among_the_photos_are_never_fitted(photo):
    shutil.copy(photo, "a.jpg")
    for out in ("out", ".", "."):
        assert main(["fit", ".", "-o", out]) == 0
        assert names(out) == ["a.jpg", "blank.png"]
        shutil.copy("blank.png", "out/turned.png")


def test_an_unreadable_input_is_reported_and_exits_1(capsys):
    assert main(["fit", "gone.jpg", "blank.png", "-o", "out"]) == 1
    messages = capsys.readouterr().err
    assert "gone.jpg: unreadable" in messages
    assert "blank.png: no_face" in messages
    assert main(["fit", "typo.jpg", "-o", "out", "--overwrite"]) == 2
    assert names() == ["gone.jpg", "blank.png"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("", "COMMAND"),
        ("fit", "No photos"),
        ("fit empty", "no pictures"),
        ("fit blank.png --frob", "--frob"),
        ("fit blank.png prest=fast", "prest"),
        ("fit blank.png batch_size=0", "batch_size"),
        ("fit blank.png model=none", "no model file"),
        ("fit blank.png -o blank.png", "Cannot write"),
        ("fit blank.png -o blank.png/out", "Cannot write"),
        ("fit blank.png --multirun batch_size=1,0", "batch_size"),
        ("fit --list gone.txt", "gone.txt"),
        ("fit --list blank.png", "not text"),
        ("demo blank.png", "morphlight fit"),
        ("model info blank.png", "not a usable"),
        ("model train", "--data"),
        ("model train --data empty", "london"),
    ],
)
def test_a_wrong_call_exits_2_and_writes_nothing(call, message, capsys, monkeypatch):
    monkeypatch.delenv("MORPHLIGHT_DATA", raising=False)
    Path("empty").mkdir()
    assert main(call.split()) == 2
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["blank.png", "empty"]


def test_other_peoples_files_are_left_alone():
    Path("config.yaml").write_text("mine")
    assert main(["fit", "blank.png", "-o", ".", "--overwrite"]) == 2
    assert main(["model", "train", "--data", ".", "-o", "."]) == 2
    assert Path("config.yaml").read_text() == "mine"
    assert len(list(Path().iterdir())) == 2


def test_an_interrupted_run_resumes(monkeypatch, capsys):
    shutil.copy("blank.png", "second.png")
    call, solve_many = ["fit", ".", "-o", "out", "batch_size=1"], morphlight.Fitter.solve_many
    answers = [KeyboardInterrupt, None]

    def interrupted(*arguments):
        if answer := answers.pop():
            raise answer
        return solve_many(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(morphlight.Fitter, "solve_many", interrupted)
        assert main(call) == 130
    assert "To resume" in capsys.readouterr().err
    assert main(call) == 0
    assert names() == ["blank.png", "second.png"]


def test_cfg_prints_the_settings_with_the_users_own_options(capsys):
    Path("conf/solver").mkdir(parents=True)
    Path("conf/solver/mine.yaml").write_text("defaults: [lm, _self_]\ndamping: 0.5")
    assert main(["fit", "--cfg", "job", "--config-dir", "conf", "solver=mine"]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["solver"]["damping"] == 0.5
    assert not Path("results").exists()


def test_model_info(model, capsys):
    assert main(["model", "info"]) == 0
    printed = capsys.readouterr().out
    assert all(fact in printed for fact in (model.info.digest, model.info.card.strip(), str(len(model.mean_shape))))


def test_a_sweep_logs_each_run_to_tensorboard(photo):
    shutil.copy(photo, "a.jpg")
    shutil.copy(photo, "b.jpg")
    settings = ["tensorboard=true", "output.tensorboard_faces=1", "costs.pixel.weight=1,2"]
    assert main(["fit", "a.jpg", "b.jpg", "-o", "out", "--multirun", *settings]) == 0
    for number, weight in enumerate([1, 2]):
        events = EventAccumulator(f"out/{number}/tensorboard").Reload()
        tags, record = events.Tags(), records(f"out/{number}")[0]
        assert {f"0-a/cost/{term}" for term in ("landmark", "pixel", "edge", "prior")} <= set(tags["scalars"])
        for title in ("cost/total", "damping", "gain_ratio"):
            assert [event.step for event in events.Scalars(f"0-a/{title}")] == list(range(1, record["iterations"] + 1))
        assert sorted(tags["images"]) == ["0-a/render", "0-a/residual", "0-a/target"]
        assert len(events.PluginTagToContent("mesh")) == 3
        start = events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
        assert parse_session_start_info_plugin_data(start).hparams["costs.pixel.weight"].number_value == weight
        assert events.Scalars("mean/pixel_error")[0].value == pytest.approx(record["pixel_error"], abs=1e-3)
