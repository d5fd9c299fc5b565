"""Reading pictures between their pixels."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional


def sample_unit(image: Float[Tensor, "B C H W"], grid: Float[Tensor, "B 2 N"], mode: str = "bilinear") -> Tensor:
    """Read (B, C, N) values where the picture spans [-1, 1]. Outside it, the border's values go on."""
    # With border padding, torch's backward pass on the CPU reads out of bounds at a NaN, and the process dies.
    grid = grid.to(image.dtype).nan_to_num(-2, 2, -2)
    return functional.grid_sample(image, grid.mT[:, None], mode, "border", align_corners=False)[:, :, 0]


def sample_pixels(
    image: Float[Tensor, "B C H W"], pixels: Float[Tensor, "B 2 N"], mode: str = "bilinear"
) -> Float[Tensor, "B C N"]:
    """Read values at pixel positions, the top-left pixel's centre being (0, 0)."""
    height, width = image.shape[-2:]
    x, y = (pixels + 0.5).unbind(1)
    return sample_unit(image, torch.stack([x * (2 / width) - 1, y * (2 / height) - 1], 1), mode)


def sample_texture(texture: Float[Tensor, "B C H W"], uv: Float[Tensor, "B 2 N"]) -> Float[Tensor, "B C N"]:
    """Read values at texture coordinates, where v runs upwards as in OBJ files."""
    u, v = uv.unbind(1)
    return sample_unit(texture, torch.stack([2 * u - 1, 1 - 2 * v], 1))


def pixel_grid(size: tuple[int, int], like: Tensor) -> Float[Tensor, "2 HW"]:
    """Return the x and y of every pixel of a picture of this height and width, row by row."""
    rows, columns = (torch.arange(side, dtype=like.dtype, device=like.device) for side in size)
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy")).flatten(1)
