"""The share of real photos that end `ok`, and of deliberately wrong starts, with contact sheets to judge them by.

The default model has seen everybody in the London Set. To measure on people it hasn't, train another with
`morphlight model train london_hold_out=5` and give it as `model=PATH`: only the people left out are used.
"""

from pathlib import Path

import numpy as np
from common import DATA, parser, print_table

import morphlight
from morphlight.report.preview import contact_sheet, preview
from morphlight.train.photos import PROFILES, VIEWS, london_people

HOLD_OUT = 5
FACES_PER_SHEET = 32
# In widths of the face: a scale about its middle, and a shift across and down.
WRONG_STARTS = [(1, 0.45, 0), (1, 0, -0.35), (1, 0, 0.35), (0.5, 0, 0), (1.9, 0, 0), (-1, 0, 0)]


def photo_sets():
    people = london_people(DATA, HOLD_OUT)[1]

    def london(views):
        return [person / f"{mood}_{view}.jpg" for person in people for mood in ("neutral", "smiling") for view in views]

    return {
        "portraits": sorted((DATA / "portraits").glob("*.jpg")),
        "london": london(VIEWS),
        "profiles": london(PROFILES),
    }


def wrongly_started(fitter, photo, face, scale, *shift):
    middle, width = face.landmarks.mean(0), np.ptp(face.landmarks[:, 0])
    return fitter.find(photo, landmarks=middle + (face.landmarks - middle) * scale + np.multiply(shift, width))[0]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--sheets", type=Path, help="a folder for contact sheets")
    options = arguments.parse_args()
    fitter, rows, good = morphlight.Fitter(*options.overrides, max_faces=1), [], []
    for name, photos in photo_sets().items():
        faces = {photo: each[0] for photo, each in zip(photos, fitter.fit_many(photos), strict=True) if each}
        fine = [(photo, face) for photo, face in faces.items() if face.status == "ok"]
        rows.append([name, len(photos), len(faces), f"{len(fine)} ({len(fine) / len(photos):.1%})"])
        good = good or fine
        if options.sheets:
            options.sheets.mkdir(parents=True, exist_ok=True)
            previews = [preview(face) for face in faces.values()]
            for first in range(0, len(previews), FACES_PER_SHEET):
                contact_sheet(previews[first : first + FACES_PER_SHEET], 3).save(options.sheets / f"{name}-{first}.png")

    starts = [wrongly_started(fitter, *each, *wrong) for each in good[::2] for wrong in WRONG_STARTS]
    passed = sum(face.status == "ok" for face in fitter.solve(starts))
    rows.append(["portraits, from wrong starts", len(starts), len(starts), f"{passed} ({passed / len(starts):.1%})"])
    print_table(["", "Pictures", "Fitted", "Ok"], rows)


if __name__ == "__main__":
    main()
