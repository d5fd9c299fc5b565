"""Checks exported GLB files with Khronos's validator and in headless Blender.

    npm install gltf-validator
    python benchmarks/export.py RESULTS -o DIR

Run it where node finds that package. It checks each photo's faces, and the last frame of each person of a video.
DIR/sheet.png shows the photo, Blender's render from the file's camera, and the head turned with two shape keys set.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np
from common import one_core, print_table
from PIL import Image, ImageOps
from scipy import ndimage

from morphlight.export import Maps
from morphlight.export.folder import export_results
from morphlight.export.parts import parts_of
from morphlight.report.preview import contact_sheet
from morphlight.run import load_results, reread_photo
from morphlight.settings.compose import compose
from morphlight.settings.export import ExportSettings

VALIDATE = """
const bytes = new Uint8Array(require("fs").readFileSync(process.argv[1]));
require("gltf-validator").validateBytes(bytes).then((report) => console.log(JSON.stringify(report.issues)));
"""
TILE = (300, 300)


def validate(file):
    issues = json.loads(subprocess.run(["node", "-e", VALIDATE, file], capture_output=True, check=True).stdout)
    for message in issues["messages"][:5]:
        print(file, message)
    return issues["numErrors"], issues["numWarnings"]


def outline_error(drawn, expected):
    """How far, in pixels, the furthest disputed pixel lies from a pixel that the fit gives the same value."""
    distance = ndimage.distance_transform_edt(expected) + ndimage.distance_transform_edt(~expected)
    return distance[drawn != expected].max(initial=0)


def tiles(stem, record):
    photo, drawn = reread_photo(record).convert("RGBA"), Image.open(f"{stem}-camera.png")
    turned = Image.alpha_composite(Image.new("RGBA", TILE, "dimgrey"), Image.open(f"{stem}-turned.png"))
    return [ImageOps.pad(each.crop(drawn.getbbox()), TILE) for each in (photo, Image.alpha_composite(photo, drawn))] + [
        turned
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results")
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()
    one_core()
    results, folder = load_results(arguments.results), arguments.output.resolve()
    began = time.process_time()
    products = list(export_results(results, compose(ExportSettings), folder, overwrite=True))
    print(f"{(time.process_time() - began) / len(products):.2f} s of one core for each of {len(products)} files")

    last = {(record["source"], record["face"]): record for record in results.faces()}
    records = {folder / product.files[0]: last[product.source, product.face] for product in products}
    jobs = [
        {"glb": str(file), "stem": str(file.with_suffix("")), "size": line["image_size"], "time": line["time"] or 0}
        for file, line in records.items()
    ]
    (folder / "jobs.json").write_text(json.dumps(jobs))
    script = Path(__file__).with_name("blender_render.py")
    blender = ["blender", "-b", "-t", "1", "--python-exit-code", "1", "-P", script, "--", folder / "jobs.json"]
    subprocess.run(blender, check=True, stdout=subprocess.DEVNULL)

    rows, pictures = [], []
    for job, (file, record) in zip(jobs, records.items(), strict=True):
        face, seen = results.face(record, None), json.loads(file.with_suffix(".json").read_text())
        expected = face.scene.camera.project(face.vertices)[0, parts_of(results.model)[0].vertices].numpy()
        drawn = np.asarray(Image.open(f"{job['stem']}-camera.png"))[..., 3] > 127
        rows.append(
            [
                file.name,
                f"{file.stat().st_size / 1e6:.1f}",
                "{}, {}".format(*validate(file)),
                " × ".join(f"{1000 * side:.0f}" for side in seen["dimensions"]),
                f"{np.degrees(np.arccos(min(seen['up'][2], 1))):.1f}",
                len(seen["shape_keys"]),
                f"{max(abs(seen['shape_keys'][name] - value) for name, value in face.expression.items()):.5f}",
                f"{seen['moved_mm']:.0f}",
                f"{np.linalg.norm(seen['pixels'] - expected, axis=1).max():.3f}",
                f"{outline_error(drawn, Maps.of(face)['mask'] > 0):.1f}",
            ]
        )
        pictures += tiles(job["stem"], record)
    print(f"Blender {seen['version']}: {', '.join(seen['objects'])}")
    header = ["File", "MB", "Errors, warnings", "Width × depth × height, mm", "Tilt, °", "Shape keys", "Weight error"]
    print_table([*header, "Keys move, mm", "Worst vertex, px", "Worst outline pixel"], rows)
    contact_sheet(pictures, 6).save(folder / "sheet.png")


if __name__ == "__main__":
    main()
