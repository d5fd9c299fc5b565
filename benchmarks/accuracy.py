"""Shape, pose and light errors on the synthetic heads, with the mean face and each cost's part in them.

Settings are tuned on heads 00-09 alone; heads 10-19 are the ones to report.
"""

import json

import numpy as np
from common import DATA, angle_degrees, parser, pose_errors, print_table, shape_error

import morphlight

HEADS = {"tuning": range(10), "held-out": range(10, 20), "all": range(20)}
ABLATIONS = {
    "Landmarks alone": ["costs.pixel.weight=0", "costs.edge.weight=0"],
    "Without the pixel cost": ["costs.pixel.weight=0"],
    "Without the edge cost": ["costs.edge.weight=0"],
    "Without landmarks after the start": [f"preset.stages.{name}.costs=[edge,pixel]" for name in ("coarse", "fine")],
    "With a hundredth of the shape prior": ["costs.prior.identity_weight=0.01"],
}
FOLDER = DATA / "synthetic"


def scan(name):
    return dict(np.load(FOLDER / name.split("/")[0] / "scan.npz"))


def measure(fitter, names):
    truth = json.loads((FOLDER / "truth.json").read_text())
    found = zip(names, fitter.fit_many(FOLDER / name for name in names), strict=True)
    faces = {name: each[0] for name, each in found if each}
    triangles = fitter.model.triangles
    shape = [shape_error(face.vertices[0], triangles, face.landmarks_3d, scan(name)) for name, face in faces.items()]
    pose = pose_errors([face.rotation for face in faces.values()], [truth[name]["rotation"] for name in faces])
    # Flat light has no direction, which counts as a right angle.
    light = [
        angle_degrees(face.light["direction"], truth[name]["light_direction"]) if face.light["direction"] else 90
        for name, face in faces.items()
    ]
    good = sum(face.status == "ok" for face in faces.values())
    return (
        f"{len(faces)} ({good}) of {len(names)}",
        f"{np.mean(shape):.3f}",
        f"{pose.mean():.2f}",
        f"{np.median(light):.1f}",
    )


def mean_face_error(model, heads):
    landmarks = model.landmarks.interpolate(model.mean_shape, model.triangles)
    return np.mean(
        [shape_error(model.mean_shape, model.triangles, landmarks, scan(f"head{head:02}")) for head in heads]
    )


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--heads", choices=HEADS, default="held-out")
    arguments.add_argument("--views", type=int, default=3, help="use the first so many of each head's four")
    arguments.add_argument("--ablations", action="store_true")
    options = arguments.parse_args()
    names = [f"head{head:02}/view{view}.jpg" for head in HEADS[options.heads] for view in range(options.views)]
    variants = {"The fit": []} | (ABLATIONS if options.ablations else {})
    rows = []
    for title, overrides in variants.items():
        fitter = morphlight.Fitter(*options.overrides, *overrides)
        rows.append([title, *measure(fitter, names)])
    rows.append(["The model's mean face", "", f"{mean_face_error(fitter.model, HEADS[options.heads]):.3f}", "", ""])
    print_table(["", "Fitted (ok)", "Shape, mm", "Pose, degrees", "Light, degrees"], rows)


if __name__ == "__main__":
    main()
