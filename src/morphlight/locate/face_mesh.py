"""MediaPipe's face mesh network (Kartynnik et al. 2019). It is precise on a face that is turned by up to about 40°."""

import numpy as np
from jaxtyping import Float, UInt8

from morphlight.locate.crops import Pyramid, Window
from morphlight.locate.landmarks import MIN_PRESENCE, SURE_PRESENCE, Landmarks, motion, placed, unmirrored
from morphlight.locate.networks import Network, sigmoid

CROP_SCALE = 1.5  # MediaPipe's rule: a quarter of the face's size is free on each side

_NETWORK = Network("face_landmark.tflite", 192, black=0)
_MAX_REFINEMENTS = 3
_SETTLED_MOTION = 0.04  # of the window's side


def mesh_from(pyramid: Pyramid, start: Window) -> Landmarks:
    """Crop again around each answer until the crop stops moving: the network is most precise on a centred face."""
    window = look(pyramid, start, both_ways=False).window(CROP_SCALE)
    found = look(pyramid, window, both_ways=True)
    for _ in range(_MAX_REFINEMENTS - 1):
        previous, window = window, found.window(CROP_SCALE)
        if found.presence < MIN_PRESENCE or motion(previous, window) < _SETTLED_MOTION:
            break
        refined = look(pyramid, window, both_ways=True)
        # On a full profile the crops drift off the face instead of settling.
        if refined.presence < min(found.presence, SURE_PRESENCE):
            break
        found = refined
    return found


def mesh_near(pyramid: Pyramid, earlier: Landmarks) -> Landmarks:
    """Find a face that is about where other points put it. One look is enough unless it is off its crop's centre."""
    window = earlier.window(CROP_SCALE)
    found = look(pyramid, window, both_ways=True)
    if found.presence >= MIN_PRESENCE and motion(window, moved := found.window(CROP_SCALE)) >= _SETTLED_MOTION:
        return look(pyramid, moved, both_ways=True)
    return found


def look(pyramid: Pyramid, window: Window, *, both_ways: bool) -> Landmarks:
    """Run the network on a window, and if asked on its mirror image too."""
    crop = pyramid.crop(window, _NETWORK.resolution)
    points, logit = _run(crop)
    if both_ways:
        # The mean with the mirror image's answer is less noisy, and cancels the network's left-right bias.
        mirrored, mirrored_logit = _run(crop[:, ::-1])
        points, logit = (points + unmirrored(mirrored)) / 2, (logit + mirrored_logit) / 2
    return Landmarks(placed(points, window), sigmoid(logit).item())


def _run(crop: UInt8[np.ndarray, "192 192 3"]) -> tuple[Float[np.ndarray, "468 3"], Float[np.ndarray, "1"]]:
    coordinates, logit = _NETWORK(crop)
    return coordinates.reshape(-1, 3).astype(np.float64) / _NETWORK.resolution, logit
