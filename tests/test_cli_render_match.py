import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from morphlight.cli.main import main
from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.io.images import read_image
from morphlight.run import find_inputs, fit_photos, load_results, reread_photo, spreading


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, fitter, photo):
    """Results for two people, the second the mirror image of the first, with two photos each."""
    root, picture = tmp_path_factory.mktemp("fitted"), read_image(photo)
    for person, portrait in {"ann": picture, "bea": ImageOps.mirror(picture)}.items():
        (root / "photos" / person).mkdir(parents=True)
        portrait.save(root / "photos" / person / "1.png")
        portrait.rotate(8, Image.Resampling.BICUBIC).save(root / "photos" / person / "2.png")
    Image.new("RGB", (32, 32)).save(root / "photos/bea/blank.png")
    fit_photos(fitter, find_inputs([root / "photos"]), root / "results")
    return root / "results"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def edited(fitted, edit):
    shutil.copytree(fitted, "edited")
    lines = list(load_results(fitted).records())
    edit(lines)
    Path("edited/results.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return "edited"


def spoil(lines):
    lines[0]["source"], lines[1]["source_hash"], lines[2]["identity"] = "/gone.png", "0", None


def table(name="out/scores.csv"):
    return list(csv.reader(Path(name).read_text().splitlines()))


def pictures(pattern="*.png"):
    return sorted(Path("out").glob(pattern))


def test_a_reopened_face_looks_like_the_fitted_one(fitted, face, photo):
    results = load_results(fitted)
    record = next(results.faces())
    reopened = results.face(record, reread_photo(record))
    assert (reopened.render(size=64) - face.with_photo(photo).render(size=64)).abs().mean() < 0.005


def test_render_resumes_and_overwrites_only_when_asked(fitted, monkeypatch):
    call = ["render", str(fitted), "-o", "out", "size=32"]
    assert main([*call, "relight=[40,10]", "background=transparent"]) == 0
    assert [Image.open(file).mode for file in pictures()] == ["RGBA"] * 4
    assert find_inputs(["."]) == []
    with monkeypatch.context() as patch:
        patch.delattr(Face, "render")
        assert main([*call, "relight=[40,10]", "background=transparent"]) == 0
    assert main([*call, "view=shape"]) == 2
    (mine := Path("out/mine-0123456789ab.png")).write_text("mine")
    assert main([*call, "view=turntable", "turntable.frames=4", "surface=shape", "--overwrite"]) == 0
    assert pictures() == [mine]
    assert [Image.open(file).n_frames for file in pictures("*.gif")] == [4] * 4


def test_bad_faces_get_messages_and_stop_no_other(fitted, capsys):
    assert main(["render", edited(fitted, spoil), "-o", "out", "background=photo", "texture=true", "size=64"]) == 1
    messages = capsys.readouterr().err
    assert "has moved" in messages
    assert "has changed" in messages
    assert [Image.open(file).size for file in pictures()] == [(64, 64), (512, 600)]
    assert [len(json.loads(line)["files"]) for line in Path("out/renders.jsonl").read_text().splitlines()] == [
        0,
        0,
        0,
        2,
    ]


@pytest.mark.parametrize("wrong", ["view=behind", "relight=moon", "expression={grin:1}", "background=no", "nowhere"])
def test_a_wrong_render_call_writes_nothing(fitted, wrong):
    assert main(["render", str(fitted), wrong]) == 2
    assert not list(Path().iterdir())


def test_match_writes_scores_and_measures(fitted):
    assert main(["match", str(fitted), str(fitted), "-o", "out"]) == 0
    header, *rows = table()
    assert header[1:] == [row[0] for row in rows[:4]] == [line["source"] for line in load_results(fitted).faces()]
    scores = np.array([row[1:] for row in rows[:4]], float)
    assert np.argsort(-scores)[:, :2].tolist() == [[0, 1], [1, 0], [2, 3], [3, 2]]
    assert rows[4][1:] == [""] * 4
    # The blank probe is a miss.
    assert json.loads(Path("out/summary.json").read_text())["measures"]["rank_1"] == 0.8
    assert table("out/cmc.csv")[1] == ["1", "0.8"]
    assert Image.open("out/measures.png").width
    assert main(["match", str(fitted), str(fitted), "-o", "out", "top_k=2"]) == 2
    assert main(["match", str(fitted), str(fitted), "-o", "out", "top_k=2", "labels=none", "--overwrite"]) == 0
    assert len(table()) == 1 + 4 * 2 + 1
    assert not Path("out/cmc.csv").exists()


def test_match_fits_photos_once(fitted, photo, monkeypatch):
    pair = Image.new("RGB", (1024, 600))
    pair.paste(read_image(photo))
    pair.paste(ImageOps.mirror(read_image(photo)), (512, 0))
    pair.save("pair.png")
    assert main(["match", "pair.png", str(fitted), "-o", "out", "labels=none"]) == 0
    assert [Path(name).name for name in table()[0][1:]] == ["pair.png#0#0", "pair.png#0#1"]
    monkeypatch.delattr(Fitter, "find")
    assert main(["match", "pair.png", str(fitted), "-o", "out", "score=texture", "--overwrite"]) == 0


def test_match_without_the_photos(fitted, capsys):
    results = edited(fitted, lambda lines: lines[0].update(source="/gone.png"))
    assert main(["match", results, results, "-o", "out", "labels=none"]) == 1
    assert "has moved" in capsys.readouterr().err
    assert main(["match", results, results, "-o", "out", "labels=none", "score=coefficients", "--overwrite"]) == 0


def test_very_long_lists_are_ranked_by_coefficients_unless_asked(fitted, monkeypatch, capsys):
    def score(*settings):
        main(["match", str(fitted), str(fitted), "-o", "out", "labels=none", "--overwrite", *settings])
        return json.loads(Path("out/summary.json").read_text())["score"]

    monkeypatch.setattr("morphlight.cli.match._MANY_PAIRS", 25)
    assert score("top_k=1") == "combined"
    monkeypatch.setattr("morphlight.cli.match._MANY_PAIRS", 24)
    assert score("top_k=1") == "coefficients"
    assert "coefficients alone" in capsys.readouterr().err
    assert score() == score("top_k=1", "score=combined") == "combined"


@pytest.mark.parametrize(
    "words", [["render", "size=64"], ["export", "format=obj", "texture_size=32"], ["match", "edited", "labels=none"]]
)
def test_workers_write_the_same_files(words, fitted, monkeypatch):
    def written(folder, threads):
        monkeypatch.setattr(spreading.torch, "get_num_threads", lambda: threads)
        assert main([words[0], "edited", *words[1:], "-o", folder]) == 1
        tables = {file.name: file.read_text() for file in Path(folder).glob("*.jsonl")}
        scores = (
            [float(cell or 9) for row in table(f"{folder}/scores.csv")[1:] for cell in row[1:]] if not tables else []
        )
        return sorted(file.name for file in Path(folder).rglob("*")), tables, pytest.approx(scores, abs=1e-3)

    edited(fitted, lambda lines: lines[1].update(source_hash="0"))
    here = written("here", 1)
    monkeypatch.setattr(spreading, "usable_cores", lambda: 2)
    for least in ("_WORTH_FORKING", "_WORTH_STARTING"):
        monkeypatch.setattr(spreading, least, 2)
    there = written("there", 2)
    assert there[:2] == here[:2]
    assert there[2].expected == here[2]


def test_match_refuses_what_cannot_be_compared(fitted):
    other = edited(fitted, lambda lines: lines[0]["model"].update(hash="0" * 64))
    for words in ([other], ["nowhere"], [], [str(fitted), "-o", str(fitted)], [str(fitted), "top_k=0"]):
        assert main(["match", str(fitted), *words]) == 2


def test_match_takes_the_2d_models_results(fitted):
    lines = [
        {"source": f"/{at}.png", "status": "ok", "identity": vector, "illumination": [at]}
        for at, vector in enumerate([[1, 0], [3, 4]])
    ]
    Path("flat.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert main(["match", "flat.jsonl", "flat.jsonl", "-o", "out"]) == 0
    assert table()[1] == ["/0.png", "1.000000", "0.600000"]
    assert main(["match", "flat.jsonl", str(fitted)]) == 2
