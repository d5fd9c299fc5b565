import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_the_python_interface():
    example = run("fit_a_photo")
    assert example["face"].status == "ok"
    assert sorted(file.name for file in example["folder"].iterdir()) == ["face.glb", "turned.png"]
    assert b"targetNames" in (example["folder"] / "face.glb").read_bytes()


def test_the_network_learns():
    losses = run("train_with_the_renderer")["losses"]
    assert losses[-1] < losses[0] / 5


def test_the_new_cost_moves_the_fit():
    example = run("add_a_cost")
    before, after = (abs(example["range_mm"](example[name]) - example["MEASURED_MM"]) for name in ("before", "after"))
    assert after < 10 < 100 < before
    assert example["after"].status == "ok"
