import json
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import morphlight
from morphlight.cli.main import main
from morphlight.costs.temporal import Paths, TemporalCost
from morphlight.io.video import UnreadableVideo, is_video, read_video
from morphlight.run import find_inputs, fit_photos, load_results, reread_photo
from morphlight.track import Tracker

SIZE = (192, 224)


def save(path, pictures, times=None, prepare=None, **options):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream("h264", rate=25, options={"qp": "12"})
        stream.codec_context.width, stream.codec_context.height = pictures[0].size
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_image(picture)
            frame.pts = times[index] if times else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second)).mean()


def noisy(picture, count, level=6):
    values = np.asarray(picture) + np.random.default_rng(0).normal(0, level, (count, *picture.size[::-1], 3))
    return [Image.fromarray(each) for each in values.clip(0, 255).astype(np.uint8)]


def lines(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def still(photo):
    return Image.open(photo).crop((100, 40, 430, 425)).resize(SIZE)


@pytest.fixture(scope="module")
def quick():
    return morphlight.Fitter(device="cpu", preset="fast", video={"key_frames": 2})


@pytest.fixture(scope="module")
def tracked(quick, still, tmp_path_factory):
    """A face that moves, is gone for two frames, and comes back."""
    root = tmp_path_factory.mktemp("video")
    moving = [ImageOps.expand(still, (2 * step, 0, 20 - 2 * step, 0)) for step in range(8)]
    blank = Image.new("RGB", moving[0].size, "grey")
    clip = save(root / "clip.mp4", [*moving[:5], blank, blank, *moving[5:]], [40 * n + n * n for n in range(10)])
    fit_photos(quick, [clip], root / "out")
    return clip, root / "out"


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (-90, False), (180, False), (0, True)])
def test_frames_are_turned_as_their_metadata_says(still, tmp_path, degrees, mirrored):
    stored = ImageOps.mirror(still) if mirrored else still.rotate(-degrees, expand=True)
    clip = save(tmp_path / "a.mp4", [stored], prepare=lambda stream: stream.set_display_rotation(degrees, mirrored))
    assert difference(next(read_video(clip)).picture, still) < 4


def test_pixels_are_made_square_and_timestamps_kept(still, tmp_path):
    def wide_pixels(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    frames = list(read_video(save(tmp_path / "a.mkv", [still.resize((96, 224))] * 3, [0, 30, 500], wide_pixels)))
    assert [frame.time for frame in frames] == [0, 0.03, 0.5]
    assert difference(frames[0].picture, still) < 8


def test_only_an_animated_gif_is_a_video(still, tmp_path):
    still.save(tmp_path / "still.gif")
    still.save(tmp_path / "moving.gif", save_all=True, append_images=noisy(still, 2), duration=[100, 250, 100])
    assert [is_video(tmp_path / name) for name in ("still.gif", "moving.gif", "absent.gif")] == [False, True, False]
    assert [frame.time for frame in read_video(tmp_path / "moving.gif")] == [0, 0.1, 0.35]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "gif"])
def test_a_truncated_video_gives_its_frames_and_then_says_so(still, tmp_path, suffix):
    clip, pictures, read = tmp_path / f"a.{suffix}", noisy(still.resize((64, 64)), 30, 20), []
    if suffix == "gif":
        pictures[0].save(clip, save_all=True, append_images=pictures[1:])
    else:
        save(clip, pictures, **({"movflags": "faststart"} if suffix == "mp4" else {}))
    assert len(list(read_video(clip))) == 30
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size * 2 // 3])
    with pytest.raises(UnreadableVideo, match="truncated"):
        read.extend(read_video(clip))
    assert 5 < len(read) < 30


