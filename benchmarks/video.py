"""Tracking: jitter and lag beside MediaPipe's landmark network run from frame to frame; numbers, memory, speed.

Jitter is the RMS movement between frames of a still face with sensor noise, as a share of the distance between the
outer corners of the eyes. Both trackers are measured at the same points: those of the network that the model has.
Lag is the shift in time that best lays the tracked opening of the lids or lips on that of the network, which has no
filter; gain is the spread of the tracked opening over the network's.
"""

import math
import resource
import tempfile
import time
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from common import DATA, parser, print_table
from PIL import Image
from scipy.interpolate import CubicSpline

import morphlight
from morphlight.io.video import Frame, VideoWriter, read_video
from morphlight.locate import face_mesh
from morphlight.locate.crops import Pyramid
from morphlight.run import fit_photos

CLIPS = sorted((DATA / "video/grid").glob("*.mpg"))
STILLS = {
    "tuning": ["video/grid/bbaf2n.mpg", "imm/01-1m.jpg", "imm/05-3m.jpg"],
    "held-out": [
        "video/grid/lwbsza.mpg", "video/grid/pwij3p.mpg", "imm/30-1f.jpg", "imm/31-4m.jpg",
        "london/003/smiling_front.jpg", "portraits/006.jpg",
    ],
}  # fmt: skip
STILL_FRAMES, NOISE_LEVELS = 40, (3, 8)
LONG_FRAMES = 500
SHOT_FRAMES, MEMORY_FRAMES = 5, (150, 300, 600)
EYE_CORNERS = [33, 263]
# Pairs of upper and lower points, in the network's mesh and among the 68 landmarks.
OPENINGS = {"Lids": ([159, 386], [145, 374], [37, 38, 43, 44], [41, 40, 47, 46]), "Lips": ([13], [14], [62], [66])}


def mediapipe(fitter, pictures):
    """One look a frame, at a crop about the last frame's mesh: MediaPipe's face mesh graph, without its smoothing."""
    mesh, meshes = fitter.locator.locate(pictures[0])[0].landmarks, []
    for picture in pictures:
        mesh = face_mesh.look(Pyramid(picture), mesh.window(face_mesh.CROP_SCALE), both_ways=False)
        meshes.append(mesh.points[:, :2])
    return np.array(meshes)


def tracked(fitter, pictures):
    return [frame.faces[0] for frame in morphlight.track_video(fitter, pictures)]


def network_points(face):
    model = face.renderer.model
    return face.scene.camera.project(model.detector_points.on(face.vertices, model.triangles))[0].numpy()


def rms_step(points):
    return math.sqrt((np.diff(points, axis=0) ** 2).sum(2).mean())


def jitter(fitters, names):
    rows, ratios = [], []
    for name in names:
        still = next(read_video(DATA / name)).picture if name.endswith(".mpg") else Image.open(DATA / name)
        for level in NOISE_LEVELS:
            clean = np.asarray(still.convert("RGB"))
            noisy = clean + np.random.default_rng(0).normal(0, level, (STILL_FRAMES, *clean.shape))
            pictures = [Image.fromarray(each) for each in noisy.round().clip(0, 255).astype(np.uint8)]
            meshes = mediapipe(fitters[0], pictures)
            theirs = rms_step(meshes[:, fitters[0].model.detector_index])
            ours = [rms_step([network_points(face) for face in tracked(each, pictures)]) for each in fitters]
            eyes = np.linalg.norm(np.subtract(*meshes[0, EYE_CORNERS]))
            ratios.append(np.array(ours) / theirs)
            rows.append(
                [name, level, *(f"{100 * each / eyes:.3f}" for each in (theirs, *ours)), f"{ratios[-1][0]:.2f}"]
            )
    print_table(["Still", "Noise, of 255", "MediaPipe, %", "Tracked, %", "No temporal cost, %", "Ratio"], rows)
    print(f"Ratio: mean {np.mean(ratios, 0)[0]:.2f}, worst {np.max(ratios, 0)[0]:.2f}.", end=" ")
    print(f"With no temporal cost: mean {np.mean(ratios, 0)[1]:.2f}.\n")


def opening(points, upper, lower):
    return np.linalg.norm(points[:, upper] - points[:, lower], axis=2).mean(1)


def delay(signal, reference):
    """How many frames late a signal is, and its correlation with the reference at that shift."""
    frames, shifts = np.arange(len(signal)), np.linspace(-3, 3, 301)
    curve, inner = CubicSpline(frames, signal), frames[3:-3]
    correlations = [np.corrcoef(curve(inner + shift), reference[inner])[0, 1] for shift in shifts]
    return shifts[np.argmax(correlations)], max(correlations)


