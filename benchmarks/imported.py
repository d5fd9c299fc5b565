"""An imported ICT-FaceKit beside the default model, on the synthetic heads: shape error, and processor time.

Those heads are drawn from ICT-FaceKit, so this checks the importer and claims no accuracy. The models take turns, and
each one's time is its least. ICT-FaceKit's own landmarks also show how well points are carried to a model without any.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from accuracy import FOLDER, HEADS, mean_face_error, measure
from common import cpu_seconds, one_core, parser, print_table

import morphlight
from morphlight.io.images import as_picture
from morphlight.settings.compose import compose
from morphlight.settings.models import ImportSettings
from morphlight.train.importers.conversion import convert
from morphlight.train.importers.first_use import located
from morphlight.train.importers.importing import read_source

ROUNDS = 2
# The jaw's and brows' points have no place of their own on a bare mesh, and the two models put them differently.
FEATURES = slice(30, 68)


def carried_landmark_errors(source):
    model = convert(replace(source, landmarks=None), morphlight.load_model(), compose(ImportSettings), "")
    native = model.info.native
    own = source.mean[source.landmarks].numpy() @ np.array(native.rotation).T + native.translation
    return np.linalg.norm(model.landmarks.interpolate(model.mean_shape, model.triangles).numpy() - own, axis=1)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--ict", default="ict", help="its folder, or an import of it (default: download it)")
    arguments.add_argument("--heads", choices=HEADS, default="held-out")
    arguments.add_argument("--only", choices=["shape", "time", "landmarks"])
    options = arguments.parse_args()
    one_core()
    names = [f"head{head:02}/view{view}.jpg" for head in HEADS[options.heads] for view in range(3)]
    fitters = {
        name: morphlight.Fitter(*options.overrides, model=name, device="cpu") for name in ("default", options.ict)
    }
    if options.only in (None, "shape"):
        rows = [
            [
                fitter.model.info.name,
                *measure(fitter, names)[:3],
                f"{mean_face_error(fitter.model, HEADS[options.heads]):.3f}",
            ]
            for fitter in fitters.values()
        ]
        print_table(["", "Fitted (ok)", "Shape, mm", "Pose, degrees", "The mean face's shape, mm"], rows)
    if options.only in (None, "time"):
        pictures = [as_picture(FOLDER / name) for name in names]
        times = [
            [cpu_seconds(lambda fitter=fitter: list(fitter.fit_many(pictures))) for fitter in fitters.values()]
            for _ in range(ROUNDS + 1)
        ]
        default, imported = np.min(times, 0) / len(pictures) * 1000
        print(f"{imported:.0f} ms a face against the default's {default:.0f}: {imported / default:.2f} times as long")
    if options.only in (None, "landmarks") and not Path(options.ict).is_file():
        errors = carried_landmark_errors(read_source(located(options.ict)))[FEATURES]
        print(f"Carried landmarks are off its own by a median {np.median(errors):.1f} mm, worst {errors.max():.1f}")


if __name__ == "__main__":
    main()
