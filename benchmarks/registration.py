"""Registration of three real scans: as they come, and in random poses and units.

The distance is from points spread over the registered face, moved to the scan's nearest, back to the registered mesh.
A triangle is folded if it has turned by over a right angle from the mean head's. Since the registration undoes those,
creases are counted too: edges of the face whose two triangles turn against each other by a right angle more than on
the mean head. The spread is each vertex's RMS distance from its own mean place over the poses, at the face's median.
"""

import time

import numpy as np
import torch
from common import DATA, one_core, parser, print_table
from scans import SCANS
from scipy.spatial.transform import Rotation

import morphlight
from morphlight.geometry.mesh import mesh_edges, scatter_points, triangle_areas
from morphlight.geometry.procrustes import Similarity
from morphlight.settings.compose import compose
from morphlight.settings.models import ScanSettings
from morphlight.train.registration.nearest import Nearest, triangle_normals
from morphlight.train.registration.register import folded, register
from morphlight.train.registration.scan import read_scan


def random_placement(random):
    """Any rotation, a unit from metres to micrometres, and a shift of a few heads."""
    scale, rotation = 10 ** random.uniform(-3, 3), Rotation.random(random_state=random).as_matrix()
    return Similarity(*map(torch.tensor, (np.float64(scale), rotation, 500 * scale * random.normal(size=3))))


def face_weights(model):
    return (model.region("face") > 0.9) * (model.region("skin") > 0.5) * (model.region("sampling") > 0)


def creases(model, vertices):
    edges = mesh_edges(model.triangles)
    sides = edges.sides[face_weights(model)[edges.ends].all(1)]
    now, before = (
        triangle_normals(each, model.triangles)[sides].prod(1).sum(1).clamp(-1, 1).acos()
        for each in (vertices, model.mean_shape.double())
    )
    return int((now - before > np.pi / 2).sum())


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--poses", type=int, default=3, help="random ones, besides the file's own")
    options = arguments.parse_args()
    one_core()
    settings, model = compose(ScanSettings, options.overrides).registration, morphlight.load_model()
    triangles, face, random, rows = model.triangles, face_weights(model), np.random.default_rng(0), []
    points = scatter_points(triangle_areas(model.mean_shape, triangles) * face[triangles].all(1), 5000)
    for name, (file, _, millimetres, _) in SCANS.items():
        results, seconds = [], []
        for pose in range(options.poses + 1):
            began, scan = time.process_time(), read_scan(DATA / "scans" / name / file)
            results.append(register(scan.moved(random_placement(random)) if pose else scan, model, settings))
            seconds.append(time.process_time() - began)
        to_mm, distances = millimetres / float(results[0].placement.scale), []
        for result in results:
            scan = result.scan
            on_scan = Nearest(scan.vertices, scan.triangles)(points.interpolate(result.vertices, triangles))
            distances.append(
                Nearest(result.vertices, triangles).distances(on_scan.interpolate(scan.vertices, scan.triangles))
            )
        distances = torch.stack(distances) * to_mm
        spread = torch.stack([result.vertices[face] for result in results]).var(0).sum(1).sqrt().median() * to_mm
        rows.append(
            [
                name,
                f"{distances.median(1).values.max():.2f}",
                f"{distances.quantile(0.95, 1).max():.2f}",
                max(int(folded(result.vertices, model.mean_shape.double(), triangles).sum()) for result in results),
                max(creases(model, result.vertices) for result in results),
                f"{spread:.2f}",
                f"{max(seconds):.1f}",
            ]
        )
    print_table(["The worst pose", "Median, mm", "95th percentile", "Folded", "Creases", "Spread, mm", "Seconds"], rows)


if __name__ == "__main__":
    main()
