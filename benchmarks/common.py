"""What the benchmarks share: their arguments, the measures of shape and pose, and tables."""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits
from trimesh.triangles import closest_point

from morphlight.geometry.mesh import scatter_points, triangle_areas
from morphlight.geometry.procrustes import align

DATA = Path(os.environ.get("MORPHLIGHT_DATA", Path(__file__).parents[2] / "shared/data"))
ALIGNMENT_LANDMARKS = [33, 36, 39, 42, 45, 48, 54]
ICP_STEPS = 30


def parser(description):
    arguments = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    arguments.add_argument("overrides", nargs="*", help="settings, as for `morphlight fit`")
    return arguments


def one_core():
    torch.set_num_threads(1)
    threadpool_limits(1)


def cpu_seconds(job):
    """The processor time that a call takes, over all threads: other programs disturb it less than the clock's."""
    began = time.process_time()
    job()
    return time.process_time() - began


def seconds(job, device):
    """The processor's time on the CPU, and the clock's on a GPU."""
    if device.type == "cpu":
        return cpu_seconds(job)
    torch.cuda.synchronize(device)
    began = time.perf_counter()
    job()
    torch.cuda.synchronize(device)
    return time.perf_counter() - began


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)


def shape_error(vertices, triangles, landmarks, scan):
    """The median scan-to-mesh distance in mm, after a similarity from seven landmarks and then ICP."""
    vertices, triangles = torch.as_tensor(vertices).double(), torch.as_tensor(triangles)
    points = torch.from_numpy(scan["points"]).double()
    placement = align(*(torch.as_tensor(each[ALIGNMENT_LANDMARKS]).double() for each in (landmarks, scan["landmarks"])))
    areas = triangle_areas(vertices, triangles)
    samples = scatter_points(areas + areas.median(), 60_000)
    tree = KDTree(samples.interpolate(vertices, triangles), balanced_tree=False)
    corners = vertices[triangles[samples.triangle]].numpy()

    def nearest(candidates):
        queries = ((points - placement.translation) @ placement.rotation / placement.scale).numpy()
        near = tree.query(queries, [*range(1, candidates + 1)])[1]
        found = closest_point(corners[near.ravel()], queries.repeat(candidates, 0)).reshape(*near.shape, 3)
        best = np.nanargmin(np.linalg.norm(found - queries[:, None], axis=2), 1)
        return torch.from_numpy(found[np.arange(len(found)), best])

    for _ in range(ICP_STEPS):
        placement = align(nearest(1), points)
    return float((placement(nearest(8)) - points).norm(dim=1).median())


def pose_errors(fitted, true):
    """Each geodesic angle in degrees, after removing the one constant offset between the two head frames."""
    offsets = Rotation.from_matrix(np.array(fitted)).inv() * Rotation.from_matrix(np.array(true))
    return np.degrees((offsets * offsets.mean().inv()).magnitude())


def angle_degrees(first, second):
    cosine = np.dot(first, second) / np.linalg.norm(first) / np.linalg.norm(second)
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))
