"""menpofit's side of aia_speed.py, which runs this in menpofit's environment and reads the JSON that it prints."""

import json
import sys
import time

import numpy as np
from menpo.feature import igo, no_op
from menpo.image import Image
from menpo.shape import PointCloud
from menpofit.aam import HolisticAAM, LucasKanadeAAMFitter, ProjectOutInverseCompositional, WibergInverseCompositional

# Wiberg is menpofit's default algorithm, and project-out its quickest.
VARIANTS = {
    "menpofit, pixels": (no_op, WibergInverseCompositional),
    "menpofit, pixels, project-out": (no_op, ProjectOutInverseCompositional),
    "menpofit, IGO features": (igo, WibergInverseCompositional),
}
DIAGONAL, SCALES, SHAPE_MODES, TEXTURE_MODES, STEPS = 150, (0.5, 1.0), [5, 15], [15, 30], 20


def cropped(pixels, points, margin):
    """menpofit rescales the whole picture, so it is quicker on a crop. Also return the way back from the crop."""
    image = Image(pixels[None] / 255)
    image.landmarks["points"] = PointCloud(points[:, ::-1].astype(float))
    return image.crop_to_landmarks_proportion(margin, return_transform=True)


def fitted(fitter, pixels, start):
    image, back = cropped(pixels, start, 0.4)
    shape = fitter.fit_from_shape(image, image.landmarks["points"], max_iters=STEPS).final_shape
    return back.apply(shape).points[:, ::-1].tolist()


def main():
    data, rounds, results = dict(np.load(sys.argv[1])), int(sys.argv[2]), {}
    training = [cropped(*pair, 0.2)[0] for pair in zip(data["training"], data["points"], strict=True)]
    for name, (features, algorithm) in VARIANTS.items():
        model = HolisticAAM(training, holistic_features=features, diagonal=DIAGONAL, scales=SCALES)
        fitter = LucasKanadeAAMFitter(model, algorithm, n_shape=SHAPE_MODES, n_appearance=TEXTURE_MODES)
        seconds = []
        for _ in range(rounds + 1):
            began = time.process_time()
            points = [fitted(fitter, *pair) for pair in zip(data["tests"], data["starts"], strict=True)]
            seconds.append(time.process_time() - began)
        results[name] = float(np.median(seconds[1:])), points
    print(json.dumps(results))


if __name__ == "__main__":
    main()
