"""What is too large is refused before it takes time or memory. test_images.py has the limit on pixels."""

import os

import pytest
from PIL import Image

from morphlight.aia.file import load_aia
from morphlight.cli.main import main
from morphlight.model.file import MAX_MODEL_BYTES, ModelError, load_model
from morphlight.run import load_results


def test_a_crowd_is_refused_and_stops_no_other_photo(photo, tmp_path, monkeypatch):
    portrait = Image.open(photo)
    pair = Image.new("RGB", (2 * portrait.width, portrait.height))
    for left in (0, portrait.width):
        pair.paste(portrait, (left, 0))
    pair.save(tmp_path / "pair.jpg")
    monkeypatch.setattr("morphlight.locate.confirmation.MAX_FACES", 1)
    assert main(["fit", str(tmp_path), str(photo), "preset=fast", "workers=0", "-o", str(tmp_path / "out")]) == 1
    crowd, single = load_results(tmp_path / "out").records()
    assert (crowd["status"], single["status"]) == ("error", "ok")
    assert crowd["message"].startswith("The picture has over 1 faces.")


@pytest.mark.parametrize("load", [load_model, load_aia])
def test_a_huge_model_is_refused_unread(tmp_path, load):
    (file := tmp_path / "model.safetensors").touch()
    os.truncate(file, MAX_MODEL_BYTES + 1)
    with pytest.raises(ModelError, match="the limit is 2 GB"):
        load(file)
