"""Makes each ARKit unit out of a source's own expression modes and joints, so that every fit is one of its faces."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation
from torch import Tensor

from morphlight.train.importers.source import Part, Source

# The carried units are trusted like so many independent points, each this far off.
_POINTS, _SIGMA_MM = 1500, 0.7
_JOINT_SIGMA, _PROBE, _STEPS = 0.5, 1e-3, 5


@dataclass(frozen=True)
class Units:
    """Each unit's movement of the kept vertices, in the source's frame; and its coefficients and joint angles."""

    movements: Float[Tensor, "U V 3"]
    coefficients: Float[Tensor, "U E"]
    joints: dict[str, Float[Tensor, "U 3"]]


def units_of(
    source: Source,
    kept: Int[Tensor, " V"],
    names: Sequence[str],
    wanted: Float[Tensor, "U V 3"],
    weights: Float[Tensor, " V"],
) -> Units:
    """Return the source's own units if it has any, else its nearest likenesses of those `wanted`, else just those."""
    modes, count = source.expression[:, kept].double(), len(source.expression)
    if source.units is not None:
        coefficients = modes.new_zeros(len(names), count)
        for row, name in enumerate(names):
            coefficients[row, source.units.get(name, [])] = 1
        # ICT-FaceKit's units move the lids, and leave the eyeballs for a rig to turn.
        eyeballs = (source.parts[kept] == Part.EYES)[:, None]
        return Units(torch.where(eyeballs, wanted, torch.tensordot(coefficients, modes, 1)), coefficients, {})
    if not count:
        return Units(wanted, modes.new_zeros(len(names), 0), {})

    moving = {name: joint for name, joint in source.joints.items() if joint}

    def moved(values: Float[Tensor, "N unknowns"]) -> Float[Tensor, "N V 3"]:
        angles = values[:, count:].unflatten(1, (len(moving), 3)).unbind(1)
        return posed(source, kept, values[:, :count], dict(zip(moving, angles, strict=True))) - source.mean[kept]

    probes = _PROBE * torch.eye(count + 3 * len(moving), dtype=torch.float64)[count:]
    slopes = torch.cat([modes, moved(probes) / _PROBE])
    weighted = (slopes * (weights / weights.sum() * _POINTS / _SIGMA_MM**2)[:, None]).flatten(1)
    prior = torch.cat([torch.ones(count), torch.full((len(probes),), _JOINT_SIGMA**-2)])
    normal = weighted @ slopes.flatten(1).T + torch.diag(prior)
    values = modes.new_zeros(len(names), len(prior))
    # The slopes at rest serve throughout, since no unit turns a joint by much more than half a radian.
    for _ in range(_STEPS if moving else 1):
        values = values + torch.linalg.solve(
            normal, (wanted - moved(values)).flatten(1) @ weighted.T - prior * values, left=False
        )
    joints = {name: values.new_zeros(len(names), 3) for name in source.joints}
    for (name, joint), turns in zip(moving.items(), values[:, count:].split(3, 1), strict=False):
        joints[name] = turns @ joint.axes.double()
    return Units(moved(values), values[:, :count], joints)


def posed(
    source: Source, kept: Int[Tensor, " V"], coefficients: Float[Tensor, "N E"], angles: dict[str, Float[Tensor, "N 3"]]
) -> Float[Tensor, "N V 3"]:
    """Return the mean head with an expression, and with joints turned by axis-angle vectors."""
    vertices = source.mean[kept] + torch.tensordot(coefficients, source.expression[:, kept].double(), 1)
    turns = [
        (joint, torch.from_numpy(Rotation.from_rotvec(angles[name].numpy()).as_matrix()) - torch.eye(3))
        for name, joint in source.joints.items()
        if joint
    ]
    for joint, turn in turns:
        vertices = vertices + torch.tensordot(turn.flatten(1), joint.correctives[:, kept].double(), 1)
    result = vertices
    for joint, turn in turns:
        centre = joint.centre + coefficients @ joint.shifts.double()
        result = result + joint.weights[kept, None] * ((vertices - centre[:, None]) @ turn.mT)
    return result
