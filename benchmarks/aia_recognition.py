"""Who it is from the AIA model's identity coefficients, and where the light is from its illumination coefficients.

The pictures and measures are those of `recognition.py --set yale` and `light.py`: Yale B to 77°, with everyone's
frontally lit picture as the gallery. The packaged model has seen no Yale B picture, and starts from the detector.
The other rows train on one half of the people and score the other half's probes, and then swap; their fits start from
the training people's mean points, as the crops are aligned. A picture whose fit is not ok counts as 90° off.
"""

import numpy as np
import torch
from aia_common import FRONTAL, parser, train_settings, trained, yale
from common import angle_degrees, print_table
from light import TO_CAMERA, YALE_LIMIT_DEGREES, halves, yale_flash

from morphlight.aia import AIAFitter
from morphlight.recognition.scores import cosine_scores

NEAR_DEGREES = 50
VARIANTS = {
    "Trained on Yale B": [],
    "The same, by eq. 1-4 alone": ["lighting.correct_identity=false"],
    "A plain AAM": ["aia_preset=aam"],
}


def off_axis(path):
    return angle_degrees(yale_flash(path), TO_CAMERA)


def outcomes(fitter, sitters, probed, start=None):
    """For each picture of the probed people: its path, whether its first match is right, and its light's error."""

    def fitted(paths):
        return [faces[0] if faces else None for faces in fitter.fit_many(paths, [start] * len(paths))]

    def identities(faces):
        none = np.zeros(len(fitter.model.appearance.identity), np.float32)
        return torch.from_numpy(np.stack([face.identity if face else none for face in faces]))

    gallery = identities(fitted([sitter.paths[0] for sitter in sitters]))
    for person in probed:
        faces = fitted(paths := sitters[person].paths)
        for path, face, best in zip(paths, faces, cosine_scores(identities(faces), gallery).argmax(1), strict=True):
            usable = face is not None and face.status == "ok" and face.direction is not None
            error = angle_degrees(face.direction, yale_flash(path)) if usable else 90
            yield path, face is not None and best == person, error


def swapped(sitters, outlines, settings, fit_overrides):
    """The outcomes of each half of the people, under a model of the other half."""
    parts, found = halves(list(range(len(sitters)))), {}
    for half, others in {"tuning": parts["held-out"], "held-out": parts["tuning"]}.items():
        training = [sitters[person] for person in others]
        lighting = [sitter.lighting(sitter.examples(), settings) for sitter in training]
        fitter = trained([sitter.examples()[0] for sitter in training], lighting, settings, outlines, fit_overrides)
        start = torch.stack([sitter.points for sitter in training]).mean(0)
        found[half] = list(outcomes(fitter, sitters, parts[half], start))
    return found


def rows(title, found):
    for half, results in (found | {"all": [each for part in found.values() for each in part]}).items():
        probes = [(off_axis(path) <= NEAR_DEGREES + 1e-6, hit) for path, hit, _ in results if FRONTAL not in path.name]
        ranks = [f"{np.mean([hit for near, hit in probes if near == wanted]):.1%}" for wanted in (True, False)]
        errors = np.array([error for *_, error in results])
        yield [
            title,
            half,
            *ranks,
            f"{np.median(errors):.1f}" if (errors != 90).any() else "",
            f"{np.mean(errors != 90):.1%}",
        ]


def main():
    options = parser(__doc__).parse_args()
    sitters, outlines = yale(None, lambda path: off_axis(path) <= YALE_LIMIT_DEGREES)
    packaged, parts = AIAFitter("max_faces=1", *options.fit), halves(range(len(sitters)))
    found = {half: list(outcomes(packaged, sitters, parts[half])) for half in ("tuning", "held-out")}
    table = list(rows("The packaged model", found))
    for title, overrides in VARIANTS.items():
        table += rows(title, swapped(sitters, outlines, train_settings(*overrides, *options.overrides), options.fit))
    measures = ["Rank 1, to 50°", "Rank 1, 50° to 77°", "Median light error, degrees", "Ok, with a direction"]
    print_table(["Model", "People", *measures], table)


if __name__ == "__main__":
    main()
