"""How much one person's neutral shape differs between photos from 15 to 60 cm, beside how much different people's do.

A difference is the RMS distance between the face's vertices after a similarity. The other people are IMM's, frontal.
"""

from itertools import combinations

import numpy as np
from common import DATA, parser, print_table

import morphlight
from morphlight.geometry.procrustes import align


def differences(fitter, photos):
    model = fitter.model
    skin = model.region("face") * model.region("skin") > 0.5
    shapes = [model.vertices(each[0].scene.identity)[0, skin] for each in fitter.fit_many(photos)]
    return [float((align(a, b)(a) - b).square().sum(1).mean().sqrt()) for a, b in combinations(shapes, 2)]


def main():
    fitter = morphlight.Fitter(*parser(__doc__).parse_args().overrides, max_faces=1)
    sets = {"One person, four distances": DATA.glob("closeups/*.jpg"), "Different people": DATA.glob("imm/*-1*.jpg")}
    found = {title: differences(fitter, sorted(photos)) for title, photos in sets.items()}
    rows = [[title, len(each), f"{np.mean(each):.2f}", f"{np.max(each):.2f}"] for title, each in found.items()]
    print_table(["", "Pairs", "Mean difference, mm", "Largest"], rows)


if __name__ == "__main__":
    main()
