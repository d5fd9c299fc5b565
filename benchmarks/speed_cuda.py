"""A GPU's latency and throughput, on crops in memory and from files. `speed.py` runs these."""

import statistics
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from common import print_table, seconds
from scale import album, fit

import morphlight

REPEATS = 7
FEW_PHOTOS = 500


def batch_table(fitter, starts, overrides):
    """From crops on the host to judged faces on the host. The first two runs of a size load and capture."""
    on_cpu = morphlight.Fitter(*overrides, "device=cpu")
    expected, rows = on_cpu.solve(starts), []
    for size in sorted({1, 32, fitter.batch_size}):
        batch = list(islice(cycle(starts), size))
        times = [seconds(lambda batch=batch: fitter.solve(batch), fitter.device) for _ in range(2 + REPEATS)]
        taken, pairs = statistics.median(times[2:]), list(zip(fitter.solve(batch), expected, strict=False))
        pixels = max(np.abs(found.landmarks - wanted.landmarks).max() for found, wanted in pairs)
        mm = max(float((found.vertices - wanted.vertices).abs().max()) for found, wanted in pairs)
        rows.append([size, f"{1000 * taken:.1f}", f"{size / taken:,.0f}", f"{pixels:.3f} px, {mm:.3f} mm"])
    print_table([f"Batch, on {torch.cuda.get_device_name()}", "ms", "Faces a second", "Furthest from the CPU's"], rows)
    print(f"\nPeak GPU memory: {torch.cuda.max_memory_reserved() / 1e9:.1f} GB")


def files_table(count, overrides):
    """Whole `morphlight fit` processes, from JPEG files to results.jsonl."""
    with TemporaryDirectory() as scratch:
        few, many = (
            fit(album(Path(scratch, str(size)), size), Path(scratch, "out"), "output.only=jsonl", *overrides).seconds
            for size in (FEW_PHOTOS, count)
        )
    rows = [
        [f"{count:,}", f"{many:.1f}", f"{count / many:.0f}"],
        [f"Those past the first {FEW_PHOTOS}", f"{many - few:.1f}", f"{(count - FEW_PHOTOS) / (many - few):.0f}"],
    ]
    print_table(["Photos", "Seconds", "Photos a second"], rows)
