"""Every command on a folder as ten years of photos leave it, and on a disk that is full."""

import csv
import os
import resource
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from PIL import ExifTags, Image

import morphlight
from morphlight.cli.main import main
from morphlight.export import Asset, save_asset
from morphlight.io.video import VideoWriter
from morphlight.run import load_results

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse some of these names")

PLACE = "Arlington-38.88N"
ODD = "a, [b] (1) x=${y} José 李"
FACES = [f"{ODD}.JPG", "=1+1.png", os.fsdecode(b"2014/caf\xe9.heic")]
FAULTS = {"empty.jpg": "empty", "cut.jpg": "truncated", "page.png": "not a picture", "none.mp4": "video"}


@pytest.fixture(scope="module")
def photos(tmp_path_factory, photo):
    folder = tmp_path_factory.mktemp("messy") / ODD
    (folder / "2014").mkdir(parents=True)
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = PLACE
    for name in FACES:  # JPEG, whatever the ending says
        Image.open(photo).save(folder / name, "JPEG", exif=exif, quality=95)
    for name in (".DS_Store", "._=1+1.png", "=1+1.xmp", "=1+1.png.json", "IMG_1.AAE", "Thumbs.db"):
        (folder / name).write_bytes(b"\0\5\x16\7")
    (folder / "2014/loop").symlink_to(folder)
    os.mkfifo(folder / "pipe.jpg")
    Image.new("RGB", (1, 1)).save(folder / "dot.gif")
    for name, content in {"empty.jpg": b"", "cut.jpg": photo.read_bytes()[:9000], "page.png": b"<html>"}.items():
        (folder / name).write_bytes(content)
    with (folder / "none.mp4").open("wb") as file:
        VideoWriter(file).close()
    return folder


@pytest.fixture(scope="module")
def results(photos):
    out = photos / f"out {ODD}"
    for _ in range(2):  # the second run finds the first one's output among the photos
        assert main(["fit", str(photos), "-o", str(out), "preset=fast", "output.mask=true"]) == 1
    return out


def assert_no_place_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in files if PLACE.encode() in path.read_bytes()]
    assert not [path for path in files if path.suffix in (".jpg", ".png") and Image.open(path).getexif()]


def test_each_picture_gets_one_line_and_other_files_none(photos, results):
    records = list(load_results(results).records())
    statuses = sorted((str(Path(each["source"]).relative_to(photos)), each["status"]) for each in records)
    expected = dict.fromkeys(FACES, "ok") | dict.fromkeys(FAULTS, "unreadable") | {"dot.gif": "no_face"}
    assert statuses == sorted(expected.items())
    for record in records:
        if record["status"] == "unreadable":
            assert FAULTS[Path(record["source"]).name] in record["message"]
    assert PLACE.encode() in (photos / FACES[0]).read_bytes()
    assert_no_place_in(results)


COMMANDS = {
    "render RESULTS size=64": "*.png",
    "render RESULTS view=fitted background=photo": "*.png",
    "export RESULTS texture_size=64": "*.glb",
    "export RESULTS format=obj texture_size=64": "*.obj",
    "export RESULTS format=csv": "*.csv",
    "match RESULTS RESULTS": "scores.csv",
    "aia fit PHOTO": "results.jsonl",
}


def run(command, results, out):
    names = {"RESULTS": str(results), "PHOTO": str(results.parent / FACES[0])}
    return main([*(names.get(word, word) for word in command.split()), "-o", str(out)])


@pytest.mark.parametrize(("command", "made"), COMMANDS.items(), ids=list(COMMANDS))
def test_other_commands_take_any_name_and_tell_no_place(results, tmp_path, command, made):
    out = tmp_path / ODD
    assert run(command, results, out) == (1 if command.startswith("match") else 0)  # match reads the faults too
    assert len(list(out.glob(made))) == (1 if made.endswith(("csv", "jsonl")) else len(FACES))
    assert_no_place_in(out)
    for table in out.glob("*.csv"):
        rows = csv.reader(table.read_text(errors="replace").splitlines())
        assert not [cell for row in rows for cell in row if cell.startswith("=")]


@contextmanager
def room_for(size):
    """Refuse to let any file grow past this many bytes."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command", ["render RESULTS size=64", "export RESULTS texture_size=64", "export RESULTS format=csv", "fit PHOTO"]
)
def test_a_full_disk_stops_a_command_and_leaves_only_whole_files(results, tmp_path, capsys, command):
    with room_for(2000 if "RESULTS" in command else 10_000):
        assert run(command, results, tmp_path) == 2
    assert "File too large" in capsys.readouterr().err
    left = contents(tmp_path)
    assert run(command, results, tmp_path) == 0
    whole = contents(tmp_path)
    assert len(whole) > len(left)
    assert not [path for path, content in left.items() if content not in (b"", whole.get(path))]


def test_a_save_that_fails_keeps_the_earlier_file(face, model, tmp_path):
    asset = Asset.of(face, texture_size=64)
    saves = {
        "mesh.obj": face.save,
        "asset.glb": lambda path: save_asset(asset, path, overwrite=True),
        "model.safetensors": lambda path: morphlight.save_model(model, path),
    }
    for name, save in saves.items():
        (tmp_path / name).write_text("earlier")
        with room_for(4000), pytest.raises(OSError, match="too large"):
            save(tmp_path / name)
    assert contents(tmp_path) == {tmp_path / name: b"earlier" for name in saves}
