"""The light's direction: its error on Yale B and on the synthetic heads, and its spread for IMM's spot light.

Settings are tuned on the first half of each set's people; the second half is the one to report.
"""

import json
import re

import numpy as np
from common import DATA, angle_degrees, parser, print_table

import morphlight

YALE_LIMIT_DEGREES = 77
TO_CAMERA = (0, 0, -1)


def yale_flash(path):
    azimuth, elevation = np.radians([int(part) for part in re.search(r"A([+-]\d+)E([+-]\d+)", path.name).groups()])
    # A positive azimuth lights the picture's left half.
    return -np.array([np.sin(azimuth) * np.cos(elevation), np.sin(elevation), np.cos(azimuth) * np.cos(elevation)])


def yale(part):
    people = sorted(path for path in (DATA / "yaleb").iterdir() if path.is_dir())
    photos = [path for person in halves(people)[part] for path in sorted(person.glob("*A[+-]*.png"))]
    flashes = {path: yale_flash(path) for path in photos}
    return {path: flash for path, flash in flashes.items() if angle_degrees(flash, TO_CAMERA) <= YALE_LIMIT_DEGREES}


def synthetic(part):
    truth = json.loads((DATA / "synthetic/truth.json").read_text())
    return {DATA / "synthetic" / name: truth[name]["light_direction"] for name in halves(sorted(truth))[part]}


def halves(items):
    return {"tuning": items[: len(items) // 2], "held-out": items[len(items) // 2 :], "all": items}


def directions(fitter, photos):
    """The fitted direction of each photo whose fit is ok; None for the others."""
    return [each[0].light["direction"] if each and each[0].status == "ok" else None for each in fitter.fit_many(photos)]


def measure(fitter, truth, stride):
    photos = list(truth)[::stride]
    found = directions(fitter, photos)
    # A photo that wasn't fitted counts as a right angle, so that giving up cannot lower the median.
    errors = [angle_degrees(each, truth[path]) if each else 90 for path, each in zip(photos, found, strict=True)]
    return len(photos), f"{np.mean([each is not None for each in found]):.1%}", f"{np.median(errors):.1f}"


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--people", choices=["tuning", "held-out", "all"], default="held-out")
    arguments.add_argument("--stride", type=int, default=1, help="use every so-manyth Yale B picture")
    options = arguments.parse_args()
    fitter = morphlight.Fitter("light=phong", "max_faces=1", *options.overrides)
    rows = [
        ["Yale B, to 77°", *measure(fitter, yale(options.people), options.stride)],
        ["Synthetic, four views", *measure(fitter, synthetic(options.people), 1)],
    ]
    print_table(["", "Pictures", "Ok, with a direction", "Median error, degrees"], rows)

    spot = np.array([each for each in directions(fitter, sorted((DATA / "imm").glob("*-5*.jpg"))) if each])
    azimuth, elevation = np.degrees([np.arctan2(spot[:, 0], -spot[:, 2]), np.arcsin(-spot[:, 1])])
    print(
        f"\nIMM's spot light, on {len(spot)} people: azimuth {azimuth.mean():.1f} ± {azimuth.std():.1f}°,",
        f"elevation {elevation.mean():.1f} ± {elevation.std():.1f}°",
    )


if __name__ == "__main__":
    main()
