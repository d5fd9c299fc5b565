import json
import os
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import morphlight
from morphlight.cli.main import main
from morphlight.run import (
    Hints,
    PhotoError,
    RunError,
    find_inputs,
    fit_photos,
    load_results,
    read_list,
    reread_photo,
    writing,
)
from morphlight.run.marker import fresh_folder
from morphlight.run.overlap import map_ahead, worker

CONTRACT = {
    "format_version", "model", "source", "frame", "face", "source_hash", "image_size", "time", "box", "person",
    "status", "message", "landmarks", "landmarks_3d", "rotation", "translation", "intrinsics", "pose", "identity",
    "albedo", "expression", "light", "pixel_error", "iterations", "mesh", "preview", "quality",
}  # fmt: skip


def lines(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in (folder / "results.jsonl").read_text().splitlines()]


def fitted(record):
    return record["status"] in ("ok", "poor_fit")


def variant(photo, path, width=256, copies=1):
    """Save the photo at another size, perhaps several times side by side."""
    path.parent.mkdir(parents=True, exist_ok=True)
    small = Image.open(photo).resize((width, width * 600 // 512))
    Image.fromarray(np.hstack([np.asarray(small)] * copies)).save(path)
    return path


def assert_files_match_lines(folder):
    named = [record[kind] for record in lines(folder) for kind in ("mesh", "preview") if record[kind]]
    assert sorted(named) == sorted(path.relative_to(folder).as_posix() for path in folder.glob("faces/*/*"))


@pytest.fixture(scope="module")
def by_folder():
    return morphlight.Fitter(device="cpu", identity="folder", batch_size=1, output={"preview": False})


@pytest.fixture(scope="module")
def saved(fitter, photo, tmp_path_factory):
    return fit_photos(fitter, [photo], tmp_path_factory.mktemp("saved")).folder


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_folders_are_searched_in_order_and_each_file_is_listed_once(tmp_path):
    touch(tmp_path, "z.JPG", "a.png", "m/b.jpg", "notes.txt", "._a.png", ".cache/c.jpg", "faces/000/a-0123abcd-0.jpg")
    (tmp_path / "m/loop").symlink_to(tmp_path)
    (tmp_path / "zz.jpg").symlink_to(tmp_path / "a.png")
    os.mkfifo(tmp_path / "pipe.jpg")
    found = find_inputs([tmp_path, tmp_path / "m/../a.png", tmp_path / "m", tmp_path / "gone.jpg"])
    assert found == [tmp_path / name for name in ("a.png", "z.JPG", "m/b.jpg", "gone.jpg")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lists_are_read_as_people_save_them(tmp_path, encoding):
    (tmp_path / "list.txt").write_bytes('José.jpg\r\n\r\n "sub/img (1).jpg" \r\n/else/b.jpg'.encode(encoding))
    assert read_list(tmp_path / "list.txt") == [
        tmp_path / "José.jpg",
        tmp_path / "sub/img (1).jpg",
        Path("/else/b.jpg"),
    ]


def test_the_saved_mesh_and_camera_land_on_the_photo(saved):
    (record,) = lines(saved)
    assert record.keys() >= CONTRACT
    rows = [line.split()[1:4] for line in (saved / record["mesh"]).read_text().splitlines() if line.startswith("v ")]
    model = load_results(saved).model
    points = model.landmarks.on(torch.tensor(np.array(rows, np.float32))[None], model.triangles)[0].numpy()
    for points_3d in (points, np.array(record["landmarks_3d"])):
        pixels = (points_3d @ np.transpose(record["rotation"]) + record["translation"]) @ np.transpose(
            record["intrinsics"]
        )
        pixels = pixels[:, :2] / pixels[:, 2:]
        assert np.abs(pixels - record["landmarks"]).max() < 0.01
    eyes_and_mouth = [pixels[36:42].mean(0), pixels[42:48].mean(0), pixels[48:].mean(0)]
    assert np.abs(np.array(eyes_and_mouth) - [(222, 192), (305, 189), (265, 277)]).max() < 12


def test_results_rebuild_the_scene(saved, face):
    results = load_results(saved / "results.jsonl")
    (record,) = results.faces()
    rebuilt, original = results.renderer(results.scene(record), (600, 512)), face.renderer(face.scene, (600, 512))
    assert (rebuilt.image - original.image).abs().mean() < 1e-3
    assert reread_photo(record).size == tuple(record["image_size"])


def test_a_moved_or_changed_photo_is_reported(saved, photo, tmp_path):
    record = lines(saved)[0] | {"source": str(tmp_path / "a.jpg")}
    with pytest.raises(PhotoError, match="has moved"):
        reread_photo(record)
    variant(photo, tmp_path / "a.jpg")
    with pytest.raises(PhotoError, match="has changed"):
        reread_photo(record)


def test_the_reader_refuses_what_it_cannot_read(saved, tmp_path):
    with pytest.raises(RunError, match="no results"):
        load_results(tmp_path)
    with pytest.raises(RunError, match="no morphlight results"):
        load_results(saved / "config.yaml")
    (tmp_path / "results.jsonl").write_text(json.dumps(lines(saved)[0] | {"format_version": 2}))
    with pytest.raises(RunError, match="version 2"):
        load_results(tmp_path)


def test_a_model_made_in_memory_is_saved_with_its_results(model, photo, tmp_path):
    wider = model.replace(mean_shape=model.mean_shape * torch.tensor([1.02, 1, 1]))
    fit_photos(morphlight.Fitter(model=wider, device="cpu"), [photo], tmp_path)
    assert torch.equal(load_results(tmp_path).model.mean_shape, wider.mean_shape)


def test_inputs_that_give_no_face_get_a_line(fitter, tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "blank.png")
    (tmp_path / "text.jpg").write_text("not a picture")
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(1 << 31)
    os.mkfifo(tmp_path / "pipe.jpg")
    inputs = [tmp_path / name for name in ("blank.png", "text.jpg", "huge.jpg", "pipe.jpg", "gone.jpg")]
    outcome = fit_photos(fitter, inputs, tmp_path / "out")
    records = lines(tmp_path / "out")
    assert [record["status"] for record in records] == ["no_face"] + ["unreadable"] * 4
    assert all(record.keys() >= CONTRACT and record["message"] and record["face"] is None for record in records)
    assert (outcome.failures, outcome.summary["inputs"], outcome.summary["faces"]) == (4, 5, 0)


def test_a_second_run_fits_only_what_is_new_changed_or_failed(fitter, photo, tmp_path):
    same, changed = variant(photo, tmp_path / "same.jpg"), variant(photo, tmp_path / "changed.jpg")
    late, out = tmp_path / "late.jpg", tmp_path / "out"
    fit_photos(fitter, [changed, same, late], out)
    variant(photo, changed, 300)
    variant(photo, late)
    outcome = fit_photos(fitter, [changed, same, late], out)
    assert (outcome.skipped, outcome.failures) == (1, 0)
    assert [(r["source"], r["image_size"][0]) for r in lines(out)] == [
        (str(same), 256), (str(changed), 300), (str(late), 256),
    ]  # fmt: skip
    assert_files_match_lines(out)

    before = lines(out)
    same.unlink()
    assert fit_photos(fitter, [changed, same], out).failures == 1
    assert lines(out) == before


def test_a_run_that_was_cut_off_anywhere_resumes(fitter, photo, tmp_path):
    pair, out = variant(photo, tmp_path / "pair.jpg", copies=2), tmp_path / "out"
    fit_photos(fitter, [pair], out)
    whole = (out / "results.jsonl").read_bytes()
    for end in (whole.index(b"\n") + 1, len(whole) - 100, len(whole) - 1):
        (out / "results.jsonl").write_bytes(whole[:end])
        fit_photos(fitter, [pair], out)
        assert [record["face"] for record in lines(out)] == [0, 1]
        assert_files_match_lines(out)


def test_a_folder_that_is_older_than_a_switch_resumes_with_it_off(photo, tmp_path):
    off, on = (morphlight.Fitter(f"preset.quick_landmarks={value}", device="cpu") for value in ("false", "true"))
    fit_photos(off, [photo], tmp_path)
    saved = (tmp_path / "config.yaml").read_text()
    assert "  quick_landmarks: false\n" in saved
    (tmp_path / "config.yaml").write_text(saved.replace("  quick_landmarks: false\n", ""))
    with pytest.raises(RunError, match="quick_landmarks"):
        fit_photos(on, [photo], tmp_path)
    assert fit_photos(off, [photo], tmp_path).skipped == 1


def test_a_folder_keeps_one_identity_across_runs(by_folder, photo, tmp_path):
    first, gone, last = (variant(photo, tmp_path / f"ann/{width}.jpg", width) for width in (256, 280, 300))
    other, out = variant(photo, tmp_path / "bob/a.jpg", 200), tmp_path / "out"
    broken = tmp_path / "bob/broken.jpg"
    broken.touch()
    fit_photos(by_folder, [first, other, broken, gone], out)
    gone.unlink()
    assert fit_photos(by_folder, [other, broken, last], out).skipped == 1
    records = {Path(record["source"]): record for record in lines(out)}
    assert records.keys() == {first, last, other, broken}
    assert records[first]["identity"] == records[last]["identity"] != records[other]["identity"]
    assert records[first]["person"] == records[last]["person"] == str(tmp_path / "ann")


def test_a_face_that_raises_spares_its_batch_mates(by_folder, photo, tmp_path, monkeypatch):
    inputs = [variant(photo, tmp_path / f"{width}.jpg", width) for width in (256, 280, 300)]
    solve = by_folder.solve

    def fragile(starts, *arguments):
        if any(start.image_size[0] == 280 for start in starts):
            raise RuntimeError("singular")
        return solve(starts, *arguments)

    monkeypatch.setattr(by_folder, "solve", fragile)
    assert fit_photos(by_folder, inputs, tmp_path / "out").failures == 1
    first, failed, last = lines(tmp_path / "out")
    assert failed["status"] == "error"
    assert "singular" in failed["message"]
    assert fitted(first)
    assert first["identity"] == last["identity"]


def test_numbers_that_are_not_finite_never_reach_the_file(fitter, face, photo, tmp_path, monkeypatch):
    unmeasured = replace(face, quality=replace(face.quality, pixel_error=float("nan")))
    diverged = replace(face, scene=replace(face.scene, identity=face.scene.identity * torch.nan))
    monkeypatch.setattr(fitter, "solve_many", lambda *_: [[unmeasured, diverged]])
    fit_photos(fitter, [photo], tmp_path)
    first, second = lines(tmp_path)
    assert (first["pixel_error"], second["status"]) == (None, "error")


def test_hints_reach_the_fitter_and_count_when_resuming(fitter, face, photo, tmp_path):
    def unusable(_):
        return Hints(landmarks=face.landmarks[:5])

    fit_photos(fitter, [photo], tmp_path, hints=unusable)
    assert "68 rows" in lines(tmp_path)[0]["message"]
    for shift, skipped in [(0, 0), (0, 1), (1, 0)]:
        hints = {photo: Hints(landmarks=face.landmarks + shift)}
        assert fit_photos(fitter, [photo], tmp_path, hints=hints.get).skipped == skipped
    (record,) = lines(tmp_path)
    assert np.abs(record["landmarks"] - face.landmarks).mean() < 5


def test_files_are_sharded_and_never_collide(fitter, photo, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "SHARD_SIZE", 2)
    inputs = [variant(photo, tmp_path / folder / f"{'é' * 120}.jpg") for folder in "abc"]
    fit_photos(fitter, inputs, tmp_path / "out")
    meshes = [Path(record["mesh"]) for record in lines(tmp_path / "out")]
    assert [mesh.parent.name for mesh in meshes] == ["000", "000", "001"]
    assert len({mesh.name for mesh in meshes}) == 3
    assert all(len(mesh.name.encode()) < 80 for mesh in meshes)


def test_overwriting_removes_only_morphlights_own_files(saved, tmp_path):
    out = shutil.copytree(saved, tmp_path / "out")
    (old,) = lines(out)
    touch(out, "notes.txt", "faces/000/mine.jpg")
    (copy,) = out.glob("model-*")
    fitter = morphlight.Fitter(model=copy, device="cpu", output={"preview": False})
    fit_photos(fitter, [out / old["preview"]], out, overwrite=True)
    assert all((out / name).exists() for name in ("notes.txt", "faces/000/mine.jpg", old["preview"], copy.name))
    assert not (out / old["mesh"]).exists()
    assert {record["source"] for record in lines(out)} == {str(out / old["preview"])}


def test_two_runs_cannot_share_a_folder(fitter, tmp_path):
    def second_run(_):
        with pytest.raises(RunError, match="Another run"):
            fit_photos(fitter, [tmp_path / "b.jpg"], tmp_path, overwrite=True)

    fit_photos(fitter, [tmp_path / "a.jpg"], tmp_path, on_plan=second_run)
    assert len(lines(tmp_path)) == 1


@pytest.mark.parametrize(("command", "setting"), [("render", "view=shape"), ("export", "format=obj")])
def test_files_are_spread_over_subfolders(command, setting, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "SHARD_SIZE", 1)
    out, made = shutil.copytree(saved, tmp_path / "out"), tmp_path / "made"
    (record,) = lines(out)
    call = [command, str(out), "-o", str(made), setting, "size=32" if command == "render" else "texture_size=32"]
    (out / "results.jsonl").write_text("".join(json.dumps(record | {"face": face}) + "\n" for face in range(2)))
    assert main(call) == 0
    first, second = (json.loads(line)["files"] for line in (made / f"{command}s.jsonl").read_text().splitlines())
    assert all((made / name).is_file() and "/" not in name for name in first)
    assert sorted(second) == sorted(f"001/{file.name}" for file in (made / "001").iterdir())
    assert command == "render" or f"mtllib {Path(second[1]).name}" in (made / second[0]).read_text()
    (out / "results.jsonl").write_text(json.dumps(record))
    assert main([*call, "--overwrite"]) == 0
    assert not any((made / "001").iterdir())


def test_default_folders_are_never_shared(tmp_path):
    assert len({fresh_folder(tmp_path) for _ in range(5)}) == 5


def test_work_ahead_is_bounded():
    items = iter(range(1000))
    with worker() as pool:
        assert next(map_ahead(pool, lambda _: threading.current_thread(), items, 4)) is not threading.current_thread()
    assert next(items) == 5
