from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from PIL import ImageOps

from morphlight.io.images import as_picture
from morphlight.io.video import read_video
from morphlight.locate.crops import Pyramid
from morphlight.locate.landmarks import MIRROR_ORDER
from morphlight.locate.lids import RIGHT_LIDS, with_lids


def openings(face):
    points = face.landmarks
    gaps = (points[[41, 40, 47, 46], 1] - points[[37, 38, 43, 44], 1]).reshape(2, 2).mean(1)
    return gaps / (points[[39, 45], 0] - points[[36, 42], 0])


def test_a_blink_shuts_both_eyes(fitter, data):
    frames = [frame.picture for frame in islice(read_video(data / "video/grid/bbaf2n.mpg"), 53)]
    assert openings(fitter.fit(frames[40])[0]).min() > 0.25
    assert openings(fitter.fit(frames[52])[0]).max() < 0.12


@pytest.fixture(scope="module")
def mesh(fitter, photo):
    return fitter.locator.locate(as_picture(photo))[0].landmarks


def with_eyes_scaled(mesh, factor):
    points = mesh.points.copy()
    for rows in (RIGHT_LIDS, MIRROR_ORDER[RIGHT_LIDS]):
        points[rows, 1] += (factor - 1) * (points[rows, 1] - points[rows, 1].mean())
    return replace(mesh, points=points)


def test_wide_eyes_are_left_alone(photo, mesh):
    wide = with_eyes_scaled(mesh, 2)
    np.testing.assert_array_equal(with_lids(Pyramid(as_picture(photo)), wide).points, wide.points)


def test_eyes_that_only_seem_narrow_are_opened_alike_on_both_sides(photo, mesh):
    picture, narrow = as_picture(photo), with_eyes_scaled(mesh, 0.2)
    found = with_lids(Pyramid(picture), narrow).points
    upper, lower = [159, 386], [145, 374]
    np.testing.assert_allclose(
        (found[lower] - found[upper])[:, 1], (mesh.points[lower] - mesh.points[upper])[:, 1], rtol=0.3
    )

    def mirrored(points):
        return points[MIRROR_ORDER] * [-1, 1, 1] + [picture.width - 1, 0, 0]

    other = with_lids(Pyramid(ImageOps.mirror(picture)), replace(narrow, points=mirrored(narrow.points))).points
    np.testing.assert_allclose(mirrored(other), found, atol=0.1)
