"""A face's unknowns as one flat vector: light, pose, expression, identity, albedo.

Identity and albedo come last, where the solver can share them between photos. The pose is yaw, pitch and roll, the
pixel of the head's origin, and the logarithms of the scale (pixels a millimetre) and of the distance. Each has an
effect of its own: a change of distance alters the perspective, and neither moves the face nor changes its size.
"""

from itertools import accumulate

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.prior import Gaussian, Prior
from morphlight.geometry.camera import Camera
from morphlight.geometry.rotations import angles_from_rotation, rotation_axes, rotation_from_angles
from morphlight.model.morphable import MorphableModel, Scene
from morphlight.render.light import Light
from morphlight.settings.schema import Block, Stage


class Layout:
    """Where each block of unknowns lies in the vector."""

    def __init__(self, model: MorphableModel, light: Light) -> None:
        self.sizes: dict[Block, int] = {
            "light": len(light.neutral),
            "pose": 7,
            "expression": len(model.expression_basis),
            "identity": len(model.identity_basis),
            "albedo": len(model.albedo_basis),
        }
        self.slices = slices_of(self.sizes)
        self.size = sum(self.sizes.values())
        self.log_distance = self.slices["pose"].stop - 1

    def scene(self, parameters: Float[Tensor, "B P"], centre: Float[Tensor, "B 2"]) -> Scene:
        """Unpack vectors, given each camera's principal point."""
        light, pose, expression, identity, albedo = parameters.split(list(self.sizes.values()), 1)
        return Scene(identity, expression, albedo, camera_from_pose(pose, centre), light)

    def pack(self, scene: Scene) -> Float[Tensor, "B P"]:
        """Invert `scene`."""
        return torch.cat(
            [scene.light, pose_from_camera(scene.camera), scene.expression, scene.identity, scene.albedo], 1
        )

    def free_sizes(self, stage: Stage) -> dict[Block, int]:
        """Return how many leading unknowns of each block a stage solves for."""
        limits = {"identity": stage.identity_modes, "albedo": stage.albedo_modes}
        limited = {block: len(range(size)[: limits.get(block)]) for block, size in self.sizes.items()}
        return {block: size * (block in stage.free) for block, size in limited.items()}

    def columns(self, free: dict[Block, int]) -> list[int]:
        """List the columns of the unknowns that `free_sizes` counts."""
        return [self.slices[block].start + index for block, size in free.items() for index in range(size)]

    def joint_prior(self, prior: Prior) -> Gaussian:
        """Lay the prior's blocks out along the vector."""
        like = prior.blocks["light"].mean
        joint = Gaussian(like.new_zeros(self.size), like.new_zeros(self.size, self.size), like.new_zeros(self.size))
        places = {"log_distance": slice(self.log_distance, self.log_distance + 1)} | dict(self.slices.items())
        for name, block in prior.blocks.items():
            place = places[name]
            joint.mean[place], joint.precision[place, place], joint.sparsity[place] = vars(block).values()
        return joint


def slices_of(sizes: dict[Block, int]) -> dict[Block, slice]:
    """Lay blocks end to end."""
    return {
        block: slice(end - size, end)
        for (block, size), end in zip(sizes.items(), accumulate(sizes.values()), strict=True)
    }


def camera_from_pose(pose: Float[Tensor, "B 7"], centre: Float[Tensor, "B 2"]) -> Camera:
    """Return the camera that a pose stands for."""
    scale, distance = pose[:, 5:].exp().split(1, 1)
    translation = torch.cat([(pose[:, 3:5] - centre) / scale, distance], 1)
    return Camera(rotation_from_angles(pose[:, :3]), translation, (scale * distance)[:, 0], centre)


def pose_from_camera(camera: Camera) -> Float[Tensor, "B 7"]:
    """Invert `camera_from_pose`."""
    scale = camera.pixels_per_mm[:, None]
    origin = camera.centre + camera.translation[:, :2] * scale
    return torch.cat([angles_from_rotation(camera.rotation), origin, scale.log(), camera.translation[:, 2:].log()], 1)


def pose_jacobian(pose: Float[Tensor, "B 7"], camera: Camera) -> Float[Tensor, "B 7 7"]:
    """Return how the pose (columns) changes the camera's turn, translation and focal length (rows)."""
    jacobian = pose.new_zeros(len(pose), 7, 7)
    jacobian[:, :3, :3] = rotation_axes(pose[:, :3])
    jacobian[:, 3, 3] = jacobian[:, 4, 4] = 1 / camera.pixels_per_mm
    jacobian[:, 3:5, 5] = -camera.translation[:, :2]
    jacobian[:, 5, 6] = camera.translation[:, 2]
    jacobian[:, 6, 5:] = camera.focal[:, None]
    return jacobian
