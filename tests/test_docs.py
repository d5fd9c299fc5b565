"""Runs what the manual shows: each page's blocks in their order, in a folder with the inputs that they name."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import layouts
import pytest
from aia_scenes import LAMPS, drawn_face, save
from PIL import Image

from morphlight.cli.main import main
from morphlight.io.video import Frame, VideoWriter

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These need a download, a GPU, a cluster or training data, and have only their flags and settings checked.
NOT_HERE = re.compile(r"model=(ict|gnm|\w+/model\.)|device=cuda|engine=ray|model train|MORPHLIGHT_DATA")
PICTURES = [
    "photo.jpg", "a.jpg", "b.jpg", "ann.jpg", "bob.jpg", "probe.jpg", "img (1).jpg", "photos/a.jpg", "holiday/a.jpg",
    "new-photos/a.jpg", "people/ann/a.jpg", "people/bob/a.jpg", "gallery/a.jpg", "probes/a.jpg",
]  # fmt: skip


def blocks_of(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def make_inputs(code, photo, model):
    for name in map(Path, PICTURES):
        name.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, name)
    Path("more.txt").write_text("photo.jpg\n")
    for name in set(re.findall(r"\w+\.mp4", code)):
        with Path(name).open("wb") as file:
            video = VideoWriter(file)
            for index in range(3):
                video.add(Frame(index, index / 25, Image.open(photo)))
            video.close()
    if "my_faces" in code:
        for person in range(4):
            save(drawn_face(person), Path(f"my_faces/{person}.png"))
        for azimuth, elevation in LAMPS:
            save(drawn_face(0, (azimuth, elevation)), Path(f"light_stage/A{-azimuth:+04}E{elevation:+03}.png"))
    for name in set(re.findall(r"\w+\.pkl", code)):
        head = layouts.Head(model, model.any_region("teeth", "tongue") == 0)
        layouts.write_flame(Path(name), layouts.flame_arrays(head))


def run_shell(code):
    """morphlight runs in this process, which saves its start. Installers and servers are left out."""
    for command in re.findall(r"cat > .*?^END$|[^\n]+", code.replace("\\\n", " "), re.MULTILINE | re.DOTALL):
        if command.startswith("cat > "):
            subprocess.run(["sh", "-c", command], check=True)
        elif command.startswith("morphlight "):
            words = shlex.split(command, comments=True)[1:]
            assert main([*words, "--cfg", "job"] if NOT_HERE.search(command) else words) == 0, command


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)], ids=lambda page: page.name)
def test_a_pages_commands_run(page, photo, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_inputs("".join(code for _, code in blocks_of(page)), photo, model)
    names = {}
    for language, code in blocks_of(page):
        if language == "sh":
            run_shell(code)
        else:
            exec(compile(code, page.name, "exec"), names)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            assert not anchor or anchor in anchors_of(target), (page.name, name, anchor)
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}) |" not in PAGES[0].read_text()] == []
