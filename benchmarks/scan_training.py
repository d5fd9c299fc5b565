"""Trains a model on scans of random ICT-FaceKit heads, and measures how well it reproduces heads that it has not seen.

Each head is meshed anew, as a range scanner would: on a grid of directions with a random spacing, with 0.05 mm of
noise and no back. It is saved in a random pose and unit, without colour. An unseen scan is registered, and the model's
modes are fitted to that by least squares. The surface error is the shape error of the other benchmarks, against the
true head's face. The vertex error is the RMS distance over the face from the registered vertices, so it counts sliding.
"""

from pathlib import Path

import numpy as np
import torch
import trimesh
from common import one_core, parser, print_table, shape_error
from registration import random_placement

import morphlight
from morphlight.geometry.mesh import scatter_points, triangle_areas
from morphlight.render.rasterise import rasterise
from morphlight.render.renderer import Fragments
from morphlight.settings.compose import compose
from morphlight.settings.models import ScanSettings
from morphlight.train.identity import importance_of, similarity_motions
from morphlight.train.importers.first_use import located
from morphlight.train.importers.importing import read_source
from morphlight.train.importers.source import Part
from morphlight.train.registration.register import register
from morphlight.train.registration.scan import read_scan
from morphlight.train.scans import train_on_scans

NARROW_FACE = 6706  # the first so many vertices, by ICT-FaceKit's README
NOISE_MM, LONGEST_EDGE_MM = 0.05, 12


def scanned(vertices, triangles, random):
    x, y, z = (vertices - torch.tensor(random.normal([0, 0, 10], 3))).T
    step, around, up = np.radians(random.uniform(0.7, 1.1)), torch.atan2(x, z), torch.atan2(y, torch.hypot(x, z))
    rows, columns = int(2.4 / step), int(5 / step)
    screen = torch.stack([(around + 2.5) / step, (1.2 - up) / step, 1e4 - (x * x + y * y + z * z).sqrt()], 1)[
        None
    ].float()
    triangles = triangles[(around[triangles].abs() < 2.7).all(1)]
    hits = Fragments.of(rasterise(screen, triangles, (rows, columns)), screen, triangles)
    points = hits.interpolate(vertices[None].float(), triangles)[0].T.double()
    points += torch.tensor(random.normal(0, NOISE_MM, points.shape))
    at = torch.arange(rows * columns).view(rows, columns)
    a, b, c, d = at[:-1, :-1], at[1:, :-1], at[1:, 1:], at[:-1, 1:]
    grid = torch.stack([a, b, c, a, c, d], -1).view(-1, 3)
    short = ((points[grid] - points[grid.roll(1, 1)]).norm(dim=2) < LONGEST_EDGE_MM).all(1)
    return points, grid[short & hits.covered.flatten()[grid].all(1)]


def reproduced(model, vertices, modes):
    """Return the model's nearest head, and its RMS distance."""
    regions = dict(zip(model.info.region_names, model.region_weights, strict=True))
    shares = importance_of(model.mean_shape, model.triangles, regions).double()[:, None]
    root, mean = (shares / shares.sum()).sqrt(), model.mean_shape.double()
    basis = torch.cat([model.identity_basis[:modes].double(), similarity_motions(mean)])
    amounts = torch.linalg.lstsq((basis * root).flatten(1).T, ((vertices - mean) * root).view(-1, 1)).solution[:, 0]
    head = mean + torch.tensordot(amounts, basis, 1)
    return head, float(((head - vertices) * root).norm())


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--ict", default="ict", help="its folder (default: download it)")
    arguments.add_argument("-o", "--output", type=Path, required=True, help="a folder for the scans and the model")
    arguments.add_argument("--scans", type=int, default=60)
    arguments.add_argument("--unseen", type=int, default=10)
    options = arguments.parse_args()
    one_core()
    settings, source = compose(ScanSettings, options.overrides), read_source(located(options.ict))
    outer = source.triangles[(source.parts[source.triangles] <= Part.EYES).all(1)]
    face = scatter_points(triangle_areas(source.mean, outer) * (outer < NARROW_FACE).all(1), 3000)
    random, files, truths = np.random.default_rng(0), [], []
    options.output.mkdir(parents=True, exist_ok=True)
    for number in range(options.scans + options.unseen):
        head = source.mean + torch.tensordot(
            torch.tensor(random.normal(size=len(source.identity))).float(), source.identity, 1
        )
        points, triangles = scanned(head.double(), outer, random)
        files.append(options.output / f"scan{number:03}.{('ply', 'obj', 'glb')[number % 3]}")
        trimesh.Trimesh(random_placement(random)(points), triangles, process=False).export(files[-1])
        truths.append({"points": face.interpolate(head, outer).numpy(), "landmarks": head[source.landmarks]})
    file, used = train_on_scans(files[: options.scans], options.output / "model", settings, print)
    trained, default = morphlight.load_model(file), morphlight.load_model()
    print(f"{used} of {options.scans} scans were registered, and give {len(trained.identity_basis)} modes")

    heads = [register(read_scan(each), default, settings.registration).vertices for each in files[options.scans :]]
    rows = []
    for title, model, modes in [("Trained", trained, None), ("Its mean", trained, 0), ("The default", default, None)]:
        fits, slips = zip(*(reproduced(model, head, modes) for head in heads), strict=True)
        errors = [
            shape_error(fit, model.triangles, model.landmarks.interpolate(fit, model.triangles), truth)
            for fit, truth in zip(fits, truths[options.scans :], strict=True)
        ]
        rows.append([title, f"{np.mean(errors):.2f}", f"{max(errors):.2f}", f"{np.mean(slips):.2f}"])
    print_table(["", "Surface error, mm", "The worst head's", "Vertex error, mm"], rows)


if __name__ == "__main__":
    main()
