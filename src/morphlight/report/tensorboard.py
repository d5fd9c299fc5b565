"""A fit in TensorBoard: the solver's steps, the pictures and the mesh of the first few faces, and a run's figures."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch.utils.tensorboard import SummaryWriter

from morphlight.fit.face import Face
from morphlight.report.preview import panels
from morphlight.solver.minimise import Progress

# A good fit's differences are too faint to see unscaled.
_RESIDUAL_GAIN = 4


@dataclass(frozen=True)
class Step:
    """One face's figures after one solver step."""

    stage: str
    scalars: dict[str, float]


class Steps:
    """A solver callback that keeps the steps of a batch's first `rows` faces."""

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self._steps: dict[int, list[Step]] = defaultdict(list)

    def __call__(self, stage: str, progress: Progress) -> None:
        """Keep one step."""
        columns = {f"cost/{name}": term for name, term in progress.terms.items()}
        columns |= {"cost/total": progress.cost, "damping": progress.damping, "gain_ratio": progress.gain}
        for row, taken in enumerate(progress.steps[: self._rows].tolist()):
            # A face that has converged stands still while the rest of its batch goes on.
            if taken > sum(step.stage == stage for step in self._steps[row]):
                self._steps[row].append(Step(stage, {name: float(values[row]) for name, values in columns.items()}))

    def of(self, row: int) -> list[Step]:
        """Return one face's steps."""
        return self._steps.get(row, [])


class FitLog:
    """Writes the event file of one run, with room for so many faces."""

    def __init__(self, folder: Path, faces: int) -> None:
        self._writer = SummaryWriter(str(folder))
        self._limit, self._logged = faces, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def new_steps(self) -> Steps | None:
        """Return the callback for the next batch, or None once the log is full."""
        return Steps(self._limit - self._logged) if self._logged < self._limit else None

    def add_steps(self, name: str, steps: Sequence[Step]) -> str | None:
        """Log a face's steps and return its tag, if there is still room."""
        if self._logged == self._limit:
            return None
        tag = f"{self._logged}-{name}"
        self._logged += 1
        for number, step in enumerate(steps, 1):
            for title, value in step.scalars.items():
                self._writer.add_scalar(f"{tag}/{title}", value, number)
            if number == 1 or step.stage != steps[number - 2].stage:
                self._writer.add_text(f"{tag}/stage", step.stage, number)
        return tag

    def add_face(self, name: str, face: Face, steps: Sequence[Step]) -> None:
        """Log a face, if there is still room."""
        if (tag := self.add_steps(name, steps)) is None:
            return
        drawn = panels(face)
        residual = _RESIDUAL_GAIN * (drawn.rerender - drawn.photo).abs()
        for title, picture in {"target": drawn.photo, "render": drawn.rerender, "residual": residual}.items():
            self._writer.add_image(f"{tag}/{title}", picture.nan_to_num().clamp(0, 1), face.iterations)
        mesh = face.mesh()
        vertices, colours, triangles = (
            torch.from_numpy(part)[None] for part in (mesh.vertices, mesh.colours, mesh.triangles)
        )
        self._writer.add_mesh(f"{tag}/mesh", vertices, (255 * colours).byte(), triangles, global_step=face.iterations)

    def add_summary(self, settings: Mapping[str, Any], metrics: Mapping[str, float]) -> None:
        """Log the settings and figures by which the HParams tab compares the runs of a sweep."""
        plain = {key: value if isinstance(value, int | float) else str(value) for key, value in settings.items()}
        self._writer.add_hparams(plain, dict(metrics), run_name=".")
