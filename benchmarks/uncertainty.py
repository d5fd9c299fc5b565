"""The reported uncertainty beside the real errors, on the four views of the synthetic heads.

For pose, the real error is the turn about each of the head's axes, after the constant offset between head frames is
removed. For shape it is the median distance, over the 0.674 that a Gaussian's is of its standard deviation.
"""

import json

import numpy as np
from accuracy import FOLDER, HEADS, scan
from common import parser, print_table, shape_error
from scipy.spatial.transform import Rotation
from scipy.stats import spearmanr

import morphlight


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--heads", choices=HEADS, default="held-out")
    options = arguments.parse_args()
    fitter, truth = morphlight.Fitter(*options.overrides, max_faces=1), json.loads((FOLDER / "truth.json").read_text())
    names = [f"head{head:02}/view{view}.jpg" for head in HEADS[options.heads] for view in range(4)]
    faces = {
        name: each[0] for name, each in zip(names, fitter.fit_many(FOLDER / n for n in names), strict=True) if each
    }
    fitted, true = ([face.rotation for face in faces.values()], [truth[name]["rotation"] for name in faces])
    offsets = Rotation.from_matrix(np.array(fitted)).inv() * Rotation.from_matrix(np.array(true))
    pitch, yaw, roll = abs((offsets * offsets.mean().inv()).as_rotvec(degrees=True)).T
    shape = [
        shape_error(f.vertices[0], fitter.model.triangles, f.landmarks_3d, scan(name)) for name, f in faces.items()
    ]
    rows = []
    for name, real in {"yaw": yaw, "pitch": pitch, "roll": roll, "shape_mm": np.array(shape) / 0.674}.items():
        said = np.array([getattr(face.uncertainty, name) for face in faces.values()])
        sizes = [f"{np.sqrt(np.mean(each**2)):.2f}" for each in (said, real)]
        rows.append([f"`{name}`", *sizes, f"{np.mean(real < 2 * said):.0%}", f"{spearmanr(said, real).statistic:.2f}"])
    print_table(["", "Reported, RMS", "Real, RMS", "Within twice the reported", "Rank correlation"], rows)


if __name__ == "__main__":
    main()
