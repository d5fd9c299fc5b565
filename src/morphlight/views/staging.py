"""Turns what a user asks for into a pose, an expression and a light."""

import math
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import TypeAlias

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.geometry.camera import Camera
from morphlight.geometry.rotations import angles_from_rotation, rotation_from_angles, rotation_towards
from morphlight.model.morphable import MorphableModel
from morphlight.render.phong import Phong

# A name, or a lamp's azimuth and elevation in degrees.
Lighting: TypeAlias = str | tuple[float, float]
Expression: TypeAlias = str | Mapping[str, float]
Angles: TypeAlias = tuple[float | None, float | None, float | None]

# Left and right are the picture's: the side that the nose turns to, or that the light comes from.
VIEWS: dict[str, Angles] = {
    "frontal": (0, 0, 0),
    "fitted": (None, None, None),
    "left": (-35, 0, 0),
    "right": (35, 0, 0),
    "left_profile": (-85, 0, 0),
    "right_profile": (85, 0, 0),
    "shape": (None, None, None),
    "turntable": (0, 0, 0),
}
LAMPS = {
    "neutral": (0, 0),
    "front": (0, 0),
    "left": (-55, 15),
    "right": (55, 15),
    "top": (0, 55),
    "bottom": (0, -40),
    "studio": (-30, 30),
}
EXPRESSIONS: dict[str, dict[str, float]] = {
    "neutral": {},
    "smile": {"mouthSmileLeft": 0.7, "mouthSmileRight": 0.7, "cheekSquintLeft": 0.3, "cheekSquintRight": 0.3},
    "surprise": {"jawOpen": 0.3, "browInnerUp": 0.7, "browOuterUpLeft": 0.7, "browOuterUpRight": 0.7},
}
_NEUTRAL_AMBIENT = 0.6
_JAW_ENDS = [0, 16]


def lamp_direction(lighting: Lighting) -> Float[Tensor, "1 3"]:
    """Return the unit vector towards a lamp. Positive azimuth is to the picture's right, and elevation is above."""
    if isinstance(lighting, str) and lighting not in LAMPS:
        raise ValueError(f"There is no light {lighting!r}. Use fitted, {', '.join(LAMPS)}, or (azimuth, elevation).")
    angles = LAMPS[lighting] if isinstance(lighting, str) else lighting
    if len(angles) != 2 or not all(map(math.isfinite, angles)):
        raise ValueError("A lamp needs a finite azimuth and elevation.")
    azimuth, elevation = map(math.radians, angles)
    level = math.cos(elevation)
    return torch.tensor([[level * math.sin(azimuth), -math.sin(elevation), -level * math.cos(azimuth)]])


def lamp_parameters(light: Phong, lighting: Lighting, ambient: float) -> Float[Tensor, "1 L"]:
    """Return one white lamp and ambient light, which sum to 1 on skin that faces the lamp."""
    if not 0 <= ambient <= 1:
        raise ValueError("A lamp needs an ambient share from 0 to 1.")
    share = torch.tensor([_NEUTRAL_AMBIENT if lighting == "neutral" else float(ambient)])
    return light.from_lamp(lamp_direction(lighting), 1 - share, share)


def expression_weights(
    model: MorphableModel, fitted: Float[Tensor, "1 E"], expression: Expression
) -> Float[Tensor, "1 E"]:
    """Return a named expression, or the fitted one with some units set."""
    if expression == "fitted":
        return fitted
    if isinstance(expression, str):
        if expression not in EXPRESSIONS:
            raise ValueError(f"There is no expression {expression!r}. Use fitted, {', '.join(EXPRESSIONS)}, or units.")
        return expression_weights(model, torch.zeros_like(fitted), EXPRESSIONS[expression])
    weights, names = fitted.clone(), model.info.expression_names
    for name, weight in expression.items():
        if name not in names:
            likely = get_close_matches(name, names) or names[:3]
            raise ValueError(f"The model has no expression unit {name!r}. It has {', '.join(likely)} and others.")
        least, most = model.expression_bounds[:, names.index(name)].tolist()
        if not least <= weight <= most:
            raise ValueError(f"{name} must be from {least:g} to {most:g}, not {weight}.")
        weights[0, names.index(name)] = weight
    return weights


def pivot(model: MorphableModel) -> Float[Tensor, " 3"]:
    """Return the point between the ears that a head is turned about, so that its outline stays in place."""
    landmarks = model.landmarks.interpolate(model.mean_shape, model.triangles)
    between_ears = landmarks[_JAW_ENDS].mean(0)
    return torch.stack([between_ears[0], landmarks[:, 1].mean(), between_ears[2] - 10])


def turned(camera: Camera, about: Float[Tensor, " 3"], angles: Angles) -> Camera:
    """Turn the head where it stands. Angles count from the line of sight, and None keeps the fitted one."""
    place = camera.transform(about[None, None])[:, 0]
    sight = rotation_towards(place)
    fitted: Sequence[float] = angles_from_rotation(sight.mT @ camera.rotation)[0].tolist()
    radians = [old if new is None else math.radians(new) for new, old in zip(angles, fitted, strict=True)]
    if not all(map(math.isfinite, radians)):
        raise ValueError(f"Yaw, pitch and roll must be finite, not {angles}.")
    rotation = sight @ rotation_from_angles(torch.tensor([radians]))
    return Camera(rotation, place - rotation @ about, camera.focal, camera.centre)


def centred(camera: Camera, about: Float[Tensor, " 3"], span_mm: float, size: int) -> Camera:
    """Aim the camera at a point of the head, and zoom until a square picture spans `span_mm` there."""
    place = camera.transform(about[None, None])[:, 0]
    rotation, distance = rotation_towards(place).mT @ camera.rotation, place.norm(dim=1)
    translation = distance[:, None] * torch.tensor([0.0, 0, 1]) - rotation @ about
    return Camera(rotation, translation, distance * size / span_mm, torch.full((1, 2), (size - 1) / 2))
