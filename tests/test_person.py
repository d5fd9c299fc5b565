import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import morphlight
from morphlight.fit import person
from morphlight.fit.likeness import Look
from morphlight.run import find_inputs, fit_photos
from morphlight.views.atlas import atlas_of


@pytest.fixture(scope="module")
def by_folder():
    return morphlight.Fitter(
        device="cpu", preset="fast", identity="folder", person={"texture_size": 128}, output={"preview": False}
    )


def test_a_stranger_and_a_larger_bystander_are_set_apart(by_folder, data, tmp_path):
    folder, london = tmp_path / "ann", data / "london"
    folder.mkdir()
    own = [
        Image.open(london / f"001/{view}.jpg") for view in ("neutral_front", "smiling_front", "neutral_left_3quarter")
    ]
    stranger = Image.open(london / "002/neutral_front.jpg")
    pair = Image.new("RGB", (1075, 675), "white")
    pair.paste(Image.open(london / "003/neutral_front.jpg"))
    pair.paste(own[1].resize((400, 400)), (675, 100))
    for name, picture in enumerate([stranger, own[0], pair, own[2].resize((300, 300))]):
        picture.save(folder / f"{name}.jpg")
    fit_photos(by_folder, find_inputs([folder]), tmp_path / "out")
    records = [json.loads(line) for line in (tmp_path / "out/results.jsonl").read_text().splitlines()]
    assert [record["person"] for record in records] == [None, str(folder), None, str(folder), str(folder)]
    assert [record["identity"] == records[1]["identity"] for record in records] == [False, True, False, True, True]
    assert records[0]["identity"] == pytest.approx(by_folder.fit(folder / "0.jpg")[0].identity, abs=0.02)
    (texture,) = {record["texture"] for record in records if record["person"]}
    assert Image.open(tmp_path / "out" / texture).size == (128, 128)


def test_comparisons_grow_linearly_with_the_photos(face, monkeypatch):
    pairs, look = [], Look.of(face)

    def counted(first, second):
        pairs.append(len(first) * len(second))
        return likeness(first[:1], second[:1]).expand(len(first), len(second))

    likeness = person.likeness
    monkeypatch.setattr(person, "likeness", counted)
    totals = []
    for count in (40, 160):
        assert len(person.find_person([[look]] * count, 0.25)[0]) == count
        totals.append(sum(pairs))
        pairs.clear()
    assert totals[1] == 4 * totals[0]


def test_the_merged_texture_takes_each_side_from_the_photo_that_shows_it(fitter, photo, face):
    def without(side):
        mask = np.ones(face.image_size[::-1])
        mask[:, side] = 0
        return fitter.fit(photo, mask=mask, init=face, freeze=["pose", "identity", "expression", "light", "albedo"])[0]

    nose = int(face.landmarks[30, 0])
    halves = [without(slice(None, nose - 10)), without(slice(nose + 10, None))]
    halves = [replace(half, status="ok") for half in halves]
    on_face = atlas_of(fitter.model, 128).face[0] > 0.5
    merged, *alone = (
        (texture - face.texture(128))[:, on_face].abs().mean()
        for texture in (morphlight.merged_texture(halves, 128), *(half.texture(128) for half in halves))
    )
    assert merged < 0.8 * min(alone)
