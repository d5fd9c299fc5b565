import base64
import hashlib
import json
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from numpy.testing import assert_allclose

from morphlight.cli.main import main
from morphlight.report.page import write_report
from morphlight.run import RunError, load_results

AWKWARD = "/photos/</script><script>alert(1)</script><!--$style\udcff.jpg"


class Page(HTMLParser):
    """The elements of a page as a browser would find them: tag, attributes and text."""

    def __init__(self, file):
        super().__init__()
        self.elements = []
        self.feed(file.read_text("utf-8"))
        self.data = json.loads(self.find("script")[0]["text"])

    def handle_starttag(self, tag, attrs):
        self.elements.append({"tag": tag, "text": None, **dict(attrs)})

    def handle_data(self, data):
        if self.elements and self.elements[-1]["text"] is None:
            self.elements[-1]["text"] = data

    def find(self, tag):
        return [element for element in self.elements if element["tag"] == tag]


def unpacked(packed):
    step, size, text = packed
    return step * np.frombuffer(base64.b64decode(text), f"<i{size}")


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, photo):
    folder = tmp_path_factory.mktemp("report") / "out"
    assert main(["fit", str(photo), str(folder / "missing.jpg"), "-o", str(folder), "device=cpu"]) == 1
    return folder


def edited(fitted, folder, *changes):
    shutil.copytree(fitted, folder)
    line = next(load_results(fitted).faces())
    (folder / "results.jsonl").write_text("".join(json.dumps(line | change) + "\n" for change in changes))
    return folder


def test_a_fit_ends_with_a_report_of_every_line(fitted):
    row, missing = Page(fitted / "report.html").data["rows"]
    assert (row["status"], missing["status"]) == ("ok", "unreadable")
    assert "no such file" in missing["message"]
    assert (fitted / row["preview"]).is_file()
    assert sum(map(len, row["convergence"].values())) == row["iterations"]
    assert all(costs == sorted(costs, reverse=True) for costs in row["convergence"].values())


def test_the_page_can_rebuild_the_head(fitted):
    data, results = Page(fitted / "report.html").data, load_results(fitted)
    mesh, weights = results.face(next(results.faces()), None).mesh(), unpacked(data["rows"][0]["coefficients"])
    shape, colour = (np.array([*map(unpacked, data["model"][basis])]) for basis in ("shape", "colour"))
    assert_allclose(np.r_[1, weights[: len(shape) - 1]] @ shape, mesh.vertices.ravel(), atol=0.02)
    assert_allclose((np.r_[1, weights[len(shape) - 1 :]] @ colour).clip(0, 1), mesh.colours.ravel(), atol=0.02)


def test_names_stay_text_and_damage_stays_in_its_line(fitted, tmp_path):
    changes = {"source": AWKWARD, "message": AWKWARD, "preview": None}, {"identity": None}
    page = Page(write_report(edited(fitted, tmp_path / "<b>", *changes)))
    awkward, damaged = page.data["rows"]
    assert (len(page.find("script")), page.find("b")) == (2, [])
    assert awkward["source"] == awkward["message"] == AWKWARD
    assert len(unpacked(awkward["landmarks"])) == 2 * 68
    assert damaged["status"] == "error"


def test_the_policy_allows_only_the_pages_own_code_and_no_network(fitted):
    page = Page(fitted / "report.html")
    (policy,) = (meta["content"] for meta in page.find("meta") if "http-equiv" in meta)
    assert policy.startswith("default-src 'none'")
    assert not re.search(r"http|\*|unsafe", policy)
    for element in (page.find("script")[1], *page.find("style")):
        assert base64.b64encode(hashlib.sha256(element["text"].encode()).digest()).decode() in policy
    assert [each.get("src", each.get("href")) for each in page.elements if {"src", "href"} & set(each)] == ["data:,"]


def test_someone_elses_report_is_left_alone(fitted, tmp_path):
    folder = edited(fitted, tmp_path / "out", {})
    (folder / "report.html").write_text("mine")
    with pytest.raises(RunError, match="not morphlight's"):
        write_report(folder)
    assert (folder / "report.html").read_text() == "mine"
