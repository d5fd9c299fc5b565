"""Between illumination coefficients and the direction of the light, by regression on the lighting examples."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

_FEWEST_EXAMPLES = 6
_RIDGE = 0.003


class LightMap(nn.Module):
    """Two linear maps, in the frame of the upright face: coefficients to direction, and harmonics to coefficients."""

    to_direction: Float[Tensor, "L+1 3"]
    from_harmonics: Float[Tensor, "8 L"]

    def __init__(self, to_direction: Tensor, from_harmonics: Tensor) -> None:
        super().__init__()
        self.register_buffer("to_direction", to_direction)
        self.register_buffer("from_harmonics", from_harmonics)

    @classmethod
    def learn(
        cls, found: Float[Tensor, "B L"], changes: Float[Tensor, "B L"], directions: Float[Tensor, "B 3"]
    ) -> "LightMap | None":
        """Learn from the examples whose direction is known, if there are enough.

        `found` are their coefficients as a fit would find them, and `changes` those less the frontal picture's.
        """
        known = directions.isfinite().all(1)
        if known.sum() < _FEWEST_EXAMPLES:
            return None
        to_direction = _regression(functional.pad(found[known], (0, 1), value=1), directions[known])
        return cls(to_direction, _regression(_harmonics(directions[known]), changes[known]))

    def direction(self, illumination: Float[Tensor, "B L"]) -> Float[Tensor, "B 3"]:
        """Return unit vectors towards the light."""
        return functional.normalize(functional.pad(illumination, (0, 1), value=1) @ self.to_direction, dim=1)

    def illumination(self, direction: Float[Tensor, "B 3"]) -> Float[Tensor, "B L"]:
        """Return the coefficients of lights in these directions."""
        return _harmonics(direction) @ self.from_harmonics


def _harmonics(direction: Float[Tensor, "B 3"]) -> Float[Tensor, "B 8"]:
    """The first two bands, shifted so that all are zero for a light at the camera."""
    x, y, z = direction.unbind(1)
    return torch.stack([x, y, z + 1, x * y, x * z, y * z, x * x, y * y], 1)


def _regression(inputs: Float[Tensor, "B P"], outputs: Float[Tensor, "B Q"]) -> Float[Tensor, "P Q"]:
    normal = inputs.T @ inputs / len(inputs) + _RIDGE * torch.eye(inputs.shape[1]).to(inputs)
    return torch.linalg.solve(normal, inputs.T @ outputs / len(inputs))
