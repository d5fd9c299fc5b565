import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import morphlight
from morphlight.costs.landmark import LandmarkCost
from morphlight.io.video import Frame
from morphlight.run import RunError, finding, fit_photos, frames, load_results, pool, spreading, worker

forking = pytest.mark.skipif(not worker.can_fork(), reason="only a forked worker inherits the faulty decoder")


def quick(**settings):
    return morphlight.Fitter(device="cpu", preset="fast", **settings)


def records(folder):
    return list(load_results(folder).records())


@pytest.fixture(scope="module")
def photos(photo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for width in range(200, 280, 10):
        Image.open(photo).resize((width, width * 600 // 512)).save(folder / f"{width}.jpg")
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def alone(photos, tmp_path_factory):
    return records(fit_photos(quick(workers=0, output={"only": "jsonl"}), photos, tmp_path_factory.mktemp("a")).folder)


def assert_same(found, expected):
    assert [(each["source"], each["status"]) for each in found] == [(e["source"], e["status"]) for e in expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert np.abs(np.subtract(ours["landmarks"], theirs["landmarks"])).max() < 0.2
        assert np.abs(np.subtract(ours["landmarks_3d"], theirs["landmarks_3d"])).max() < 0.1


def test_workers_that_solve_give_the_same_fits(photos, alone, tmp_path):
    fit_photos(quick(workers=2, output={"only": "jsonl"}), photos, tmp_path)
    assert_same(records(tmp_path), alone)
    assert not (tmp_path / "faces").exists()


@pytest.mark.parametrize("light", ["sh", "phong"])
def test_faces_finished_in_a_worker_have_the_same_lines(light, photos, tmp_path):
    fitter = quick(workers=0, light=light, output={"only": "jsonl"})
    fit_photos(fitter, photos[:2], tmp_path / "here")
    fitter.settings = replace(fitter.settings, workers=2)
    fit_photos(fitter, photos[:2], tmp_path / "there")
    assert_same(records(tmp_path / "there"), records(tmp_path / "here"))


def test_a_killed_run_resumes_with_nothing_lost_or_doubled(photos, alone, tmp_path):
    settings = ["preset=fast", "device=cpu", "batch_size=1", "workers=1"]
    run = subprocess.Popen([sys.executable, "-m", "morphlight", "fit", *photos, "-o", tmp_path, *settings])
    while run.poll() is None and len(list(tmp_path.glob("faces/*/*.obj"))) < 2:
        time.sleep(0.005)
    run.kill()
    assert run.wait() == -signal.SIGKILL
    time.sleep(0.5)  # for its worker to notice
    assert 1 <= fit_photos(quick(), photos, tmp_path).skipped < len(photos)
    assert_same(records(tmp_path), alone)
    assert len(list(tmp_path.glob("faces/*/*"))) == 2 * len(photos)


@pytest.mark.parametrize(("room", "output"), [(10_000, {"only": "jsonl"}), (100_000, {})])
def test_a_full_disk_stops_the_run_and_leaves_nothing_half_written(room, output, photos, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))

    try:
        with pytest.raises(RunError, match="Cannot write"):
            fit_photos(quick(output=output), photos[:2], tmp_path, on_photo=fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    (line,) = (tmp_path / "results.jsonl").read_bytes().splitlines()
    assert json.loads(line)["status"] == "ok"
    assert len(list(tmp_path.glob("faces/*/*"))) == (0 if output else 2)


def test_new_interpreters_give_the_same_fits(photos, alone, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "can_fork", lambda: False)
    fit_photos(quick(workers=2), photos[:3], tmp_path)
    assert_same(records(tmp_path), alone[:3])
    assert all(Image.open(tmp_path / record["preview"]).width for record in records(tmp_path))


@forking
def test_a_file_that_crashes_or_hangs_its_decoder_is_passed_over(photos, tmp_path, monkeypatch):
    decode = finding.decode

    def faulty(content):
        if content == b"crash":
            os.kill(os.getpid(), signal.SIGKILL)
        while content == b"hang":
            time.sleep(1)
        return decode(content)

    monkeypatch.setattr(finding, "decode", faulty)
    for name in ("crash", "hang"):
        (tmp_path / f"{name}.jpg").write_text(name)
    fitter, out = quick(workers=1, output={"only": "jsonl"}), tmp_path / "out"
    assert fit_photos(fitter, [photos[0], tmp_path / "crash.jpg", photos[1]], out).failures == 1
    fitter.settings = replace(fitter.settings, timeout_seconds=0.3)
    assert fit_photos(fitter, [tmp_path / "hang.jpg"], out).failures == 1
    assert [record["status"] for record in records(out)] == ["ok", "error", "ok", "error"]
    assert "crashed" in records(out)[1]["message"]
    assert "timeout_seconds" in records(out)[3]["message"]


@forking
def test_a_line_that_crashes_its_worker_fails_alone(monkeypatch):
    monkeypatch.setattr(spreading, "usable_cores", lambda: 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    lines = [{"source": f"{number}.jpg"} for number in range(10)]
    made = [each for _, each in spreading.spread(lambda number, _: os._exit(1) if number == 3 else number, lines)]
    assert made.pop(3).message.startswith("3.jpg: It crashed")
    assert made == [0, 1, 2, 4, 5, 6, 7, 8, 9]


def process_id(_):
    return os.getpid()


def test_a_worker_that_is_killed_costs_no_job_and_none_outlives_the_pool():
    with pool.Pool(None, dict, 1) as workers:
        first = workers.result(workers.submit(process_id))
        os.kill(first, signal.SIGKILL)
        second = workers.result(workers.submit(process_id))
    assert first != second
    with pytest.raises(ProcessLookupError):
        os.kill(second, 0)


def test_tensors_pass_unchanged():
    tensors = [torch.rand(3, 4).T, torch.tensor(True), torch.zeros(0, 2), torch.arange(4, dtype=torch.uint8)]
    for sent, received in zip(tensors, worker.pickle.loads(worker.packed(tensors)), strict=True):
        assert received.dtype == sent.dtype
        assert received.equal(sent)


def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "_CPU_QUOTA", quota := tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for text, cores in [("max 100000", 64), ("150000 100000", 2)]:
        quota.write_text(text)
        assert pool.usable_cores() == cores


@forking
def test_a_video_that_crashes_its_decoder_stops_no_other(tmp_path, monkeypatch):
    def faulty(path):
        yield Frame(0, 0.0, Image.new("RGB", (32, 32)))
        if path.stem == "crash":
            os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(frames, "read_video", faulty)
    videos = [tmp_path / "crash.mp4", tmp_path / "sound.mp4"]
    for video in videos:
        video.touch()
    fit_photos(quick(output={"only": "jsonl"}), videos, tmp_path / "out")
    assert [record["status"] for record in records(tmp_path / "out")] == ["no_face", "error", "no_face"]


def test_ray_keeps_to_this_machine_and_outlives_its_actors(photos, alone, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray = pytest.importorskip("ray")
    fitter, out, last_words = quick(engine="ray", ray={"actors": 2}), tmp_path / "out", tmp_path / "killed"
    idle = LandmarkCost(fitter.terms.surfaces.landmarks, torch.full((1, 68, 2), torch.nan))

    def die_once(*_):
        """Killed from outside, an actor might already have done all its work."""
        with suppress(FileExistsError):
            last_words.touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)
        return idle

    def check_privacy(_):
        assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
        assert "dashboard" not in ray._private.worker._global_node.all_processes

    fitter.extra_costs.append(die_once)
    fit_photos(fitter, photos, out, on_photo=check_privacy)
    assert last_words.exists()
    assert_same(records(out), alone)
    assert len(list(out.glob("faces/*/*"))) == 2 * len(photos)
    assert not ray.is_initialized()


def test_parquet_alone_holds_every_field_and_resumes(photos, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    fitter, out, written = quick(output={"only": "parquet"}), tmp_path / "out", []
    odd = tmp_path / os.fsdecode(b"Jos\xe9.jpg")
    fit_photos(fitter, [photos[0], odd], out, on_photo=written.extend)
    assert records(out) == written
    assert [file.name for file in out.glob("results*")] == ["results.parquet"]
    assert parquet.read_table(out / "results.parquet")["pose"][0]["yaw"].as_py() == written[0]["pose"]["yaw"]
    assert fit_photos(fitter, photos[:2], out, on_photo=written.extend).skipped == 1
    assert records(out) == written
    fit_photos(quick(), [odd], out, overwrite=True)
    assert [file.name for file in out.glob("results*")] == ["results.jsonl"]
