"""Where a fit's time goes, and how much of the machine the solver uses. `speed.py` runs these."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from common import print_table, seconds
from scale import python
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

import morphlight
from morphlight.fit import stages
from morphlight.fit.objective import Objective
from morphlight.io.images import as_picture
from morphlight.run.finishing import finish_face, wanted_files
from morphlight.run.records import to_line
from morphlight.solver import minimise

SOLVER_PARTS = {
    "Rasterise": [(morphlight.Renderer, "rasterise"), (morphlight.Renderer, "shadows")],
    "Jacobian, gradient and JᵀJ": [(Objective, "linearise"), (minimise, "with_old_normal")],
    "Solve": [(minimise, "bounded_step"), (stages, "covariance")],
}
MATRIX_SIDES = {"cpu": 1024, "cuda": 8192}


def stage_table(fitter, paths, copies, overrides):
    """Each face is solved in a batch of so many `copies` of the photos. Graphs are off, so parts can be timed."""
    spent = Counter()

    def timed(name, function, device=fitter.device):
        def call(*arguments, **keywords):
            results = []
            spent[name] += seconds(lambda: results.append(function(*arguments, **keywords)), device)
            return results[0]

        return call

    pictures = [timed("Decode", as_picture)(path) for path in paths]
    starts = [start for picture in pictures for start in timed("Detect and crop", fitter.find)(picture)]
    with ExitStack() as patches:
        patches.enter_context(patch.object(fitter.runner.replay, "enabled", False))
        fitter.solve(starts * copies)
        for name, places in SOLVER_PARTS.items():
            for owner, function in places:
                patches.enter_context(patch.object(owner, function, timed(name, getattr(owner, function))))
        faces = timed(rest := "The rest of the solver: edges, occlusion, first light, verdict", fitter.solve)(
            starts * copies
        )
    spent[rest] -= sum(spent[name] for name in SOLVER_PARTS)
    for name in (*SOLVER_PARTS, rest):
        spent[name] /= copies

    with TemporaryDirectory() as folder:

        def write(face, kinds):
            finished = finish_face(face, kinds)
            Path(folder, "face").write_bytes(b"".join([to_line(finished.fields), *finished.files.values()]))

        write(faces[0], files := wanted_files(fitter.settings))
        for face in faces[: len(starts)]:
            timed("Write the result alone", write)(face, [])
            timed("Write it with a mesh and a preview", write)(face, files)

    start_up = python("-c", f"import morphlight; morphlight.Fitter(*{overrides})").seconds
    rows = [[name, f"{1000 * total / len(starts):.2f}"] for name, total in spent.items()]
    print_table(["Stage", "ms a face"], [["Start-up, once", f"{1000 * start_up:.0f}"], *rows])


class Traffic(TorchDispatchMode):
    """Counts operators that do work, the bytes of their inputs and outputs, and the matrix products' arithmetic."""

    operators = size = flops = 0

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        result = operator(*arguments, **keywords or {})
        if not operator.is_view:
            tensors = [part for part in tree_leaves((arguments, result)) if isinstance(part, torch.Tensor)]
            self.operators += 1
            self.size += sum(min(part.nbytes, part.untyped_storage().nbytes()) for part in tensors)
        if count := flop_registry.get(operator.overloadpacket):
            self.flops += count(*arguments, out_val=result)
        return result


def rate_table(fitter, starts):
    """The solver's matrix products a second, beside those of one large product; and the work in a step."""
    device, size = fitter.device, min(fitter.runner.chunk_size, fitter.batch_size)
    starts = (starts * size)[:size]
    matrix = torch.randn(side := MATRIX_SIDES[device.type], side, device=device)
    peak = 2 * side**3 / min(seconds(lambda: matrix @ matrix, device) for _ in range(5))
    taken = min(seconds(lambda: fitter.solve(starts), device) for _ in range(5))
    with patch.object(fitter.runner.replay, "enabled", False), Traffic() as traffic:
        fitter.solve(starts)
    rate, steps = traffic.flops / taken, sum(stage.steps for stage in fitter.settings.preset.stages.values())
    rows = [
        ["The machine's matrix rate, single precision", f"{peak / 1e9:,.0f} GFLOP/s"],
        ["The solver's, over its whole time", f"{rate / 1e9:,.0f} GFLOP/s, {rate / peak:.0%}"],
        ["Operators a step, set-up included", f"{traffic.operators / steps:.0f}"],
        ["Read and written by them, a face and step", f"{traffic.size / steps / len(starts) / 1e6:.1f} MB"],
    ]
    print_table([f"A batch of {len(starts)}", ""], rows)
