"""Gives frontalised, evenly lit IMM probes to dlib's recogniser, with the untouched type 1 photos as its gallery.

Needs the extra `outside-recogniser`. A probe in which either program finds no face is a miss.
"""

from importlib.util import find_spec
from pathlib import Path

import dlib
import numpy as np
from common import parser, print_table
from recognition import figures, imm_groups, imm_person, imm_photos
from scipy.spatial.distance import cdist

import morphlight
from morphlight.io.images import read_image, to_picture

NORMALISED = {"yaw": 0, "pitch": 0, "roll": 0, "light": "neutral"}
PLAIN = {"size": 320, "background": "grey"}
PICTURES = {
    "The photo itself": lambda face, photo: photo,
    "Normalised, on a plain ground": lambda face, photo: to_picture(face.render(**NORMALISED, **PLAIN)),
    "Normalised, in the photo": lambda face, photo: to_picture(face.render(**NORMALISED, into=photo)),
    "Normalised, without skin detail": lambda face, photo: to_picture(
        face.render(**NORMALISED, **PLAIN, surface="model")
    ),
}


class Recogniser:
    def __init__(self):
        # Importing the package would need pkg_resources, which setuptools no longer has.
        models = Path(find_spec("face_recognition_models").origin).parent / "models"
        self.detect = dlib.get_frontal_face_detector()
        self.align = dlib.shape_predictor(str(models / "shape_predictor_5_face_landmarks.dat"))
        self.network = dlib.face_recognition_model_v1(str(models / "dlib_face_recognition_resnet_model_v1.dat"))

    def __call__(self, picture):
        pixels = np.array(picture)
        box = max(self.detect(pixels), key=lambda each: each.area(), default=None)
        if box is None:
            return np.full(128, np.nan)
        return np.array(self.network.compute_face_descriptor(pixels, self.align(pixels, box)))


def main():
    fitter, describe = morphlight.Fitter("max_faces=1", *parser(__doc__).parse_args().overrides), Recogniser()
    gallery, probes, groups = imm_photos("1"), imm_photos("345"), imm_groups()
    enrolled = [describe(read_image(path)) for path in gallery]
    vectors = {title: np.full((len(probes), 128), np.nan) for title in PICTURES}
    for row, (path, faces) in enumerate(zip(probes, fitter.fit_many(probes), strict=True)):
        for title, draw in PICTURES.items() if faces else ():
            vectors[title][row] = describe(draw(faces[0], read_image(path)))
    rows = [
        [title, *figures(-cdist(each, enrolled), gallery, probes, groups, imm_person)]
        for title, each in vectors.items()
    ]
    print_table(["Probe", *groups, "EER"], rows)


if __name__ == "__main__":
    main()
