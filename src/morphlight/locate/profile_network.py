"""The project's own landmark network: the face mesh's 468 points, hidden ones too, each with its error.

It knows heads that face the picture's right, from the front to past the profile, and is shown the others mirrored.
A small encoder and decoder give a 12 × 12 map. Each point attends to its own part of the map, which places it, and
reads from there a correction, its depth and its error.
"""

from itertools import pairwise
from pathlib import Path

import safetensors.torch
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from morphlight.locate.landmarks import POINTS

RESOLUTION = 96
# The side of a crop, as a multiple of the points' longer extent.
CROP_SCALE = 1.3
PACKAGED = Path(__file__).with_name("profile.safetensors")

_CELLS, _READ = RESOLUTION // 8, 22
_TYPICAL_SIGMA = 0.02


class _Layer(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class _Residual(nn.Module):
    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_Layer(channels, channels) for _ in range(depth))

    def forward(self, features: Float[Tensor, "B C H W"]) -> Float[Tensor, "B C H W"]:
        change = features = features.relu()
        for number, layer in enumerate(self.layers):
            change = layer(change.relu() if number else change)
        return (features + change).relu()


class ProfileNetwork(nn.Module):
    """From square sRGB crops to points and their errors, in units of the crop's side, from its top-left corner."""

    def __init__(self) -> None:
        super().__init__()
        widths, depths = (24, 40, 64, 96, 128), (1, 2, 2, 2)
        self.stem = _Layer(3, widths[0], stride=2)
        self.down = nn.ModuleList(
            nn.Sequential(_Layer(inputs, outputs, stride=2), _Residual(outputs, depth))
            for (inputs, outputs), depth in zip(pairwise(widths), depths, strict=True)
        )
        fine, middle, coarse = widths[2:]
        self.summary = nn.Sequential(
            _Layer(coarse, _READ, 1), nn.ReLU(), nn.Flatten(), nn.Linear(_READ * (_CELLS // 4) ** 2, coarse)
        )
        self.narrow = nn.ModuleList([_Layer(coarse, middle, 1), _Layer(middle, fine, 1)])
        self.up = nn.ModuleList([_Residual(middle, 1), _Residual(fine, 2)])
        self.attention = nn.Linear(fine, POINTS, bias=False)
        self.values = nn.Linear(fine, _READ)
        self.readout = nn.Parameter(0.02 * torch.randn(POINTS, _READ + 1, 4))
        centres = (torch.arange(_CELLS) + 0.5) / _CELLS
        self.cells: Float[Tensor, "cells 2"]
        self.register_buffer("cells", torch.cartesian_prod(centres, centres).flip(1), persistent=False)

    def forward(self, crops: Float[Tensor, "B 3 S S"]) -> tuple[Float[Tensor, "B P 3"], Float[Tensor, "B P"]]:
        """Return x, y and depth, which grows away from the camera, and the standard deviation of x and y."""
        centred = crops - crops.mean((1, 2, 3), keepdim=True)
        spread = centred.square().mean((1, 2, 3), keepdim=True).sqrt()
        levels = [self.stem((centred / (spread + 0.02)).contiguous(memory_format=torch.channels_last)).relu()]
        for stage in self.down:
            levels.append(stage(levels[-1]))
        features = levels.pop()
        features = features + self.summary(features)[..., None, None]
        for narrow, stage in zip(self.narrow, self.up, strict=True):
            features = stage(levels.pop() + functional.interpolate(narrow(features), scale_factor=2.0))
        features = features.flatten(2).mT
        weights = (self.attention.weight @ features.mT).softmax(2)
        read = weights @ torch.cat([self.cells.expand(len(crops), -1, -1) - 0.5, self.values(features)], 2)
        extra = torch.einsum("bpc,pco->bpo", read[..., 2:], self.readout[:, 1:]) + self.readout[:, 0]
        points = torch.cat([0.5 + read[..., :2] + 0.03 * extra[..., :2], 0.2 * extra[..., 2:3]], 2)
        return points, _TYPICAL_SIGMA * extra[..., 3].exp()

    def save(self, path: Path) -> None:
        """Write the weights in half precision."""
        weights = {name: values.cpu().contiguous() for name, values in self.state_dict().items()}
        halved = {name: values.half() if values.is_floating_point() else values for name, values in weights.items()}
        safetensors.torch.save_file(halved, path)

    @classmethod
    def load(cls, path: Path = PACKAGED) -> "ProfileNetwork":
        """Read a network for use only: each batch normalisation is folded into its convolution."""
        # Making a network draws random weights, which must not disturb the caller's random numbers.
        with torch.random.fork_rng([]):
            network = cls().float().eval()
        network.load_state_dict(safetensors.torch.load_file(path))
        for layer in [module for module in network.modules() if isinstance(module, _Layer)]:
            convolution, normalisation = layer
            assert isinstance(convolution, nn.Conv2d)
            assert isinstance(normalisation, nn.BatchNorm2d)
            layer[0], layer[1] = fuse_conv_bn_eval(convolution, normalisation), nn.Identity()
        return network.requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