def lag(fitters, clips):
    measures = {name: [] for name in OPENINGS}
    for clip in clips:
        pictures = [frame.picture for frame in read_video(clip)]
        meshes = mediapipe(fitters[0], pictures)
        fits = [np.array([face.landmarks for face in tracked(each, pictures)]) for each in fitters]
        for name, pairs in OPENINGS.items():
            theirs, (ours, free) = opening(meshes, *pairs[:2]), (opening(each, *pairs[2:]) for each in fits)
            gains = ours.std() / theirs.std(), np.ptp(ours) / np.ptp(free)
            measures[name].append([*delay(ours, theirs), gains[0], delay(ours, free)[0], gains[1]])
    rows = [
        [name, *(f"{np.median(each):.2f} ({min(each):.2f} to {max(each):.2f})" for each in zip(*values, strict=True))]
        for name, values in measures.items()
    ]
    header = ["Lag, frames", "Correlation", "Gain", "Lag due to the temporal cost", "Range that it keeps"]
    print_table([f"Median (range) of {len(clips)} clips", *header], rows)
    print()


def numbers(fitter, clips):
    """Cut between the clips, whose speakers differ and sit at the same place, and come back to each twice."""
    videos = [[frame.picture for frame in read_video(clip)] for clip in clips]
    shots = [
        (speaker, video[start : start + SHOT_FRAMES]) for start in (0, 30, 60) for speaker, video in enumerate(videos)
    ]
    found = morphlight.track_video(fitter, [picture for _, shot in shots for picture in shot])
    speakers = [speaker for speaker, shot in shots for _ in shot]
    right = sum(list(frame.faces) == [speaker] for frame, speaker in zip(found, speakers, strict=True))
    print(f"{right} of {len(speakers)} frames in {len(shots)} shots have their speaker's number.\n")


def to_and_fro(clip, count):
    pictures = [frame.picture for frame in read_video(clip)]
    return (picture.copy() for picture in islice(cycle(pictures + pictures[::-1]), count))


def memory(fitter, clip):
    """Play a clip to and fro, and note the process's peak memory on the way."""
    counts = (frame.index + 1 for frame in morphlight.track_video(fitter, to_and_fro(clip, MEMORY_FRAMES[-1])))
    peaks = [
        [count, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10] for count in counts if count in MEMORY_FRAMES
    ]
    print_table(["Frames", "Peak memory, MB"], peaks)
    print()


def long_clip(clip, file):
    """Write a clip played to and fro."""
    with file.open("wb") as stream, closing(VideoWriter(stream)) as video:
        for index, picture in enumerate(to_and_fro(clip, LONG_FRAMES)):
            video.add(Frame(index, index / 25, picture))
    return file


def speed(overrides, clips):
    """A clip's first frame waits for its key frames, which weighs more on a short clip."""
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        long = long_clip(clips[0], Path(scratch, "long.mp4"))
        for title, extra, inputs in [
            ("Clips of 3 s", [], clips),
            ("The same, `video.overlay=false`", ["video.overlay=false"], clips),
            (f"A clip of {LONG_FRAMES // 25} s", [], [long]),
        ]:
            fitter = morphlight.Fitter(*overrides, *extra)
            fit_photos(fitter, clips[:1], Path(scratch, "out"), overwrite=True)
            wall, cpu = time.perf_counter(), time.process_time()
            summary = fit_photos(fitter, inputs, Path(scratch, "out"), overwrite=True).summary
            wall, cpu = (
                (end - began) / summary["faces"]
                for end, began in ((time.perf_counter(), wall), (time.process_time(), cpu))
            )
            good = f"{summary['status']['ok']} of {summary['faces']}"
            rows.append([title, good, f"{1 / wall:.1f}", f"{1000 * wall:.1f}", f"{1000 * cpu:.1f}"])
    print_table(["", "ok", "Frames a second", "Clock, ms", "CPU, ms"], rows)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=["memory", "jitter", "lag", "numbers", "speed"])
    arguments.add_argument("--stills", choices=STILLS, default="held-out")
    arguments.add_argument("--clips", type=int, default=len(CLIPS), help="use the first so many")
    options = arguments.parse_args()
    fitters = [morphlight.Fitter(*options.overrides, *extra) for extra in ([], ["video.temporal.weight=0"])]
    if options.only in (None, "memory"):
        memory(fitters[0], CLIPS[0])
    if options.only in (None, "jitter"):
        jitter(fitters, STILLS[options.stills])
    if options.only in (None, "lag"):
        lag(fitters, CLIPS[: options.clips])
    if options.only in (None, "numbers"):
        numbers(fitters[0], CLIPS[: options.clips])
    if options.only in (None, "speed"):
        speed(options.overrides, CLIPS[: options.clips])


if __name__ == "__main__":
    main()
