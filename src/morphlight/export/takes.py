"""Gathers the frames of one person in one video."""

import hashlib
from operator import itemgetter

import numpy as np
from jaxtyping import Float

from morphlight.export.asset import Motion
from morphlight.export.lamp import TOWARDS_CAMERA
from morphlight.run.records import Record
from morphlight.run.results import Results, fit_digest

# The skin comes from the best frame in each range of yaw of this many degrees.
_VIEW_DEGREES = 15


class Take:
    """Keeps a few numbers of every frame, and the whole line of only the few that give the skin."""

    def __init__(self, results: Results) -> None:
        self._results, self._hash = results, hashlib.sha256()
        self._rows: list[tuple[float | Float[np.ndarray, "..."], ...]] = []
        self._best: dict[int, Record] = {}

    def add(self, record: Record) -> None:
        """Take in a line that holds a fit."""
        scene, view = self._results.scene(record), round(record["pose"]["yaw"] / _VIEW_DEGREES)
        parts = scene.camera.rotation, scene.camera.translation, scene.camera.focal, scene.expression
        direction = np.array(record["light"]["direction"] or TOWARDS_CAMERA, float)
        best = min(record, self._best.get(view, record), key=_fault)
        self._rows.append((float(record["time"]), *(part[0].numpy().copy() for part in parts), direction))
        self._best[view] = best
        self._hash.update(fit_digest(record).encode())

    @property
    def digest(self) -> str:
        """A hash that changes with any frame's fit."""
        return self._hash.hexdigest()

    def key_frames(self) -> list[Record]:
        """Return the lines that give the skin, first the good one that is nearest to frontal."""
        return sorted(self._best.values(), key=lambda line: (line["status"] != "ok", abs(line["pose"]["yaw"])))

    def motion(self) -> Motion:
        """Return all the frames."""
        return Motion(*map(np.array, zip(*sorted(self._rows, key=itemgetter(0)), strict=True)))


def _fault(record: Record) -> tuple[bool, float]:
    return record["status"] != "ok", record["pixel_error"] or 0
