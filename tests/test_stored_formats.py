"""What an earlier release wrote must still open. tests/samples has an archive for each format version.

Never make an archive again: add one when the version rises. Each holds the folders of a 3D fit of the demo photo, by a
cut-down default model, and of a 2D fit of a drawn face. Their inputs' folder is spelt /photos.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import morphlight
from morphlight.aia.records import AIAResults
from morphlight.cli.main import main
from morphlight.run import load_results, records

SAMPLES = sorted((Path(__file__).parent / "samples").glob("format-*.zip"))


@pytest.fixture(scope="module", params=SAMPLES, ids=lambda path: path.stem)
def stored(request, tmp_path_factory, photo):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(request.param, folder)
    shutil.copy(photo, folder / "photo.jpg")
    for file in folder.glob("*/results.jsonl"):
        file.write_text(file.read_text().replace('"/photos', json.dumps(str(folder))[:-1]))
    return folder


def test_the_results_version_has_a_sample():
    assert f"format-{records.FORMAT_VERSION}.zip" in [path.name for path in SAMPLES]


def test_stored_3d_results_give_back_their_landmarks(stored):
    results = load_results(stored / "fit")
    (record,) = results.faces()
    face = results.face(record, None)
    np.testing.assert_allclose(face.landmarks, record["landmarks"], atol=0.02)
    assert face.pose.yaw == pytest.approx(record["pose"]["yaw"], abs=0.01)


def test_stored_models_fit_as_they_did(stored):
    (record,) = load_results(stored / "fit").faces()
    (face,) = morphlight.Fitter(model=next(stored.glob("fit/*.safetensors"))).fit(stored / "photo.jpg")
    assert np.linalg.norm(face.landmarks - record["landmarks"], axis=1).mean() < 5

    results = AIAResults(stored / "aia-fit")
    ((_, earlier),) = results.faces()
    (face,) = morphlight.AIAFitter(model=results.model).fit(stored / "drawn.png", earlier.landmarks + 3)
    assert np.linalg.norm(face.landmarks - earlier.landmarks, axis=1).mean() < 1


@pytest.mark.parametrize(
    ("words", "made"),
    [
        ("render fit size=64", "photo-*.png"),
        ("export fit texture_size=64", "*.glb"),
        ("match fit fit", "scores.csv"),
        ("aia render aia-fit view=identity", "drawn-*.png"),
        ("match aia-fit aia-fit", "scores.csv"),
    ],
)
def test_every_command_reads_stored_results(stored, tmp_path, monkeypatch, words, made):
    monkeypatch.chdir(stored)
    assert main([*words.split(), "-o", str(tmp_path)]) == 0
    assert len(list(tmp_path.glob(made))) == 1
