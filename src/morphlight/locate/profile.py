"""Runs the profile network on a turned face. It works on the CPU, so that no device or batch can sway a start."""

from functools import cache

import numpy as np
import torch

from morphlight.locate.crops import Pyramid, Window
from morphlight.locate.landmarks import (
    MIN_PRESENCE,
    MIRROR_ORDER,
    SURE_PRESENCE,
    Landmarks,
    motion,
    placed,
    unmirrored,
)
from morphlight.locate.profile_network import CROP_SCALE, RESOLUTION, ProfileNetwork

_MAX_LOOKS = 3
_SETTLED_MOTION = 0.07  # of the window's side
# The presence that goes with a mean error of the points, as a share of the crop's side.
_DOUBTS, _PRESENCES = (0.0, 0.021, 0.04, 0.09), (1.0, SURE_PRESENCE, MIN_PRESENCE, 0.0)

_network = cache(ProfileNetwork.load)


def profile_from(pyramid: Pyramid, window: Window, facing_left: bool) -> Landmarks:
    """Find the points of a face that is roughly in a window, cropping again until the crop settles."""
    found = _look(pyramid, window, facing_left)
    for _ in range(_MAX_LOOKS - 1):
        previous, window = window, found.window(CROP_SCALE)
        if not found.presence or motion(previous, window) < _SETTLED_MOTION:
            break
        found = _look(pyramid, window, facing_left)
    return found


def profile_near(pyramid: Pyramid, earlier: Landmarks) -> Landmarks:
    """Find a face that is about where other points put it."""
    return profile_from(pyramid, earlier.window(CROP_SCALE), earlier.yaw < 0)


@torch.inference_mode()
@torch.autocast("cpu", enabled=False)
def _look(pyramid: Pyramid, window: Window, facing_left: bool) -> Landmarks:
    crop = pyramid.crop(window, RESOLUTION)[:, :: -1 if facing_left else 1].astype(np.float32) / 255
    points, sigma = (each[0].double().numpy() for each in _network()(torch.from_numpy(crop).permute(2, 0, 1)[None]))
    if facing_left:
        points, sigma = unmirrored(points), sigma[MIRROR_ORDER]
    presence = float(np.interp(sigma.mean(), _DOUBTS, _PRESENCES))
    return Landmarks(placed(points, window), presence, 1.0, sigma * window.side)
