"""How often a fit from three points ends within 5 degrees of the automatic fit, on IMM's 80 turned faces.

The eye corners are those of IMM's .asf files. IMM marks no nose tip, so that is the landmark network's raw point.
Each coordinate gets Gaussian noise of 2 px. Settings apply to the fits from three points, never to the automatic ones.
"""

import time
from functools import cache

import numpy as np
from common import DATA, parser, print_table

from morphlight import Fitter
from morphlight.geometry.rotations import angle_between
from morphlight.io.images import as_picture
from morphlight.io.point_names import LANDMARK_NAMES, landmarks_from_imm
from morphlight.io.points import PointsError, read_points
from morphlight.locate import FaceLocator

KINDS = ("both_eyes", "one_eye")
JITTER_PIXELS = 2.0
LIMIT_DEGREES = 5.0
LAST_TUNING_PERSON = 20
NETWORK_NOSE_TIP = 4


@cache
def locator():
    return FaceLocator(None)


def imm_triple(path, kind, rng):
    """Three jittered, named points of an IMM photo, for `Fitter.fit(landmarks=...)`. "one_eye" takes the nearer eye."""
    picture = as_picture(path)
    landmarks = landmarks_from_imm(read_points(path.with_suffix(".asf"), picture.size))
    points = {name: landmarks[row] for name, row in LANDMARK_NAMES.items()}
    points["nose_tip"] = next(iter(locator().locate(picture, 1))).points[NETWORK_NOSE_TIP, :2]
    near = max(("right", "left"), key=lambda side: abs(points[f"{side}_eye_outer"][0] - points["nose_tip"][0]))
    eyes = {"both_eyes": ["right_eye_outer", "left_eye_outer"], "one_eye": [f"{near}_eye_outer", f"{near}_eye_inner"]}
    return {name: points[name] + rng.normal(0, JITTER_PIXELS, 2) for name in [*eyes[kind], "nose_tip"]}


def error_degrees(fitter, path, points, automatic):
    """The angle from the automatic fit. Points that are refused count as a miss."""
    try:
        (face,) = fitter.fit(path, landmarks=points)
    except PointsError:
        return 180.0
    return float(angle_between(face.scene.camera.rotation, automatic.scene.camera.rotation).rad2deg())


def main():
    options = parser(__doc__)
    options.add_argument("--people", type=int, default=40, help="use only the first so many")
    options.add_argument("--seed", type=int, default=0)
    arguments = options.parse_args()
    paths = [path for path in sorted(DATA.glob("imm/*-[34]?.jpg")) if int(path.name[:2]) <= arguments.people]
    held_out = np.array([int(path.name[:2]) > LAST_TUNING_PERSON for path in paths])
    reference, fitter = Fitter(), Fitter(*arguments.overrides)
    automatic = [faces[0] for faces in reference.fit_many(paths)]
    rows = []
    for number, kind in enumerate(KINDS):
        rng = np.random.default_rng([arguments.seed, number])
        triples = [imm_triple(path, kind, rng) for path in paths]
        began = time.process_time()
        errors = np.array([error_degrees(fitter, *case) for case in zip(paths, triples, automatic, strict=True)])
        seconds = (time.process_time() - began) / len(paths)
        within = errors <= LIMIT_DEGREES
        misses = [
            f"{path.stem} {error:.1f}" for path, error in zip(paths, errors, strict=True) if error > LIMIT_DEGREES
        ]
        counts = [f"{part.sum()} of {len(part)}" for part in (within, within[held_out])]
        rows.append([kind, *counts, f"{np.median(errors):.1f}", f"{seconds:.2f}", ", ".join(misses)])
    print_table(["Triple", "Within 5°", "People 21-40", "Median °", "CPU s a face", "Misses, °"], rows)


if __name__ == "__main__":
    main()
