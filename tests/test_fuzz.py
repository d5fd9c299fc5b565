"""Whatever is done to a file that morphlight parses, the answer is a result or a message, never a traceback.

test_point_files.py and test_images.py do the same for point files and pictures.
"""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from morphlight.cli.main import main
from morphlight.cli.options import split_words
from morphlight.run import RunError, find_inputs, read_list
from morphlight.settings.compose import SettingsError, compose, flattened, sweep, to_dict, to_yaml
from morphlight.settings.schema import Settings

# MORPHLIGHT_FUZZ=100 makes the search a hundred times as long.
EFFORT = int(os.environ.get("MORPHLIGHT_FUZZ", "1"))
REMOVED = object()
ODD_VALUES = st.sampled_from([REMOVED, None, "", "x", -1, 7, 1e300, True, [], [[]], [1, 2], {}, {"a": 1}])


def fuzzed(examples):
    return settings(max_examples=examples * EFFORT, derandomize=True, deadline=None, suppress_health_check=HealthCheck)


def spoil(document, data):
    """Replace or remove one value, at any depth."""
    key = data.draw(st.sampled_from(list(document) if isinstance(document, dict) else range(len(document))))
    if isinstance(document[key], dict | list) and document[key] and data.draw(st.booleans()):
        spoil(document[key], data)
    elif (value := data.draw(ODD_VALUES)) is REMOVED:
        del document[key]
    else:
        document[key] = value


@pytest.fixture(scope="module")
def fits(tmp_path_factory, photo):
    folder = tmp_path_factory.mktemp("fits")
    assert main(["fit", str(photo), "preset=fast", "-o", str(folder / "3d")]) == 0
    assert main(["aia", "fit", str(photo), "-o", str(folder / "2d")]) == 0
    return folder


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("3d", "export DIR format=csv -o OUT"),
        ("3d", "render DIR size=32 view=shape -o OUT"),
        ("3d", "match DIR DIR score=coefficients -o OUT"),
        ("3d", "fit PHOTO preset=fast workers=0 -o DIR"),
        ("2d", "aia render DIR view=identity -o OUT"),
    ],
)
@fuzzed(6)
@given(data=st.data())
def test_an_edited_results_folder(fits, photo, tmp_path, kind, command, data):
    folder, out = tmp_path / "results", tmp_path / "out"
    for each in (folder, out):
        shutil.rmtree(each, ignore_errors=True)
    shutil.copytree(fits / kind, folder)
    name = data.draw(st.sampled_from(["results.jsonl"] * 4 + ["config.yaml", "summary.json", ".morphlight"]))
    text = (folder / name).read_text()
    document = yaml.safe_load(text) if name == "config.yaml" else json.loads(text)
    spoil(document, data)
    (folder / name).write_text(json.dumps(document) + "\n")
    names = {"DIR": folder, "OUT": out, "PHOTO": photo}
    assert main([str(names.get(word, word)) for word in command.split()]) in (0, 1, 2)


@pytest.mark.parametrize("field", ["source", "status", "face_count", "model", "quality"])
def test_a_field_that_was_filtered_out_is_named(fits, tmp_path, capsys, field):
    shutil.copytree(fits / "3d", folder := tmp_path / "results")
    record = json.loads((folder / "results.jsonl").read_text())
    del record[field]
    (folder / "results.jsonl").write_text(json.dumps(record))
    assert main(["export", str(folder), "-o", str(tmp_path / "out")]) == 2
    assert f"`{field}` is missing" in capsys.readouterr().err


PIECES = ["\n", "\r", '"', "'", "~", "~x", "/", "..", "\0", " ", "a.jpg", "é", "\ufeff", "x" * 300]


@fuzzed(100)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["utf-8", "utf-16", "utf-32"]), st.binary())
def test_a_list_of_paths(tmp_path, monkeypatch, text, encoding, tail):
    monkeypatch.setattr("os.path.isdir", lambda _: False)  # or "/" would be searched
    (tmp_path / "list.txt").write_bytes(text.encode(encoding) + tail)
    with suppress(RunError):
        assert all(map(Path.is_absolute, find_inputs(read_list(tmp_path / "list.txt"))))


KEYS = st.sampled_from([*flattened(to_dict(compose(Settings))), "preset", "light", "model", "hydra", "a.b", ""])
VALUES = st.lists(st.sampled_from([*"01-.,:=[]{}()'\"\\ #é\n", "${", "null", "nan", "???", "range", "fast", "\udce9"]))


@fuzzed(25)
@given(st.sampled_from(["", "", "", "+", "++", "~"]), KEYS, VALUES.map("".join))
def test_a_setting(prefix, key, value):
    _, overrides = split_words([f"{prefix}{key}={value}"], Settings)
    with suppress(SettingsError):
        assert "preset" in yaml.safe_load(to_yaml(compose(Settings, overrides)))
    with suppress(SettingsError):
        assert all(len(variant) == len(overrides) for variant in sweep(overrides))
