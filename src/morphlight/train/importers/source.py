"""Another maker's model as its files give it, in millimetres but in its own frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from morphlight.model.file import ModelError

MAX_VERTICES = 500_000


class Part(IntEnum):
    """What a vertex belongs to. `UNSEEN` is for transparent helpers, and for what lies inside the eyeballs."""

    SKIN = 0
    EYES = 1
    TEETH = 2
    TONGUE = 3
    MOUTH_INTERIOR = 4
    UNSEEN = 5


@dataclass(frozen=True)
class Joint:
    """A joint with none below it, as in linear blend skinning.

    `shifts` is how each expression mode moves it, and `correctives` how each entry of ``rotation - identity`` moves
    the vertices before they are turned. The columns of `axes` are those in which the source takes its angles.
    """

    centre: Float[Tensor, " 3"]
    weights: Float[Tensor, " V"]
    shifts: Float[Tensor, "E 3"]
    correctives: Float[Tensor, "9 V 3"]
    axes: Float[Tensor, "3 3"] = field(default_factory=lambda: torch.eye(3))


@dataclass(frozen=True)
class Source:
    """Modes are scaled to one standard deviation, and colours are sRGB from 0 to 1, with their mean first.

    `units` says which expression modes add up to each ARKit unit, if they are of that kind. A joint that is None
    doesn't change the face, and stays at rest.
    """

    name: str
    terms: str
    unit_mm: float
    mean: Float[Tensor, "V 3"]
    triangles: Int[Tensor, "F 3"]
    parts: Int[Tensor, " V"]
    identity: Float[Tensor, "K V 3"]
    expression: Float[Tensor, "E V 3"]
    units: dict[str, list[int]] | None = None
    joints: dict[str, Joint | None] = field(default_factory=dict)
    colours: Float[Tensor, "1+A V 3"] | None = None
    landmarks: Int[Tensor, " 68"] | None = None

    def __post_init__(self) -> None:
        if len(self.mean) > MAX_VERTICES or len(self.triangles) > 3 * MAX_VERTICES:
            raise ModelError(f"its mesh is past the limit of {MAX_VERTICES:,} vertices.")
        if not (len(self.identity) and len(self.triangles)):
            raise ModelError("it has no identity modes, or no triangles.")
        for what, indexes in (("triangle", self.triangles), ("landmark", self.landmarks)):
            if indexes is not None and (indexes.min() < 0 or indexes.max() >= len(self.mean)):
                raise ModelError(f"a {what} names a vertex that the mesh lacks.")


class Arrays:
    """Takes checked arrays from a file's contents. An axis with a name must be as long wherever it appears."""

    def __init__(self, contents: Mapping[str, Any]) -> None:
        self._contents = contents
        self.sizes: dict[str, int] = {}

    def numbers(self, name: str, *axes: str | int) -> Tensor:
        """Return finite numbers in single precision."""
        with np.errstate(over="ignore"):
            array = self._shaped(name, axes, "fiub").astype(np.float32)
        if not np.isfinite(array).all():
            raise ModelError(f"{name} holds numbers that are not finite.")
        return torch.from_numpy(array)

    def indexes(self, name: str, *axes: str | int) -> Tensor:
        """Return whole numbers, which MATLAB may have stored as doubles."""
        array = self._shaped(name, axes, "fiu")
        if array.dtype.kind == "f" and not (np.isfinite(array).all() and (array == array.round()).all()):
            raise ModelError(f"{name} holds numbers that are not whole.")
        return torch.from_numpy(array.astype(np.int64))

    def names(self, name: str, axis: str) -> list[str]:
        """Return a list of text."""
        return self._shaped(name, (axis,), "US").astype(str).tolist()

    def _shaped(self, name: str, axes: tuple[str | int, ...], kinds: str) -> np.ndarray:
        if name not in self._contents:
            raise ModelError(f"it lacks {name}.")
        array = np.asarray(self._contents[name])
        if array.dtype.kind not in kinds:
            raise ModelError(f"{name} holds values of the wrong type, {array.dtype}.")
        pairs = zip(axes, array.shape, strict=False)
        expected = tuple(axis if isinstance(axis, int) else self.sizes.setdefault(axis, size) for axis, size in pairs)
        if array.ndim != len(axes) or array.shape != expected:
            raise ModelError(f"{name} has the shape {array.shape}, which doesn't fit the axes {axes}.")
        return array
