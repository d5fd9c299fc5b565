"""Time a face, beside menpofit's AAM on the same pictures and starts: CPU time, on one thread each.

Both are trained on IMM's types 1 and 2 of people 1-20, and fit types 1 and 5 of people 21-40 from starts 20 pixels off
in x and y. Pictures are decoded beforehand. menpofit needs an environment of its own:

    uv venv menpo && uv pip install --python menpo/bin/python menpofit setuptools "numpy==1.26.*" "scipy<1.14"
    python benchmarks/aia_speed.py --menpofit menpo/bin/python
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from aia_common import DISPLACEMENT, imm, parser, train_settings, trained
from common import print_table

from morphlight.aia.evaluation import displaced_starts
from morphlight.aia.relighting import relit_examples

PEOPLE, ROUNDS = 20, 3


def timed(work):
    """The median CPU time of a few rounds, after one to warm up; and the result."""
    seconds = []
    for _ in range(ROUNDS + 1):
        began = time.process_time()
        result = work()
        seconds.append(time.process_time() - began)
    return float(np.median(seconds[1:])), result


def menpofit(python, training, tests, starts):
    def grey(examples):
        return np.stack([np.array(example.image.convert("L")) for example in examples])

    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "pictures.npz")
        points = np.stack([example.points for example in training])
        np.savez(file, training=grey(training), points=points, tests=grey(tests), starts=np.stack(starts))
        one_thread = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
        command = [python, "-W", "ignore", Path(__file__).with_name("aia_menpofit.py"), file, str(ROUNDS)]
        return json.loads(subprocess.run(command, env=one_thread, stdout=subprocess.PIPE, check=True).stdout)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--menpofit", type=Path, metavar="PYTHON", help="an interpreter that has menpofit")
    options = arguments.parse_args()
    torch.set_num_threads(1)
    settings = train_settings(*options.overrides)
    (frontal, outlines), (smiling, _), (spot_lit, _) = imm(1), imm(2), imm(5)
    training, tests = frontal[:PEOPLE] + smiling[:PEOPLE], frontal[PEOPLE:] + spot_lit[PEOPLE:]
    lighting = list(relit_examples(frontal[:PEOPLE], settings.resolution, settings.lighting).values())
    fitter = trained(training, lighting, settings, outlines, ["device=cpu", *options.fit])
    pictures, mean = [test.image for test in tests], fitter.model.shape.mean
    starts = [displaced_starts(mean, test.points, DISPLACEMENT)[number % 4] for number, test in enumerate(tests)]

    results = {
        "AIA, one face at a time": timed(
            lambda: [fitter.fit(*pair)[0].landmarks for pair in zip(pictures, starts, strict=True)]
        ),
        "AIA, in a batch": timed(lambda: [faces[0].landmarks for faces in fitter.fit_many(pictures, starts)]),
    }
    peers = menpofit(options.menpofit, training, tests, starts) if options.menpofit else {}
    quickest_peer, rows = min((seconds for seconds, _ in peers.values()), default=np.nan), []
    for name, (seconds, points) in (results | peers).items():
        errors = np.linalg.norm(np.array(points) - [test.points.numpy() for test in tests], axis=2).reshape(2, -1)
        times = f"{1000 * seconds / len(tests):.1f}", f"{quickest_peer / seconds:.1f}"
        rows.append([name, *times, *(f"{error:.2f}" for error in errors.mean(1))])
    print_table(["", "ms a face", "Times as fast as menpofit's quickest", "Pt-pt, type 1", "Pt-pt, type 5"], rows)


if __name__ == "__main__":
    main()
