"""The paper's Table 1: AAM beside AIA on Yale B's people 1-10, under the lights within ±60° and ±45°.

The person under test is left out. Identity comes from the other nine's frontally lit pictures, and illumination from
their other pictures. Each crop lies on a 640×480 canvas by its own random similarity, and is fitted from four starts:
the mean shape in the true pose, moved ±20 pixels in x and y. The points are model-labelled.
"""

import re

import numpy as np
from aia_common import Errors, add_table_options, on_canvas, parser, train_settings, trained, yale

PEOPLE = 10
TEXTURES = {"grey levels": "aia_preset=paper", "edges": "aia_preset=default"}


def in_range(path):
    azimuth, elevation = map(int, re.search(r"A([+-]\d+)E([+-]\d+)", path.name).groups())
    return abs(azimuth) <= 60 and abs(elevation) <= 45


def main():
    arguments = parser(__doc__)
    add_table_options(arguments)
    options = arguments.parse_args()
    sitters, outlines = yale(PEOPLE, in_range)
    random = np.random.default_rng(0)
    canvases = [[on_canvas(example, random) for example in sitter.examples()] for sitter in sitters]
    print(f"{len(sitters[0].points)} points; {sum(len(own) - 1 for own in canvases)} test pictures\n")

    errors = Errors(range(PEOPLE), options)
    for texture, preset in TEXTURES.items():
        settings = train_settings(preset, *options.overrides)
        lighting = [sitter.lighting(own, settings) for sitter, own in zip(sitters, canvases, strict=True)]
        for person in errors.people:
            others = [other for other in range(PEOPLE) if other != person]
            for name, lights in {"AAM": [], "AIA": [lighting[other] for other in others]}.items():
                fitter = trained([canvases[other][0] for other in others], lights, settings, outlines, options.fit)
                errors.measure(f"{name}, {texture}", person, fitter, canvases[person][1:])
    errors.report()
    for texture in TEXTURES:
        for half, people in errors.halves.items():
            aam, aia = (errors.pooled(f"{name}, {texture}", people).point_to_point.mean() for name in ("AAM", "AIA"))
            print(f"On {texture}, {half}: AIA's mean error is {aia / aam:.2f} of the AAM's.")


if __name__ == "__main__":
    main()
