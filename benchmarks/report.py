"""Drives report.html in headless Chromium, from disk, and times it.

    python benchmarks/report.py RESULTS -o DIR [--faces 10000]

DIR must be new. It gets the results' lines, repeated under other names, their report, and screenshots.
"""

import argparse
import json
import os
import shutil
import time
from itertools import cycle, islice
from pathlib import Path

from common import cpu_seconds, one_core, print_table
from playwright.sync_api import sync_playwright

from morphlight.report.page import write_report
from morphlight.run import load_results
from morphlight.run.records import to_line

AWKWARD_NAME = "<script>document.title='ran'<!--\"&$x.jpg"
FLAGS = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]
# The time that an action takes, including the layout that it causes.
TIMED = "{ const began = performance.now(); %s; document.body.offsetHeight; performance.now() - began }"
CHANGE = "Object.assign(window['%s'], {value: '%s'}).dispatchEvent(new Event('input', {bubbles: true}))"
JUMP = "scroller.scrollTop = grid.offsetHeight / 2; scroller.dispatchEvent(new Event('scroll'))"


def repeat_results(results, folder, count):
    """Give each line a preview file of its own, so that the browser's cache doesn't flatter it."""
    shutil.copytree(results.folder, folder)
    with (folder / results.file.name).open("wb") as file:
        for number, record in enumerate(islice(cycle(results.records()), count)):
            name = AWKWARD_NAME if number == 0 else f"{number}-{Path(record['source']).name}"
            line = record | {"source": f"/photos/{name}"}
            if record["preview"]:
                line["preview"] = f"faces/{number} #é.jpg"
                os.link(folder / record["preview"], folder / line["preview"])
            file.write(to_line(line))


def card_texts(page, child):
    return page.locator(f".card > :nth-child({child})").all_text_contents()


def check_grid(page, lines):
    assert card_texts(page, 2)[0].startswith(AWKWARD_NAME)
    page.select_option("#order", "worst")
    assert card_texts(page, 3)[0].endswith(f"{max(line['pixel_error'] or 0 for line in lines):.3f}")
    page.uncheck("input[name=ok]")
    assert page.inner_text("#count").startswith(f"{sum(line['status'] != 'ok' for line in lines)} of")
    assert not any(text.startswith("ok") for text in card_texts(page, 3))
    page.check("input[name=ok]")
    page.fill("#least-error", "0.05")
    assert page.inner_text("#count").startswith(f"{sum((line['pixel_error'] or 0) >= 0.05 for line in lines)} of")
    page.fill("#least-error", "")
    page.fill("#search", "<SCRIPT>")
    page.click(".card")
    assert page.inner_text("#count").startswith("1 of")
    assert page.text_content("#source") == f"/photos/{AWKWARD_NAME}"
    assert page.title() != "ran"
    page.fill("#search", "")
    page.select_option("#order", "input")


def check_head(page):
    pictures, box = [], page.locator("#head").bounding_box()

    def look():
        pictures.append(page.evaluate("document.getElementById('head').toDataURL()"))

    look()
    page.mouse.move(box["x"] + 100, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 135, box["y"] + 100, steps=2)
    page.mouse.up()
    look()
    page.locator("input[name=azimuth]").fill("70")
    look()
    page.uncheck("input[name=skin]")
    look()
    assert len(set(pictures)) == 4, "turning, relighting and the skin must each change the picture"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--faces", type=int, default=10_000)
    arguments = parser.parse_args()
    one_core()
    results, folder = load_results(arguments.results), arguments.output.resolve()
    repeat_results(results, folder, arguments.faces)
    model, file = results.model, folder / "report.html"
    rows = [["Writing the report, processor time", f"{cpu_seconds(lambda: write_report(folder, model)):.2f} s"]]
    rows.append(["Its size", f"{file.stat().st_size / 1e6:.1f} MB"])

    problems, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True)
        page.on("console", lambda message: problems.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        # The browser's own start is not the page's.
        page.goto((folder / "summary.json").as_uri())
        page.screenshot()
        began = time.perf_counter()
        page.goto(file.as_uri(), wait_until="domcontentloaded")
        rows.append(["Opening, until the grid is laid out", f"{time.perf_counter() - began:.1f} s"])
        page.wait_for_load_state()
        page.wait_for_selector("#head")
        rows.append(["Opening, until pictures and head are shown", f"{time.perf_counter() - began:.1f} s"])
        page.screenshot(path=folder / "opened.png")
        actions = {
            "Sorting by error": CHANGE % ("order", "worst"),
            "Sorting by name": CHANGE % ("order", "name"),
            "Filtering by name": CHANGE % ("search", "1"),
            "Clearing the filter": CHANGE % ("search", ""),
            "Jumping to the middle": JUMP,
            "Opening a face": "document.querySelector('.card:has([data-status=ok])').click()",
        }
        rows += [[name, f"{page.evaluate(TIMED % action):.0f} ms"] for name, action in actions.items()]
        rows.append(["Thumbnails in the page", page.locator(".card").count()])
        page.select_option("#order", "input")
        check_grid(page, [json.loads(line) for line in (folder / results.file.name).open()])
        check_head(page)
        page.screenshot(path=folder / "turned.png")
        rows.append(["Chromium", browser.version])
    outside = [url for url in requests if not url.startswith((folder.as_uri(), "data:"))]
    rows += [["Console errors", len(problems)], ["Requests beyond the folder", len(outside)]]
    print_table([f"{arguments.faces} lines", ""], rows)
    if problems or outside:
        raise SystemExit("\n".join(problems + outside))


if __name__ == "__main__":
    main()
