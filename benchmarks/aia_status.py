"""How well the 2D fit's status tells good fits from bad ones, on the held-out half of each set's people.

Yale B has every second light, out to 130°. Its points are model-labelled, on each person's frontally lit picture.
IMM has types 1, 3 (turned, which the model was not trained on) and 5, from starts ±20 and ±45 pixels off.
The models are trained on the other half of the people, on whose pictures the limits were chosen.
"""

from dataclasses import replace

import numpy as np
import torch
from aia_common import DISPLACEMENT, imm, on_canvas, parser, train_settings, trained, yale
from aia_recognition import off_axis
from common import print_table
from light import YALE_LIMIT_DEGREES, halves

from morphlight.aia import AIAFitter
from morphlight.aia.evaluation import Trials, displacement_trials
from morphlight.aia.relighting import relit_examples

GOOD_PIXELS, BAD_PIXELS = 6, 10
JAW = 17


def row(title, errors, ok):
    return [
        title,
        *(f"{int(ok[kind].sum())} of {int(kind.sum())}" for kind in (errors < GOOD_PIXELS, errors >= BAD_PIXELS)),
    ]


def packaged(sitters, fit_overrides):
    """The truth is the same model's fit of the frontally lit picture, but for the jaw, which the crops cut off."""
    fitter, errors, ok = AIAFitter("max_faces=1", *fit_overrides), [], []
    for sitter in sitters:
        truth, *faces = (found[0] for found in fitter.fit_many(sitter.paths[::2]) if found)
        errors += [np.linalg.norm(face.landmarks - truth.landmarks, axis=1)[JAW:].mean() for face in faces]
        ok += [face.status == "ok" for face in faces]
    return torch.tensor(errors), torch.tensor(ok)


def on_yale(people, outlines, settings, fit_overrides):
    training = [
        replace(sitter, paths=[path for path in sitter.paths if off_axis(path) <= YALE_LIMIT_DEGREES])
        for sitter in people["tuning"][:10]
    ]
    lighting = [sitter.lighting(sitter.examples(), settings) for sitter in training]
    fitter = trained([sitter.examples()[0] for sitter in training], lighting, settings, outlines, fit_overrides)
    random = np.random.default_rng(0)
    examples = [on_canvas(example, random) for sitter in people["held-out"] for example in sitter.examples()[1::2]]
    return displacement_trials(fitter, examples, DISPLACEMENT)


def on_imm(settings, fit_overrides):
    kinds = {kind: halves(imm(kind)[0]) for kind in (1, 2, 3, 5)}
    lighting = list(relit_examples(kinds[1]["tuning"], settings.resolution, settings.lighting).values())
    fitter = trained(kinds[1]["tuning"] + kinds[2]["tuning"], lighting, settings, imm(1)[1], fit_overrides)
    examples = [example for kind in (1, 3, 5) for example in kinds[kind]["held-out"]]
    return Trials.join([displacement_trials(fitter, examples, pixels) for pixels in (DISPLACEMENT, 45)])


def main():
    options = parser(__doc__).parse_args()
    settings = train_settings(*options.overrides)
    sitters, outlines = yale(None, lambda path: True)
    people = halves(sitters)
    rows = [row("The packaged model on Yale B, from the detector", *packaged(people["held-out"], options.fit))]
    own = {"Yale B": on_yale(people, outlines, settings, options.fit), "IMM": on_imm(settings, options.fit)}
    rows += [row(f"Trained on {name}", trials.point_to_point, trials.ok) for name, trials in own.items()]
    print_table(["", f"Ok, of those within {GOOD_PIXELS} px", f"Ok, of those {BAD_PIXELS} px off or more"], rows)


if __name__ == "__main__":
    main()
