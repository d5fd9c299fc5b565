from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from morphlight.io.images import read_image, to_picture
from morphlight.views.atlas import atlas_of

FRONTAL = {"yaw": 0, "pitch": 0, "roll": 0}


def pixels(picture):
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255


def inside(image, face):
    left, top, right, bottom = face.box.astype(int)
    return image[:, top:bottom, left:right]


def test_nothing_changed_gives_the_photo_back(face, photo):
    picture = read_image(photo)
    again = face.with_photo(picture).render(into=picture)
    assert inside(again - pixels(picture), face).abs().mean() < 0.04


def test_a_turned_head_is_fitted_at_its_new_angle_and_the_background_stays(fitter, face, photo):
    turned = face.render(yaw=25, into=photo)
    assert fitter.fit(turned)[0].pose.yaw == pytest.approx(25, abs=7)
    assert torch.equal(turned[:, -60:], pixels(read_image(photo))[:, -60:])


def test_light_comes_from_the_side_that_is_named(face):
    def balance(light):
        left, right = face.render(**FRONTAL, light=light, size=64).chunk(2, 2)
        return float((left.sum() / right.sum()).log())

    assert balance("left") > 0.2 > abs(balance("neutral"))
    assert balance((55, 15)) == balance("right") < -0.2


def test_neutral_light_takes_a_side_light_away(fitter, face):
    lit = face.render(**FRONTAL, light="left", size=256, background="grey")
    neutral = fitter.fit(lit)[0].render(**FRONTAL, light="neutral", size=256)
    before, after = (
        (each[:, 110:180, 85:128].mean() / each[:, 110:180, 128:171].mean()).log() for each in (lit, neutral)
    )
    assert abs(after) < before / 3


def test_hidden_skin_comes_from_the_other_side_and_leaves_no_hole(face, model):
    usable = face.target.usable.clone()
    usable[..., : usable.shape[3] // 2 - 10] = False
    window = face.target.window * usable
    half = replace(face, closeup=None, target=replace(face.target, window=window, usable=usable)).texture(128)
    on_face = atlas_of(model, 128).face[0] > 0.9
    hidden, seen = (side[:, :, :48][:, on_face[:, :48]].mean(0) for side in (half, half.flip(2)))
    assert torch.corrcoef(torch.stack([hidden, seen]))[0, 1] > 0.95
    assert (hidden - seen).mean().abs() < 0.02
    assert half.amax(0)[on_face].min() > 0.02


def test_neutral_light_does_not_make_a_dark_face_pale(fitter, photo):
    dark = fitter.fit(pixels(read_image(photo)) * 0.45)[0]
    fitted, neutral = (dark.render(light=each, size=64)[:, 28:44, 24:40].mean() for each in ("fitted", "neutral"))
    assert neutral < 1.3 * fitted


def test_shape_expression_and_grounds(face):
    closed, opened = (
        face.render(**FRONTAL, surface="shape", expression=each, size=64, background="transparent")
        for each in ("neutral", {"jawOpen": 1})
    )
    assert closed.shape == (4, 64, 64)
    assert (closed[3, 0, 0], closed[3, 32, 32]) == (0, 1)
    assert torch.allclose(closed[0], closed[2], atol=1e-5)
    assert (closed - opened)[:, 40:].abs().mean() > 5 * (closed - opened)[:, :24].abs().mean()
    assert to_picture(face.render(size=16, background="red")).getpixel((0, 0)) == (255, 0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"yaw": np.nan}, "finite"),
        ({"light": "moon"}, "no light"),
        ({"expression": {"jawopen": 1}}, "jawOpen"),
        ({"expression": {"jawOpen": 3}}, "from 0 to 1"),
        ({"surface": "fur"}, "no surface"),
        ({"size": 0}, "whole number"),
        ({"background": "mauve-ish"}, "no colour"),
        ({"into": Image.new("RGB", (8, 8))}, "not the photo"),
    ],
)
def test_mistakes_are_named(face, options, message):
    with pytest.raises(ValueError, match=message):
        face.render(**options)


def test_a_face_too_large_to_edit_whole_is_put_back_in_the_same_place(face, photo, monkeypatch):
    whole = face.render(yaw=15, light="left", into=photo)
    monkeypatch.setattr("morphlight.views.retouching.MOST_PIXELS", 100_000)
    reduced = face.render(yaw=15, light="left", into=photo)
    original = torch.from_numpy(np.array(Image.open(photo))).permute(2, 0, 1) / 255
    assert 0 < (reduced - whole).abs().mean() < 0.3 * (whole - original).abs().mean()
    assert torch.equal(reduced[:, -20:], original[:, -20:])
