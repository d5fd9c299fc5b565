"""Time the fit beside its peer and its baselines, in one run: on one core, or with `device=cuda` on a GPU.

eos, which fits landmarks alone, comes from the `benchmarks` extra. Its model has a licence of its own: `--eos` names
the `share` folder of github.com/patrikhuber/eos. It is handed the 68 landmarks of morphlight's fit, and isn't charged
for finding them. The parts:

  presets  each preset's time on decoded portraits, and its shape error; also the plot
  stages   the default fit's time by stage
  rate     the solver beside the machine's matrix rate
  memory   the peak of a batch
  adam     tuned Adam on the same costs, on the CPU
  batches  a GPU's time for crops in memory
  files    a GPU's time from JPEG files to results.jsonl
"""

from pathlib import Path

from accuracy import HEADS, mean_face_error, measure
from adam import adam_table
from common import DATA, one_core, parser, print_table, seconds
from matplotlib.figure import Figure
from scale import python
from speed_cuda import batch_table, files_table
from speed_stages import rate_table, stage_table

import morphlight
from morphlight.io.images import as_picture

BATCH = 32
VARIANTS = ["preset=default", "preset=fast", "preset=accurate", "light=phong"]
PARTS = {
    "cpu": ["presets", "stages", "rate", "memory", "adam"],
    "cuda": ["batches", "files", "presets", "stages", "rate"],
}


def eos_fit(share):
    import eos

    shape = eos.morphablemodel.load_model(str(share / "sfm_shape_3448.bin"))
    model = eos.morphablemodel.MorphableModel(
        shape.get_shape_model(),
        eos.morphablemodel.load_blendshapes(str(share / "expression_blendshapes_3448.bin")),
        color_model=eos.morphablemodel.PcaModel(),
        vertex_definitions=None,
        texture_coordinates=shape.get_texture_coordinates(),
    )
    mapper = eos.core.LandmarkMapper(str(share / "ibug_to_sfm.txt"))
    contours = (
        eos.morphablemodel.load_edge_topology(str(share / "sfm_3448_edge_topology.json")),
        eos.fitting.ContourLandmarks.load(str(share / "ibug_to_sfm.txt")),
        eos.fitting.ModelContour.load(str(share / "sfm_model_contours.json")),
    )

    def fit(points, size):
        landmarks = [eos.core.Landmark(str(number), point) for number, point in enumerate(points, 1)]
        return eos.fitting.fit_shape_and_pose(model, landmarks, mapper, *size, *contours)

    return fit


def jobs_of(fitter, pictures):
    """Reading `light` belongs to the job, since Phong's direction is found when it is first asked for."""
    starts = [start for picture in pictures for start in fitter.find(picture)]
    return {
        "whole": lambda: [face.light for faces in fitter.fit_many(pictures) for face in faces],
        "solve": lambda: fitter.solve(starts),
        "alone": lambda: [face.light for picture in pictures for face in fitter.fit(picture)],
    }


def preset_table(paths, overrides, options):
    pictures = [as_picture(path) for path in paths]
    fitters = {name: morphlight.Fitter(name, *overrides) for name in VARIANTS}
    default = fitters[VARIANTS[0]]
    seen = [(face.landmarks, face.image_size) for each in default.fit_many(pictures) for face in each]
    jobs = {(name, kind): job for name in VARIANTS for kind, job in jobs_of(fitters[name], pictures).items()}
    if options.eos:
        fit = eos_fit(options.eos)
        jobs["eos"] = lambda: [fit(*each) for each in seen]

    # The rounds interleave the jobs, so that a slow spell of the machine hits them alike.
    rounds = [{key: seconds(job, default.device) for key, job in jobs.items()} for _ in range(options.rounds)]
    ms = {key: 1000 * min(each[key] for each in rounds) / len(seen) for key in jobs}
    names = [f"head{head:02}/view{view}.jpg" for head in HEADS["held-out"] for view in range(3)]
    errors = {name: measure(fitter, names)[1] for name, fitter in fitters.items()}
    rows = [
        [
            f"`{name}`",
            *(f"{ms[name, kind]:.0f}" for kind in ("whole", "solve", "alone")),
            f"{ms[name, 'whole'] / ms['eos']:.2f}" if options.eos else "",
            errors[name],
        ]
        for name in VARIANTS
    ]
    rows += [["eos, landmarks only", f"{ms['eos']:.0f}", "", "", "1", ""]] if options.eos else []
    header = [f"{len(seen)} faces", "In a batch, ms", "Of which the solver", "One at a time", "Over eos", "Shape, mm"]
    print_table(header, rows)
    points = {name: (ms[name, "whole"], float(errors[name])) for name in VARIANTS}
    plot(options.plot, points, mean_face_error(default.model, HEADS["held-out"]), ms.get("eos"))


def plot(file, points, mean_face_mm, eos_ms):
    figure = Figure((6, 3.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    for name, point in points.items():
        axes.plot(*point, "o", color="C0")
        axes.annotate(name, point, (0, 7), textcoords="offset points", ha="center")
    axes.axhline(mean_face_mm, color="grey", linestyle=":", label="The mean face's error")
    if eos_ms:
        axes.axvline(eos_ms, color="C1", linestyle="--", label="eos's time, for landmarks alone")
    axes.margins(0.15)
    axes.set(xlim=(0, None), xlabel="ms a face, detection included", ylabel="Shape error, mm")
    axes.legend(loc="center right")
    figure.savefig(file)


def memory_line(paths, overrides):
    fitting = f"import morphlight; list(morphlight.Fitter(*{overrides}).fit_many({[str(path) for path in paths]}))"
    extra = python("-c", fitting).peak_mb - python("-c", "import torch").peak_mb
    print(f"Peak memory of a batch of {BATCH}: {extra:.0f} MB more than `import torch`")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--eos", type=Path, help="eos's share folder")
    arguments.add_argument("--rounds", type=int, default=3, help="each preset's time is the least of so many")
    arguments.add_argument("--plot", type=Path, default=Path("speed.png"), help="of speed against accuracy")
    arguments.add_argument("--photos", type=int, default=10_000, help="for the part `files`")
    arguments.add_argument("--only", action="append", choices={*PARTS["cpu"], *PARTS["cuda"]}, metavar="PART")
    options = arguments.parse_args()
    one_core()
    overrides = ["device=cpu", *options.overrides, "max_faces=1"]
    paths = sorted((DATA / "portraits").glob("*.jpg"))[:BATCH]
    fitter = morphlight.Fitter(*overrides)
    starts = [start for path in paths for start in fitter.find(path)]
    parts = {
        "presets": lambda: preset_table(paths, overrides, options),
        "stages": lambda: stage_table(fitter, paths, max(fitter.batch_size // BATCH, 1), overrides),
        "rate": lambda: rate_table(fitter, starts),
        "memory": lambda: memory_line(paths, overrides),
        "adam": lambda: adam_table(options.overrides),
        "batches": lambda: batch_table(fitter, starts, overrides),
        "files": lambda: files_table(options.photos, overrides[:-1]),
    }
    for name in options.only or PARTS[fitter.device.type]:
        parts[name]()
        print()


if __name__ == "__main__":
    main()
