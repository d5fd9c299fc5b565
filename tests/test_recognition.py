import csv
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from morphlight.io.images import read_image, to_picture
from morphlight.recognition import texture
from morphlight.recognition.labels import RULES, read_labels
from morphlight.recognition.measures import Curve, Tally, measure
from morphlight.recognition.scores import Signature, match
from morphlight.recognition.tables import write_scores

NAN = np.nan


def rows(file):
    with file.open(newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream))


def random_details(count):
    detail = torch.randint(-40, 40, (count, 3, *texture.SIZE), generator=torch.Generator().manual_seed(0))
    detail[:, 2] = 40
    return detail.to(torch.int8)


def test_the_coefficient_score_is_a_cosine_and_a_missing_fit_is_nan():
    across, slanted = Signature(torch.tensor([2.0, 0])), Signature(torch.tensor([3.0, 4]))
    scores = match([across, None, slanted], [slanted, None], "coefficients")
    np.testing.assert_allclose(scores, [[0.6, NAN, 1], [NAN] * 3], rtol=1e-6)
    with pytest.raises(ValueError, match="no skin detail"):
        match([across], [slanted])


def test_texture_scores_bear_a_small_shift_and_a_hidden_half():
    gallery = random_details(3)
    shifted, half = gallery[:1].roll((2, -1), (2, 3)), gallery[1:2].clone()
    half[..., :54] = 0
    scores = texture.texture_scores(torch.cat([shifted, half, 0 * half]), gallery)
    assert min(scores[0, 0], scores[1, 1]) > 0.85
    assert max(scores[0, 1:].max(), scores[1, ::2].max()) < 0.2
    assert not scores[2].any()


def test_a_score_depends_on_no_other_face(monkeypatch):
    details = random_details(5)
    whole = texture.texture_scores(details, details)
    monkeypatch.setattr(texture, "_BLOCK", 1)
    assert torch.allclose(texture.texture_scores(details, details[:2]), whole[:, :2], atol=1e-6)


def test_a_face_is_known_again_when_turned_and_relit(fitter, face, photo):
    picture = read_image(photo)
    (changed,) = fitter.fit(to_picture(face.with_photo(picture).render(yaw=20, light="left", into=picture)))
    # Her mirror image has the same shape and colour, and other wrinkles.
    (twin,) = fitter.fit(picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    ((same, other),) = match([Signature.of(face), Signature.of(twin)], [Signature.of(changed)])
    assert same > other + 0.15


def test_a_black_face_has_a_finite_descriptor(face):
    black = replace(face, closeup=None, target=replace(face.target, window=0 * face.target.window))
    assert np.isfinite(match([Signature.of(face)], [Signature.of(black)])).all()


def test_ranks_count_ties_and_failures_against_the_probe():
    scores = np.array([[0.9, 0.1, 0.2], [0.5, 0.5, 0.1], [NAN] * 3, [0.8, 0.7, 0.3]])
    measures = measure(scores, "abc", "abcc")
    assert measures.ranks.tolist() == [1, 2, np.inf, 3]
    assert measures.cmc.tolist() == [0.25, 0.5, 0.75]
    assert measures.verification.true_rate.max() == 0.75
    assert measures.verification.false_rate.max() == 1


def test_a_person_gets_their_best_picture_but_never_the_probe_itself():
    scores = np.array([[1, 0.2, 0.4], [0.2, 1, 0.1], [0.4, 0.1, 1]])
    measures = measure(scores, "aab", "aab", np.eye(3, dtype=bool))
    assert (measures.ranks.tolist(), measures.strangers) == ([2, 1], 1)


def test_the_watch_list_takes_its_false_alarms_from_strangers():
    scores = np.array([[0.9, 0.1], [0.2, 0.5], [0.6, 0.1], [0.3, 0.2], [1, 1]])
    watch = measure(scores, "ab", ["a", "b", "x", "y", None]).watch_list
    assert (watch.true_rate_at(0), watch.true_rate_at(0.5)) == (0.5, 1)


def test_there_are_no_measures_without_true_and_false_claims():
    assert measure(np.eye(2), "ab", "cd") is None
    assert measure(np.eye(2), "aa", "aa") is None
    assert measure(np.eye(2), [None] * 2, [None] * 2) is None


def test_the_equal_error_rate_of_two_gaussians():
    rng = np.random.default_rng(0)
    curve = Curve.of(rng.normal(2, 1, 20_000), rng.normal(0, 1, 50_000))
    assert curve.equal_error == pytest.approx((0.1587, 1), rel=0.03)
    assert Curve.of(np.array([2.0, 3]), np.array([0.0, 1])).equal_error == pytest.approx((0, 1.5))
    assert Curve.of(np.ones(3), np.ones(3)).equal_error[0] == 0.5


def test_blocks_of_probes_give_the_measures_of_the_whole():
    random = np.random.default_rng(0)
    scores, same = random.random((30, 12)), random.random((30, 12)) < 0.1
    gallery, probes = [*"abcabcddef", None, "a"], [*"abcdefxy", None, "a"] * 3
    tally = Tally(gallery, probes)
    for start in range(0, 30, 7):
        tally.add(scores[start : start + 7], same[start : start + 7])
    assert tally.measures().summary() == measure(scores, gallery, probes, same).summary()


def test_the_best_few_keep_ties_in_the_gallerys_order(tmp_path):
    scores = np.array([[0.5, NAN, 0.9, 0.5, 0.5], [NAN, NAN, NAN, 0.1, NAN]])
    write_scores(tmp_path / "scores.csv", scores, "abcde", "pq", 3)
    rows = [line.split(",")[:3] for line in (tmp_path / "scores.csv").read_text().splitlines()[1:]]
    assert ["".join(row) for row in rows] == ["p1c", "p2a", "p3d", "q1d"]


def test_tables_keep_names_as_text(tmp_path):
    scores, file = np.array([[0.25, -0.5, 0.75], [NAN] * 3]), tmp_path / "scores.csv"
    names = ["=1+1", "a,b", "José"], ["@x", "/none"]
    write_scores(file, scores, *names, None)
    assert rows(file) == [
        ["probe", "'=1+1", "a,b", "José"],
        ["'@x", "0.250000", "-0.500000", "0.750000"],
        ["/none", "", "", ""],
    ]
    write_scores(file, scores, *names, 2)
    assert rows(file)[1:] == [
        ["'@x", "1", "José", "0.750000"],
        ["'@x", "2", "'=1+1", "0.250000"],
        ["/none", "", "", ""],
    ]


def test_labels(tmp_path):
    photo, file = tmp_path / "ann/07-3m.jpg", tmp_path / "who.csv"
    assert [rule(photo) for rule in RULES.values()] == ["ann", "07", None]
    file.write_text("photo,person\nann/07-3m.jpg,Ann\n07-3m.jpg,Bob\n")
    who = read_labels(file)
    assert [who(each) for each in (photo, tmp_path / "x/07-3m.jpg", tmp_path / "y.jpg")] == ["Ann", "Bob", None]
    file.write_text("a;b\n")
    with pytest.raises(ValueError, match="two cells"):
        read_labels(file)


def test_imm_people_are_identified_across_pose_and_light(fitter, data):
    photos = sorted((data / "imm").glob("2[1-4]-[135]*.jpg"))
    signatures = [Signature.of(faces[0]) for faces in fitter.fit_many(photos)]
    scores = match(signatures[::3], signatures[1::3] + signatures[2::3])
    assert scores.argmax(1).tolist() == [0, 1, 2, 3] * 2
