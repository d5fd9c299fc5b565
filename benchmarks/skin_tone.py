"""Whether all skin is fitted alike: the London Set by self-reported ethnicity, in its front and three-quarter views.

The albedo model is learned anew without each fifth of the people, who are then fitted with it. The shape model has seen
everybody. Intervals are 95%, from resampling people.
"""

import csv

import numpy as np
import torch
from common import DATA, parser, print_table
from scipy.stats import bootstrap

import morphlight
from morphlight.render.colour import luma
from morphlight.settings.compose import compose
from morphlight.settings.schema import TrainSettings
from morphlight.train.albedo import AlbedoLearner
from morphlight.train.photos import training_photos
from morphlight.train.recipe import STUDIO_TRUST, fit_people

FOLDS = 5


def relative_error(face):
    """The pixel error over the brightness of the photo within the brows and mouth."""
    points = face.window_camera.project(torch.from_numpy(face.landmarks_3d[17:])[None])[0]
    (left, top), (right, bottom) = points.amin(0).long(), points.amax(0).long()
    return face.pixel_error / float(luma(face.target.image)[0, top:bottom, left:right].median())


def interval(values, form):
    low, high = bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    return f"{np.mean(values):{form}} ({low:{form}}–{high:{form}})"


def main():
    overrides, settings = parser(__doc__).parse_args().overrides, compose(TrainSettings)
    model, photos = morphlight.Fitter(*overrides).model, training_photos(DATA, settings)
    learner, count = AlbedoLearner(model), len(photos.neutral)
    studio = [learner.texture(faces, studio=True) for faces in fit_people(model, photos.neutral, overrides)]
    assert len(studio) == count
    portraits = [learner.texture(faces, studio=False) for faces in fit_people(model, photos.congress, overrides)]
    with (DATA / "london/people.csv").open() as file:
        group_of = {row["face_id"]: row["face_eth"] for row in csv.DictReader(file)}
    groups = {group: [] for group in sorted(set(group_of.values()))}
    for fold in range(FOLDS):
        kept = [texture for number, texture in enumerate(studio) if number % FOLDS != fold]
        trust = torch.tensor([STUDIO_TRUST] * len(kept) + [1.0] * len(portraits))
        without = learner.model_from(torch.stack(kept + portraits), trust, settings.albedo_modes)[0]
        fitter = morphlight.Fitter(*overrides, model=without, max_faces=1)
        for views in photos.neutral[fold::FOLDS]:
            faces = [each[0] for each in fitter.fit_many(views) if each]
            good = sum(face.status == "ok" for face in faces) / len(views)
            groups[group_of[views[0].parent.name]].append((np.mean([relative_error(face) for face in faces]), good))
    rows = [
        [group, len(people), interval(np.array(people)[:, 0], ".3f"), interval(np.array(people)[:, 1], ".0%")]
        for group, people in groups.items()
    ]
    print_table(["", "People", "Pixel error over brightness", "Ok"], rows)


if __name__ == "__main__":
    main()
