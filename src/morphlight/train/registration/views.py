"""Views of a mesh from far away."""

import math

import torch
from jaxtyping import Bool, Float, Int
from scipy.spatial.transform import Rotation
from torch import Tensor

from morphlight.geometry.sampling import sample_pixels
from morphlight.render.rasterise import rasterise
from morphlight.render.renderer import Fragments

_FAR = 1e4


def turned_towards(directions: Float[Tensor, "N 3"]) -> Float[Tensor, "N 3 3"]:
    """Return rotations that bring each direction to +z, and keep +y upwards."""
    x, y, z = directions.double().T
    angles = torch.stack([-torch.atan2(x, z), torch.atan2(y, torch.hypot(x, z))], 1)
    return torch.from_numpy(Rotation.from_euler("yx", angles.numpy()).as_matrix())


def all_round(count: int) -> Float[Tensor, "N 3"]:
    """Spread directions evenly over the sphere, from +z to -z."""
    index = torch.arange(count, dtype=torch.float64)
    z, angle = 1 - 2 * index / (count - 1), index * math.pi * (3 - 5**0.5)
    return torch.stack([(1 - z * z).sqrt() * angle.cos(), (1 - z * z).sqrt() * angle.sin(), z], 1)


def on_screen(points: Float[Tensor, "N 3"], width: float, size: int) -> Float[Tensor, "1 N 3"]:
    """Look down the z axis at a square of this width about the origin."""
    middle = (size - 1) / 2
    return (points * points.new_tensor([1, -1, -1]) * (size / width) + points.new_tensor([middle, middle, _FAR]))[None]


def seen(vertices: Float[Tensor, "V 3"], triangles: Int[Tensor, "F 3"], width: float, size: int) -> Fragments:
    """Return what each pixel of `on_screen` shows."""
    screen = on_screen(vertices, width, size).float()
    return Fragments.of(rasterise(screen, triangles, (size, size), "builtin"), screen, triangles)


def exposed(vertices: Float[Tensor, "V 3"], triangles: Int[Tensor, "F 3"], normals: Tensor) -> Bool[Tensor, " V"]:
    """Tell which vertices of a head, in millimetres, a scanner sees: not those in the mouth, sockets and creases."""
    size, width, views = 400, 400.0, torch.zeros(len(vertices))
    centred = vertices - vertices.mean(0)
    for rotation in turned_towards(all_round(24)):
        screen = on_screen(centred @ rotation.T, width, size).float()
        depth = rasterise(screen, triangles, (size, size), "builtin").depth.clamp(max=1e9)
        nearest = sample_pixels(depth[None], screen[..., :2].mT, "nearest")[0, 0]
        views += (screen[0, :, 2] < nearest + 1.2) & (normals @ rotation[2] > 0.3)
    return views >= 2
