"""From a fit with an imported model to the coefficients that its source's own tools take."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from jaxtyping import Float
from pydantic import Field

Number = Annotated[float, Field(ge=-1e6, le=1e6)]
Vector = Annotated[list[Number], Field(min_length=3, max_length=3)]
ModeCount = Annotated[int, Field(ge=0, le=10_000)]


@dataclass(frozen=True)
class Native:
    """How an imported model lies in its source.

    A source's point `p` is at ``rotation @ p * unit_mm + translation`` in the head frame. Identity and albedo modes
    are the source's leading ones. Each expression unit is a row of `expression`, which holds the source's
    coefficients, and of each joint's axis-angle vectors. `vertices` numbers the model's vertices as the source does.
    """

    model: str
    unit_mm: Annotated[float, Field(ge=1e-6, le=1e6)]
    rotation: Annotated[list[Vector], Field(min_length=3, max_length=3)]
    translation: Vector
    identity_modes: ModeCount
    albedo_modes: ModeCount
    expression: list[list[Number]]
    joints: dict[str, list[Vector]]
    vertices: list[int]

    def suits(self, identity_modes: int, units: int, albedo_modes: int) -> bool:
        """Tell whether this can describe a model of these sizes."""
        tables = [self.expression, *self.joints.values()]
        return (
            all(len(table) == units and len({len(row) for row in table}) == 1 for table in tables)
            and identity_modes <= self.identity_modes
            and (albedo_modes <= self.albedo_modes or not self.albedo_modes)
        )

    def coefficients(
        self,
        identity: Float[np.ndarray, " K"],
        expression: Float[np.ndarray, " E"],
        albedo: Float[np.ndarray, " A"],
        rotation: Float[np.ndarray, "3 3"],
        translation: Float[np.ndarray, " 3"],
    ) -> dict[str, Any]:
        """Restate a fit. The new rotation and translation take the source's points to the camera, in its own unit."""
        return {
            "model": self.model,
            "identity": np.pad(identity, (0, self.identity_modes - len(identity))),
            "expression": expression @ np.array(self.expression) if self.expression[0] else None,
            "albedo": np.pad(albedo, (0, self.albedo_modes - len(albedo))) if self.albedo_modes else None,
            "joints": {name: expression @ np.array(turns) for name, turns in self.joints.items()},
            "rotation": rotation @ np.array(self.rotation),
            "translation": (rotation @ np.array(self.translation) + translation) / self.unit_mm,
        }
