"""identity=folder: shape error from a head's four views, who is set apart, and time against the count of photos.

Settings are tuned on heads 00-09, IMM's first 20 people and the London Set's first 10; the others are reported.
"""

import random
from collections import Counter
from itertools import cycle, islice

import numpy as np
from accuracy import FOLDER, HEADS, mean_face_error, scan
from common import DATA, cpu_seconds, one_core, parser, print_table, shape_error

import morphlight
from morphlight.fit.likeness import Look
from morphlight.fit.person import find_person

PEOPLE = {"tuning": (slice(20), slice(10)), "held-out": (slice(20, 40), slice(10, 30))}
COUNTS = (4, 8, 16, 32, 64)
DRAWS = 3


def shape(overrides, heads):
    paths = [FOLDER / f"head{head:02}/view{view}.jpg" for head in heads for view in range(4)]
    rows = []
    for identity in ("face", "folder"):
        fitter = morphlight.Fitter(*overrides, identity=identity)
        fits = [(path, faces[0]) for path, faces in zip(paths, fitter.fit_many(paths), strict=True) if faces]
        errors = [
            shape_error(face.vertices[0], fitter.model.triangles, face.landmarks_3d, scan(path.parent.name))
            for path, face in fits
        ]
        shared = sum(face.shared for _, face in fits)
        rows.append([f"`identity={identity}`", f"{len(fits)} of {len(paths)}", shared, f"{np.mean(errors):.3f}"])
    rows.append(["The model's mean face", "", "", f"{mean_face_error(fitter.model, heads):.3f}"])
    print_table(["", "Fitted", "Sharing an identity", "Shape, mm"], rows)
    print()


def strangers(overrides, split):
    """Each folder has some of a person's photos, one of a stranger, and one in which a bystander's face comes first."""
    fitter, rows, chance = morphlight.Fitter(*overrides, max_faces=1), [], random.Random(0)
    imm = [sorted((DATA / "imm").glob(f"{number:02}-*.jpg")) for number in range(1, 41)]
    london = [sorted(folder.glob("*.jpg")) for folder in sorted((DATA / "london").iterdir()) if folder.is_dir()]
    for name, people, chosen in zip(("IMM", "London"), (imm, london), PEOPLE[split], strict=True):
        looks = [[Look.of(faces[0]) for faces in fitter.fit_many(paths) if faces] for paths in people[chosen]]
        for count in (3, len(people[0])):
            tally = Counter()
            for own in looks * DRAWS:
                stranger, bystander = map(chance.choice, chance.sample([each for each in looks if each is not own], 2))
                first, *rest = chance.sample(own, min(count, len(own)))
                photos = [[stranger], [bystander, first], *([look] for look in rest)]
                members, _ = find_person(photos, fitter.settings.person.min_likeness)
                kept = (members.get(1) == 1) + sum(photo > 1 for photo in members)
                tally.update(folders=1, own=1 + len(rest), kept=kept)
                tally.update(strangers=0 not in members, bystanders=members.get(1) != 0)
            shares = [("kept", "own"), ("strangers", "folders"), ("bystanders", "folders")]
            rows.append([name, count, *(f"{tally[a]} of {tally[b]} ({tally[a] / tally[b]:.1%})" for a, b in shares)])
    print_table(["", "Own photos", "Own faces kept", "Strangers set apart", "Bystanders set apart"], rows)
    print()


def timing(overrides):
    fitter, own = morphlight.Fitter(*overrides, identity="folder"), sorted((DATA / "imm").glob("30-*.jpg"))

    def fit(count):
        photos = fitter.fit_many(islice(cycle(own), count))
        morphlight.merged_texture([face for faces in photos for face in faces if face.shared])

    fit(2)
    seconds = {count: cpu_seconds(lambda count=count: fit(count)) for count in COUNTS}
    rows = [[count, f"{each:.1f}", f"{1000 * each / count:.0f}"] for count, each in seconds.items()]
    print_table(["Photos", "CPU, s", "ms a photo"], rows)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=["shape", "strangers", "time"])
    arguments.add_argument("--split", choices=PEOPLE, default="held-out")
    options = arguments.parse_args()
    one_core()
    if options.only in (None, "shape"):
        shape(options.overrides, HEADS[options.split])
    if options.only in (None, "strangers"):
        strangers(options.overrides, options.split)
    if options.only in (None, "time"):
        timing(options.overrides)


if __name__ == "__main__":
    main()
