"""Landmark and pose errors on AFLW2000-3D (Zhu et al. 2016), which is for research only and not in the data folder.

Settings are tuned on the odd-numbered pictures; the even-numbered ones are the ones to report. Each picture has one
labelled face: of the faces that are fitted, the one nearest to it counts.
"""

from pathlib import Path

import numpy as np
from common import parser, pose_errors, print_table
from scipy.io import loadmat
from scipy.spatial.transform import Rotation

import morphlight

PARTS = {"tuning": slice(1, None, 2), "held-out": slice(0, None, 2), "all": slice(None)}
WORST_NME, GROSS_NME = 20, 8
YAW_BINS = [(0, 30), (30, 60), (60, np.inf)]


def truth_of(photo):
    labels = loadmat(photo.with_suffix(".mat"), variable_names=["pt3d_68", "Pose_Para"])
    pitch, yaw, roll = labels["Pose_Para"][0, :3].astype(float)
    # The set's rotation is Rx Ry Rz of the negated angles, in a frame with y up and z towards the camera.
    rotation = np.diag([1, -1, -1]) @ Rotation.from_euler("XYZ", [-pitch, -yaw, -roll]).as_matrix()
    return labels["pt3d_68"][:2].T - 1, rotation, abs(np.degrees(yaw))


def nme(points, true_points):
    return 100 * np.linalg.norm(points - true_points, axis=1).mean() / np.sqrt(np.ptp(true_points, axis=0).prod())


def along_the_line_of_sight(face):
    """The set's camera is orthographic, so its rotations are relative to the ray through the face."""
    return Rotation.align_vectors([0, 0, 1], face.translation)[0].as_matrix() @ face.rotation


def measure(photos, fits):
    errors, yaws, good, rotations = [], [], [], []
    for photo, faces in zip(photos, fits, strict=True):
        points, rotation, yaw = truth_of(photo)
        face = min(faces, key=lambda each: nme(each.landmarks, points), default=None)
        errors.append(min(nme(face.landmarks, points), WORST_NME) if face else WORST_NME)
        yaws.append(yaw)
        # A fit that far off is of a bystander, or of nothing.
        good.append(errors[-1] < WORST_NME and face.status == "ok")
        if errors[-1] < WORST_NME:
            rotations.append((along_the_line_of_sight(face), rotation))
    errors, yaws, good = np.array(errors), np.array(yaws), np.array(good)
    bins = [errors[(low <= yaws) & (yaws < high)].mean() for low, high in YAW_BINS]
    return [
        len(photos),
        f"{len(rotations) / len(photos):.1%}",
        f"{good.mean():.1%}",
        f"{np.mean(bins):.2f} ({', '.join(f'{each:.2f}' for each in bins)})",
        f"{pose_errors(*zip(*rotations, strict=True)).mean():.2f}",
        f"{(errors[good] > GROSS_NME).mean():.1%}",
    ]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--folder", type=Path, required=True, help="holds the set's .jpg and .mat files")
    arguments.add_argument("--part", choices=PARTS, default="held-out")
    arguments.add_argument("--stride", type=int, default=1, help="use every so-manyth picture")
    options = arguments.parse_args()
    photos = sorted(options.folder.glob("*.jpg"))[PARTS[options.part]][:: options.stride]
    header = ["Pictures", "Fitted", "Ok", "NME (by yaw)", "Pose, degrees", f"Ok with an NME over {GROSS_NME}"]
    print_table(header, [measure(photos, morphlight.Fitter(*options.overrides).fit_many(photos))])


if __name__ == "__main__":
    main()
