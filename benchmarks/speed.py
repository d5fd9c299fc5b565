"""Time a face on one core, beside eos's landmark-only fit of the same faces; and the peak memory of a batch of 32.

eos comes from the `benchmarks` extra. Its model has a licence of its own: `--eos` names the `share` folder of
github.com/patrikhuber/eos. It is handed the 68 landmarks of morphlight's fit, and isn't charged for finding them.
"""

import subprocess
import sys
from pathlib import Path

from common import DATA, cpu_seconds, one_core, parser, print_table

import morphlight
from morphlight.io.images import as_picture

BATCH = 32
VARIANTS = ["preset=default", "preset=fast", "preset=accurate", "light=phong"]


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


def peak_megabytes(code):
    """The peak resident memory of a new Python that runs this code. Linux only."""
    report = "; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    return int(subprocess.run([sys.executable, "-c", code + report], capture_output=True, check=True).stdout) / 1024


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--eos", type=Path, help="eos's share folder")
    arguments.add_argument("--rounds", type=int, default=3, help="each time is the least of so many")
    options = arguments.parse_args()
    one_core()
    paths = sorted((DATA / "portraits").glob("*.jpg"))[:BATCH]
    pictures = [as_picture(path) for path in paths]
    fitters = {name: morphlight.Fitter(name, *options.overrides, device="cpu", max_faces=1) for name in VARIANTS}
    seen = [(face.landmarks, face.image_size) for each in fitters[VARIANTS[0]].fit_many(pictures) for face in each]
    jobs = {(name, kind): job for name in VARIANTS for kind, job in jobs_of(fitters[name], pictures).items()}
    if options.eos:
        fit = eos_fit(options.eos)
        jobs["eos"] = lambda: [fit(*each) for each in seen]

    # The rounds interleave the jobs, so that a slow spell of the machine hits them alike.
    rounds = [{key: cpu_seconds(job) for key, job in jobs.items()} for _ in range(options.rounds)]
    ms = {key: 1000 * min(each[key] for each in rounds) / len(seen) for key in jobs}
    rows = [
        [
            f"`{name}`",
            *(f"{ms[name, kind]:.0f}" for kind in ("whole", "solve", "alone")),
            f"{ms[name, 'whole'] / ms['eos']:.2f}" if options.eos else "",
        ]
        for name in VARIANTS
    ]
    rows += [["eos, landmarks only", f"{ms['eos']:.0f}", "", "", "1"]] if options.eos else []
    print_table([f"{len(seen)} faces", "In a batch, ms", "Of which the solver", "One at a time", "Over eos"], rows)

    fitting = f"list(morphlight.Fitter(*{options.overrides}, device='cpu').fit_many({[str(path) for path in paths]}))"
    extra = peak_megabytes(f"import morphlight; {fitting}") - peak_megabytes("import torch")
    print(f"\nPeak memory of a batch of {BATCH}: {extra:.0f} MB more than `import torch`")


if __name__ == "__main__":
    main()
