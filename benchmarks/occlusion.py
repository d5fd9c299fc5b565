"""Shape error on the synthetic heads with a fifth of each face covered, and how well the mask finds the cover.

The cover is an ellipse at a random place. In turn it is a piece of another photo, dark like hair, and of the face's own
colour with stripes like fingers. Settings are tuned on heads 00-09 alone.
"""

import json

import numpy as np
from accuracy import FOLDER, HEADS, mean_face_error, scan
from common import DATA, parser, print_table, shape_error
from PIL import Image, ImageDraw
from scipy.spatial import ConvexHull

import morphlight

COVERED_SHARE = 0.2
ELONGATION = 2.0


def covered(name, number, landmarks):
    """Return the picture, the face's area in it, and the cover's."""
    rng, picture = np.random.default_rng(number), np.array(Image.open(FOLDER / name))
    canvas = Image.new("1", picture.shape[1::-1])
    ImageDraw.Draw(canvas).polygon(landmarks[ConvexHull(landmarks).vertices].ravel().tolist(), 1)
    face = np.array(canvas)
    rows, columns = np.indices(face.shape) - rng.choice(np.argwhere(face))[:, None, None]
    turned = (columns + 1j * rows) * np.exp(1j * rng.uniform(0, np.pi))
    radius = np.hypot(turned.real / ELONGATION, turned.imag)
    cover = radius < np.quantile(radius[face], COVERED_SHARE)

    other = Image.open(rng.choice(sorted((DATA / "portraits").glob("*.jpg")))).convert("RGB")
    fillings = [
        np.array(other.resize(canvas.size, box=(0, 0, other.width // 4, other.height // 4))),
        np.array([40, 30, 25]) * (1 + 0.4 * np.sin(turned.imag * 1.5))[..., None],
        np.median(picture[face], 0) * (0.75 + 0.35 * abs(np.sin(turned.imag / 7)))[..., None],
    ]
    picture[cover] = fillings[number % len(fillings)][cover].clip(0, 255)
    return picture, face, cover


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--heads", choices=HEADS, default="held-out")
    options = arguments.parse_args()
    fitter, truth = morphlight.Fitter(*options.overrides, max_faces=1), json.loads((FOLDER / "truth.json").read_text())
    names = [f"head{head:02}/view{view}.jpg" for head in HEADS[options.heads] for view in range(4)]
    cases = [covered(name, number, np.array(truth[name]["landmarks"])) for number, name in enumerate(names)]
    rows, mean_face = [], mean_face_error(fitter.model, HEADS[options.heads])
    for title, pictures in {"Clear": [FOLDER / name for name in names], "Covered": [case[0] for case in cases]}.items():
        fits = zip(names, cases, fitter.fit_many(pictures), strict=True)
        fits = [(name, area, cover * (title == "Covered"), each[0]) for name, (_, area, cover), each in fits if each]
        errors = [
            shape_error(f.vertices[0], fitter.model.triangles, f.landmarks_3d, scan(name)) for name, *_, f in fits
        ]
        hidden = np.concatenate([face.mask()[area] < 0.5 for _, area, _, face in fits])
        true = np.concatenate([cover[area] for _, area, cover, _ in fits])
        good = sum(face.status == "ok" for *_, face in fits)
        found = f"{hidden[true].mean():.0%}" if true.any() else ""
        rows.append([title, f"{len(fits)} ({good})", f"{np.mean(errors):.3f}", found, f"{hidden[~true].mean():.0%}"])
    rows.append(["The model's mean face", "", f"{mean_face:.3f}", "", ""])
    print_table([f"{len(names)} pictures", "Fitted (ok)", "Shape, mm", "Cover masked", "Other face masked"], rows)


if __name__ == "__main__":
    main()
