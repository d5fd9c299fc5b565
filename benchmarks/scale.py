"""Times whole `morphlight` processes as the work grows. The default sizes are short; docs/scale.md gives the full ones.

python benchmarks/scale.py start | megapixels | growth | match | ray | workers [sizes] [settings]
"""

import os
import shutil
import statistics
import subprocess
import sys
from itertools import cycle, islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from common import DATA, cpu_seconds, one_core, parser, print_table
from matplotlib import cbook
from PIL import Image

import morphlight
from morphlight.run import Hints, load_results
from morphlight.run.finding import find_faces
from morphlight.run.records import to_line

PORTRAIT = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def python(*words, cores=None, **environment):
    """Run a process. Its peak is that of the largest among it and its workers."""
    # Started from a small process, since a child's peak counts what its parent held at the fork.
    launcher = (
        "import os, resource, subprocess, sys, time\n"
        f"os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{cores}])\n"
        "began = time.perf_counter()\n"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)\n"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN)\n"
        "print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"
    )
    command = [sys.executable, "-c", launcher, sys.executable, *map(str, words)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return Cost(*map(float, done.stdout.split()))


def fit(inputs, out, *settings, **options):
    shutil.rmtree(out, ignore_errors=True)
    return python("-m", "morphlight", "fit", inputs, "-o", out, *settings, **options)


def album(folder, count):
    """Copies of the Congress portraits, 225 by 275, of which the first hundred take turns."""
    folder.mkdir()
    for number, photo in enumerate(islice(cycle(sorted((DATA / "congress").glob("*.jpg"))[:100]), count)):
        shutil.copy(photo, folder / f"{number:07}.jpg")
    return folder


def show(costs):
    rows = [
        [name, f"{cost.seconds:.2f}", f"{cost.cpu_seconds:.2f}", f"{cost.peak_mb:.0f}"] for name, cost in costs.items()
    ]
    print_table(["", "Wall, s", "CPU, s", "Peak, MB"], rows)


def start(scratch, arguments):
    """One photo against `import torch`, and the same with nothing compiled yet."""
    cache = {"NUMBA_CACHE_DIR": str(scratch / "numba")}
    first = fit(PORTRAIT, scratch / "out", *arguments.overrides, **cache)
    rounds = [
        (python("-c", "import torch"), fit(PORTRAIT, scratch / "out", *arguments.overrides, **cache))
        for _ in range(arguments.repeats)
    ]
    torch, warm = (Cost(*np.median(costs, 0)) for costs in zip(*rounds, strict=True))
    show({"import torch": torch, "One photo": warm, "First run": first, "--help": python("-m", "morphlight", "--help")})
    print(f"{warm.seconds / torch.seconds:.2f} times torch; the first run adds {first.seconds - warm.seconds:.1f} s")


def megapixels(scratch, arguments):
    """One portrait at two sizes: the CPU time of reading, finding and solving, less that of Pillow's decoding."""
    one_core()
    rows = []
    for extra in ([], ["max_faces=1"]):
        fitter = morphlight.Fitter(*arguments.overrides, *extra, device="cpu")
        for size in (1, 48):
            width = round((size * 1e6 * 512 / 600) ** 0.5)
            if not (file := scratch / f"{size}.jpg").exists():
                Image.open(PORTRAIT).resize((width, width * 600 // 512)).save(file, quality=90)
            jobs = (
                lambda file=file, fitter=fitter: fitter.solve(find_faces(fitter, file, Hints()).starts)[0],
                lambda file=file: Image.open(file).load(),
            )
            jobs[0]()
            whole, decoding = (statistics.median(cpu_seconds(job) for _ in range(arguments.repeats)) for job in jobs)
            times = (f"{1000 * each:.0f}" for each in (whole, decoding, whole - decoding))
            rows.append([" ".join(extra) or "default", size, *times])
    print_table(["Settings", "Megapixels", "Whole, ms", "Decoding, ms", "The rest, ms"], rows)


def growth(scratch, arguments):
    """Ten times the photos."""
    counts = (count := arguments.photos or 100), 10 * count
    few, many = (fit(album(scratch / str(each), each), scratch / "out", *arguments.overrides) for each in counts)
    show({f"{counts[0]} photos": few, f"{counts[1]} photos": many})
    print(f"{many.seconds / few.seconds:.2f} times the time, {many.peak_mb / few.peak_mb:.3f} times the memory")


def match(scratch, arguments):
    """Stored fits against each other, beside fitting 100 photos. The fits are those 100, with noise added."""
    costs = {"Fit 100 faces": fit(album(scratch / "photos", 100), scratch / "fitted")}
    lines, random = list(load_results(scratch / "fitted").faces()), np.random.default_rng(0)
    for side in ("gallery", "probes"):
        shutil.copytree(scratch / "fitted", scratch / side, ignore=shutil.ignore_patterns("faces"))
        with (scratch / side / "results.jsonl").open("wb") as file:
            for number, line in enumerate(islice(cycle(lines), arguments.photos or 10_000)):
                identity = (line["identity"] + random.normal(0, 0.3, len(line["identity"]))).round(6).tolist()
                file.write(to_line(line | {"source": f"{scratch}/{side}/{number}_a.jpg", "identity": identity}))
    for labels, name in (("none", "Match"), ("prefix", "Match, with error rates")):
        settings = "top_k=5", f"labels={labels}"
        folders = scratch / "gallery", scratch / "probes", "-o", scratch / labels
        costs[name] = python("-m", "morphlight", "match", *folders, *settings)
    show(costs)


def ray(scratch, arguments):
    """Two one-core actors on two cores, against one on one."""
    scaling(scratch, arguments, "actors", lambda count: ["engine=ray", f"ray.actors={count}", "ray.cores=1"])


def workers(scratch, arguments):
    """The local engine on two cores, against one."""
    scaling(scratch, arguments, "workers", lambda _: [])


def scaling(scratch, arguments, noun, settings):
    """A run of a few photos tells how much of the time is the start."""
    sizes, costs = (8, arguments.photos or 200), {}
    albums = {size: album(scratch / str(size), size) for size in sizes}
    for count, size in product((1, 2), sizes):
        words = *settings(count), "device=cpu", *arguments.overrides
        costs[f"{noun}: {count}, photos: {size}"] = fit(albums[size], scratch / "out", *words, cores=count)
    show(costs)
    one_few, one, two_few, two = (cost.seconds for cost in costs.values())
    print(f"{one / two:.2f} times as fast in all, and {(one - one_few) / (two - two_few):.2f} beyond the start")


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (start, megapixels, growth, match, ray, workers)}
    command = parser(__doc__)
    command.add_argument("--photos", type=int, help="how many: for growth the smaller number, for match a side's")
    command.add_argument("--repeats", type=int, default=3)
    arguments = command.parse_intermixed_args()
    if not arguments.overrides or arguments.overrides[0] not in tasks:
        command.error(f"name one of {', '.join(tasks)}")
    with TemporaryDirectory() as scratch:
        tasks[arguments.overrides.pop(0)](Path(scratch), arguments)