@pytest.mark.parametrize(
    "playlist",
    ["ffconcat version 1.0\nfile other.ts\n", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST"],
)
def test_a_playlist_opens_no_other_file(still, tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    other = save(tmp_path / "other.ts", [still] * 3)
    assert len(list(read_video(other))) == 3
    for name in ("list.mp4", "list.m3u8"):
        (tmp_path / name).write_text(playlist.format(other))
        with pytest.raises(UnreadableVideo, match="not a video"):
            next(read_video(tmp_path / name))


def test_steadying_removes_noise_and_keeps_a_step_where_it_is(fitter):
    step = 5.0 * (torch.arange(40) >= 20)[:, None, None]
    noise = 0.15 * torch.randn(40, 2, 30, generator=torch.Generator().manual_seed(0))
    steadied, _ = Paths(step + noise, torch.arange(40) / 25, torch.ones(40)).steadied(fitter.settings.video.temporal)
    assert (steadied - step).std() < 0.55 * noise.std()
    assert (steadied - step)[19:21].mean((1, 2)).abs().max() < 0.05


def test_the_temporal_cost_is_a_loss(fitter, face):
    layout, camera = fitter.runner.layout, face.scene.camera
    clip = layout.scene(layout.pack(face.scene).repeat(5, 1), camera.centre.repeat(5, 1))
    jolt = torch.zeros(5, 3)
    jolt[2, 0] = 0.2
    moved = replace(clip, camera=replace(clip.camera, translation=clip.camera.translation + jolt.requires_grad_()))
    arguments = fitter.runner.terms.surfaces.landmarks, torch.arange(5) / 25, fitter.settings.video.temporal
    calm, jolted = (TemporalCost.of(arguments[0], each, *arguments[1:])(each) for each in (clip, moved))
    jolted.sum().backward()
    assert calm.sum() < 1e-3 < jolted[2]
    assert jolt.grad[2, 0] > 0 > jolt.grad[1, 0]


def test_the_temporal_cost_steadies_a_still_face(quick, still):
    video = quick.settings.video
    free = morphlight.Fitter(
        settings=replace(quick.settings, video=replace(video, temporal=replace(video.temporal, weight=0)))
    )
    steady, shaky = (
        np.diff([frame.faces[0].landmarks for frame in morphlight.track_video(each, noisy(still, 10, 3))], axis=0).std()
        for each in (quick, free)
    )
    assert steady < shaky / 2


def test_a_face_keeps_its_number_identity_and_lens_across_a_loss(tracked):
    clip, out = tracked
    records = lines(out)
    assert [record["status"] for record in records] == ["ok"] * 5 + ["no_face"] * 2 + ["ok"] * 3
    assert [(record["frame"], record["time"]) for record in records] == [
        (n, (40 * n + n * n) / 1000) for n in range(10)
    ]
    fits = list(load_results(out).faces())
    assert all(fit["face"] == 0 and fit["identity"] == fits[0]["identity"] and not fit["mesh"] for fit in fits)
    assert np.ptp([fit["intrinsics"][0][0] for fit in fits[:5]]) < 0.01
    assert np.diff([np.mean(fit["landmarks"], 0)[0] for fit in fits]) == pytest.approx(2, abs=0.7)
    assert not (out / "faces").exists()
    overlay = list(read_video(out / records[0]["overlay"]))
    assert [frame.time for frame in overlay] == pytest.approx([record["time"] for record in records])
    assert (
        difference(overlay[5].picture, reread_photo(records[5]))
        < 2
        < difference(overlay[0].picture, reread_photo(records[0]))
    )
    assert find_inputs([clip.parent, out], videos=True) == [clip]


def test_an_interrupted_video_goes_on_where_it_stopped(quick, tracked):
    clip, out = tracked
    before, whole = lines(out), (out / "results.jsonl").read_bytes().splitlines(keepends=True)
    assert fit_photos(quick, [clip], out).skipped == 1
    (out / "results.jsonl").write_bytes(b"".join(whole[:3]) + whole[3][:200])
    written = []
    fit_photos(quick, [clip], out, on_photo=written.extend)
    after = lines(out)
    assert after == before[:3] + written
    assert [(a["frame"], a["face"], a["identity"]) for a in after] == [
        (b["frame"], b["face"], b["identity"]) for b in before
    ]
    (out / before[0]["overlay"]).unlink()
    fit_photos(quick, [clip], out)
    assert lines(out) == after
    assert len(list(read_video(out / before[0]["overlay"]))) == 10


def test_bad_videos_get_a_line_and_keep_their_frames(quick, still, tmp_path):
    cut = save(tmp_path / "cut.mkv", noisy(Image.new("RGB", (32, 32), "grey"), 30, 30))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    (tmp_path / "empty.mp4").touch()
    for _ in range(2):
        outcome = fit_photos(quick, [cut, tmp_path / "empty.mp4", tmp_path / "absent.mp4"], tmp_path / "out")
        *frames, damaged, empty, absent = lines(tmp_path / "out")
        assert (outcome.failures, outcome.summary["inputs"]) == (3, 3)
        assert [frame["frame"] for frame in frames] == list(range(len(frames)))
        assert f"Its {len(frames)} readable frames are kept" in damaged["message"]
        assert {each["status"] for each in (damaged, empty, absent)} == {"unreadable"}
    assert len(list((tmp_path / "out/overlays").iterdir())) == 1


def test_overlays_are_spread_over_subfolders_and_keep_their_names(quick, tmp_path, monkeypatch):
    monkeypatch.setattr("morphlight.run.writing.SHARD_SIZE", 1)
    clips, out = [save(tmp_path / f"{name}.mkv", [Image.new("RGB", (32, 32))] * 2) for name in "ab"], tmp_path / "out"
    fit_photos(quick, clips, out)
    before = lines(out)
    assert [line["overlay"].split("-")[0] for line in before[::2]] == ["overlays/a", "overlays/001/b"]
    (out / before[-1]["overlay"]).unlink()
    fit_photos(quick, clips[1:], out)
    assert sorted(out.rglob("*.mp4")) == sorted({out / line["overlay"] for line in before})
    assert not find_inputs([out], videos=True)
    fit_photos(quick, clips[:1], out, overwrite=True)
    assert len(list(out.rglob("*.mp4"))) == 1


def test_render_and_match_read_frames(tracked, tmp_path):
    out = str(tracked[1])
    assert main(["render", out, "-o", str(tmp_path / "views"), "size=64"]) == 0
    assert len(list((tmp_path / "views").glob("*.png"))) == 8
    assert main(["match", out, out, "-o", str(tmp_path / "match")]) == 0
    assert f"{tracked[0]}#9#0" in (tmp_path / "match/scores.csv").read_text()


def test_numbers_follow_people_across_cuts_with_one_background(quick, data):
    first, second = (
        [frame.picture for frame in read_video(data / f"video/grid/{name}.mpg")] for name in ("bbaf2n", "lbax4n")
    )
    frames = list(morphlight.track_video(quick, first[:3] + second[:3] + first[60:63]))
    assert [list(frame.faces) for frame in frames] == [[0]] * 3 + [[1]] * 3 + [[0]] * 3


def test_frames_are_read_only_a_little_ahead(quick):
    read = []
    pictures = (read.append(index) or Image.new("RGB", (16, 16)) for index in range(10_000))
    next(morphlight.track_video(quick, pictures))
    assert len(read) == quick.settings.video.lookahead + 1


def test_a_blink_does_not_make_a_new_person(fitter, data):
    frames = morphlight.track_video(fitter, data / "video/intel/head-pose-face-detection-male.gif")
    assert {tuple(frame.faces) for frame in frames} == {(0,)}


def test_a_video_is_fitted_on_one_thread_and_the_callers_count_comes_back(quick, still, tmp_path, monkeypatch):
    counts, fit, before = [], Tracker.fit, torch.get_num_threads()
    monkeypatch.setattr(Tracker, "fit", lambda *arguments: counts.append(torch.get_num_threads()) or fit(*arguments))
    torch.set_num_threads(2)
    try:
        fit_photos(quick, [save(tmp_path / "a.mp4", [still] * 2)], tmp_path / "out")
        assert [*counts, torch.get_num_threads()] == [1, 1, 2]
    finally:
        torch.set_num_threads(before)
