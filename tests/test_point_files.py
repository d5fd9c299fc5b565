import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from morphlight.io.point_names import LANDMARK_NAMES, MIRRORED, landmarks_from_imm, landmarks_from_names
from morphlight.io.points import Outline, PointsError, read_asf, read_points
from morphlight.run import PointSource, RunError

POINTS = {"right_eye_outer": (10.5, 20.0), "left_eye_outer": (70.0, 21.25), "nose_tip": (41.0, 55.0)}
EXPECTED = landmarks_from_names(POINTS.items())
PLAIN = "".join(f"{name},{x},{y}\n" for name, (x, y) in POINTS.items())
WIDE_TITLES = "nose_tip_x;nose_tip_y;right_eye_outer.x;right_eye_outer.y;x_left_eye_outer;y_left_eye_outer;chinX;chinY"
quickly = settings(max_examples=60, deadline=None, derandomize=True, database=None)
numbers = st.floats(-1e4, 1e4).map(lambda value: round(value, 3))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("points")


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def landmarks_in(file, photo=Path("/photos/a.jpg")):
    return PointSource(file, [photo])(photo).landmarks


def asf_text(shares, paths):
    rows = []
    for path, (members, closed) in enumerate(paths):
        for at, row in enumerate(members):
            ring = members if closed else [*members, members[-1], members[0]]
            rows.append(
                f"{path} \t0 \t{shares[row][0]} \t{shares[row][1]} \t{row} \t{ring[at - 1]} \t{(ring * 2)[at + 1]}"
            )
    return "\r\n".join(["# AAM Shape File", "", str(len(shares)), *rows, "# host image", "a.jpg"])


@quickly
@given(
    points=st.dictionaries(st.sampled_from(list(LANDMARK_NAMES)), st.tuples(numbers, numbers), min_size=1),
    marks=st.sampled_from([(",", "."), (", ", "."), (";", "."), (";", ","), ("\t", ","), (" ", "."), (" ", ",")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    caption=st.sampled_from([[], ["José's points, 2 May; checked"], ["sep=;"], ["# a comment"]]),
    order=st.none() | st.permutations(range(3)),
)
def test_every_dialect_of_csv_gives_the_same_points(scratch, points, marks, encoding, newline, case, caption, order):
    delimiter, decimal = marks
    rows = [[case(name), *(str(value).replace(".", decimal) for value in point)] for name, point in points.items()]
    if order:
        rows = [[row[at] for at in order] for row in [[case(title) for title in ("name", "x", "y")], *rows]]
    text = newline.join([*caption, *map(delimiter.join, rows), delimiter * 2, ""])
    found = landmarks_in(saved(scratch / "a.CSV", text.encode(encoding)))
    assert_array_equal(found, landmarks_from_names(points.items()))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", '"Right eye outer corner","10,5",20\nleftEyeOuter,70,"21,25"\nTip of the nose,41,55\nchin,,'),
        ("a.csv", ",Label,X (px),Y (px),score\n" + "".join(f"0,{line},1\n" for line in PLAIN.split())),
        ("a.csv", "".join(f"A.JPG,{line}\nb.jpg,{line}\n" for line in PLAIN.split())),
        ("a.csv", f"file;{WIDE_TITLES}\na;41;55;10,5;20;70;21,25;;"),
        ("a.txt", "\n".join(f"{x} {y}" for x, y in EXPECTED)),
        ("a.txt", "68\n" + "\n".join(f"{x},{y}" for x, y in EXPECTED)),
        ("a.json", json.dumps(POINTS | {"chin": None})),
        ("a.json", json.dumps({"Points": {name: {"X": x, "Y": str(y)} for name, (x, y) in POINTS.items()}})),
        ("a.json", json.dumps([{"name": name, "x": x, "y": y} for name, (x, y) in POINTS.items()])),
        ("a.json", json.dumps({"shapes": [{"label": name, "points": [point]} for name, point in POINTS.items()]})),
        ("a.json", json.dumps({"photos\\a.jpg": POINTS, "b.jpg": {"nose": [1, 2]}})),
        ("a.json", json.dumps(EXPECTED.tolist()).replace("NaN", "null")),
    ],
)
def test_other_layouts(tmp_path, name, text):
    assert_array_equal(landmarks_in(saved(tmp_path / name, text)), EXPECTED)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "\n,,\n", "holds no points"),
        ("a.csv", "name,x,y\n", "no coordinates"),
        ("a.csv", b"PK\3\4\0\0", "not text"),
        ("a.csv", "nose_tip,41,5,55,5", "semicolons"),
        ("a.csv", "name,x,y\nnose_tip,41,5,55", "semicolons"),
        ("a.csv", PLAIN + "nose_tp,1,2", "Is it nose_tip"),
        ("a.csv", PLAIN + "Nose Tip,1,2", "nose_tip is given twice"),
        ("a.csv", PLAIN + "chin,1,two", "chin must be two numbers"),
        ("a.csv", PLAIN + "chin,1", "chin must be two numbers"),
        ("a.csv", "chin,one,two\n" + PLAIN, "chin must be two numbers"),
        ("a.csv", PLAIN + "chin,inf,1", "chin must be two numbers"),
        ("a.csv", "1,2\n3,4\n5,7", "3 points without names"),
        ("a.csv", "b.jpg,nose_tip,1,2", "no points for any"),
        ("a.json", '{"nose_tip": [1, 2],}', "not valid JSON"),
        ("a.json", '{"chin": [1, 2], "chin": [3, 4]}', "chin is given twice"),
        ("a.json", '{"chin": [1, 2, 3]}', "two numbers"),
        ("a.pts", "version: 1\nn_points: 68\n{\n1 2\n", "68 points, but has 1"),
        ("a.asf", "58\n0 0 .1 .2 0 0 1\n0 0 .1", "58 points, but has 1"),
    ],
)
def test_a_mistake_is_named(tmp_path, name, content, message):
    with pytest.raises((PointsError, RunError), match=message):
        landmarks_in(saved(tmp_path / name, content))


