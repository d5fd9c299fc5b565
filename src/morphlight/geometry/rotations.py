"""Head rotations: ``diag(1, -1, -1) @ Ry(yaw) @ Rx(pitch) @ Rz(roll)``, with angles in radians."""

import torch
from jaxtyping import Float
from torch import Tensor


def rotation_from_angles(angles: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3 3"]:
    """Return the rotation from the head frame to the camera frame, given yaw, pitch and roll."""
    sin_yaw, sin_pitch, sin_roll = angles.sin().unbind(-1)
    cos_yaw, cos_pitch, cos_roll = angles.cos().unbind(-1)
    entries = [
        cos_yaw * cos_roll + sin_yaw * sin_pitch * sin_roll,
        sin_yaw * sin_pitch * cos_roll - cos_yaw * sin_roll,
        sin_yaw * cos_pitch,
        -cos_pitch * sin_roll,
        -cos_pitch * cos_roll,
        sin_pitch,
        sin_yaw * cos_roll - cos_yaw * sin_pitch * sin_roll,
        -sin_yaw * sin_roll - cos_yaw * sin_pitch * cos_roll,
        -cos_yaw * cos_pitch,
    ]
    return torch.stack(entries, -1).unflatten(-1, (3, 3))


def angles_from_rotation(rotation: Float[Tensor, "*batch 3 3"]) -> Float[Tensor, "*batch 3"]:
    """Invert `rotation_from_angles`, with the pitch within a quarter turn."""
    yaw = torch.atan2(rotation[..., 0, 2], -rotation[..., 2, 2])
    pitch = torch.atan2(rotation[..., 1, 2], torch.hypot(rotation[..., 1, 0], rotation[..., 1, 1]))
    roll = torch.atan2(-rotation[..., 1, 0], -rotation[..., 1, 1])
    return torch.stack([yaw, pitch, roll], -1)


def rotation_axes(angles: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3 3"]:
    """Return, as columns, the camera-frame axes that yaw, pitch and roll turn the head about."""
    yaw = angles[..., 0]
    zero = torch.zeros_like(yaw)
    yaw_axis = torch.stack([zero, zero - 1, zero], -1)
    pitch_axis = torch.stack([yaw.cos(), zero, yaw.sin()], -1)
    return torch.stack([yaw_axis, pitch_axis, rotation_from_angles(angles)[..., 2]], -1)


def rotation_towards(ray: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3 3"]:
    """Return the shortest rotation that takes the optical axis onto a ray in front of the camera."""
    x, y, z = (ray / ray.norm(dim=-1, keepdim=True)).unbind(-1)
    k = 1 / (1 + z)
    entries = [1 - k * x * x, -k * x * y, x, -k * x * y, 1 - k * y * y, y, -x, -y, z]
    return torch.stack(entries, -1).unflatten(-1, (3, 3))


def angle_between(first: Float[Tensor, "*batch 3 3"], second: Float[Tensor, "*batch 3 3"]) -> Float[Tensor, "*batch"]:
    """Return the geodesic angle between rotations."""
    # The chord form stays accurate near zero, where the arc cosine of the trace does not.
    return 2 * torch.asin((torch.linalg.matrix_norm(first - second) / 8**0.5).clamp(max=1))