fragments = st.sampled_from([*'\n\n,;\t "{}[]:.-#', "nose_tip", "x", "y", "1", "68", "nan", "²", "n_points:", "a.jpg"])
documents = st.recursive(
    st.none() | st.integers() | st.floats() | fragments,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(fragments | st.just("points"), inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize("suffix", [".csv", ".json", ".pts", ".asf"])
@quickly
@given(content=st.binary(max_size=30) | st.lists(fragments, max_size=25).map("".join) | documents.map(json.dumps))
def test_any_content_gives_points_or_a_message(scratch, suffix, content):
    file = saved(scratch / f"a{suffix}", content)
    with suppress(PointsError, RunError):
        assert landmarks_in(file).shape == (68, 2)
    with suppress(PointsError):
        assert read_points(file, (4, 3)).shape[1] == 2


@quickly
@given(
    points=st.lists(st.tuples(numbers, numbers), min_size=1, max_size=9),
    line=st.sampled_from(["{} {}", "  {}\t{} ", "{},{}", "{}, {}", "{};{}", '"{}","{}"']),
    title=st.sampled_from(["", "x y", "count"]),
)
def test_lists_of_any_length_read_back(scratch, points, line, title):
    body = "\r\n".join(line.format(*point) for point in points)
    plain = saved(scratch / "a.txt", f"{title.replace('count', str(len(points)))}\n{body}")
    assert_array_equal(read_points(plain, (1, 1)), points)
    pts = saved(scratch / "a.pts", f"version: 1\nn_points:  {len(points)}\n{{\n{body}\n}}")
    assert_allclose(read_points(pts, (1, 1)), np.array(points) - 1)


def test_asf_has_outlines_and_shares_of_the_picture(tmp_path):
    shares = np.random.default_rng(0).random((58, 2))
    file = saved(tmp_path / "a.asf", asf_text(shares, [([0, 1, 2], False), (list(range(3, 58)), True)]))
    assert read_asf(file).outlines == (Outline(0, (0, 1, 2), False), Outline(1, tuple(range(3, 58)), True))
    Image.new("L", (40, 30)).save(tmp_path / "a.png")
    assert_allclose(landmarks_in(file, tmp_path / "a.png")[[33, 8]], shares[[52, 6]] * [40, 30])


def test_imm_points_have_their_names_in_every_file(data):
    for file in data.glob("imm/*.asf"):
        x, y = landmarks_from_imm(read_points(file, (640, 480))).T
        assert x[36] < x[39] < x[42] < x[45]
        assert x[48] < x[54]
        assert y[39] < y[33] < y[51] < y[57] < y[8]


def test_mirrored_landmarks_are_the_models_twins(model):
    points = model.landmarks.interpolate(model.mean_shape, model.triangles).numpy()
    assert_allclose(points[MIRRORED] * [-1, 1, 1], points, atol=3)


def test_a_folder_gives_each_photo_its_own_file(tmp_path):
    names = ["ann/1.jpg", "bob/1.jpg", "ann/2.jpg", "bob/2.jpg", "ann/3.jpg", "ann/4.JPG", "ann/5.jpg"]
    ann, bob, shared, _, doubled, shouted, bare = photos = [Path("/photos", name) for name in names]
    for name in ("ann/1.csv", "2.csv", "3.csv", "3.txt", "4.jpg.CSV"):
        saved(tmp_path / name, PLAIN)
    saved(tmp_path / "bob/1.csv", PLAIN.replace("41.0", "42.0"))
    source = PointSource(tmp_path, photos)
    assert [source(photo).landmarks[30, 0] for photo in (ann, bob, shouted)] == [41, 42, 41]
    assert (source(bare), source.unmarked) == (None, [bare])
    for photo, message in ((shared, "could be for"), (doubled, "Keep one")):
        with pytest.raises(PointsError, match=message):
            source(photo)


@pytest.mark.parametrize("row", ["b.jpg,chin,1,?", "b.jpg,chin,1,5,2,5", "b.jpg,chin"])
def test_a_bad_row_spoils_only_its_own_photo(tmp_path, row):
    good, bad = Path("/a.jpg"), Path("/b.jpg")
    rows = ["photo,name,x,y", *(f"a.jpg,{line}" for line in PLAIN.split()), row, "b.jpg,nose,1,2"]
    source = PointSource(saved(tmp_path / "all.csv", "\n".join(rows)), [good, bad])
    assert_array_equal(source(good).landmarks, EXPECTED)
    with pytest.raises(PointsError):
        source(bad)
