"""Refines a pose on the distance between the edges of the photo and of a render (thesis section 3.4)."""

import math
from dataclasses import replace
from functools import cache

import scipy
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn import functional

from morphlight.costs.surface import shrunk
from morphlight.fit.target import Targets
from morphlight.fit.terms import Terms
from morphlight.geometry.camera import Camera
from morphlight.geometry.rotations import angles_from_rotation, rotation_from_angles
from morphlight.io.point_names import LANDMARK_NAMES
from morphlight.model.morphable import Scene
from morphlight.settings.schema import StartSettings

_CANNY_THRESHOLDS = (0.12, 0.25)
_SHRINK = 2
# The compared rectangle reaches this far beyond the landmarks: from just above the brows to just below the chin.
_MARGIN_MM = 8.0
# A step each way in yaw and in pitch.
MOVES = ((1, 0), (-1, 0), (0, 1), (0, -1))


def turned_about(camera: Camera, pivot: Float[Tensor, "B 3"], degrees: Float[Tensor, "B 2"]) -> Camera:
    """Add to the yaw and the pitch, holding still a point that is given in the camera frame."""
    rotation = rotation_from_angles(angles_from_rotation(camera.rotation) + functional.pad(degrees.deg2rad(), (0, 1)))
    arm = rotation @ camera.rotation.mT @ (pivot - camera.translation)[..., None]
    return replace(camera, rotation=rotation, translation=pivot - arm[..., 0])


def edge_map(image: Float[Tensor, "1 3 H W"]) -> Bool[Tensor, "H W"]:
    """Return Canny's edges."""
    from kornia.filters import canny  # slow to load, and most fits don't come here

    return canny(image, *_CANNY_THRESHOLDS)[1][0, 0] > 0


def edge_distance(first: Bool[Tensor, "H W"], second: Bool[Tensor, "H W"]) -> float:
    """Return Dscore (eq. 3.11): the mean distance from each map's edges to the other's, summed. Infinite if none."""
    if not (first.any() and second.any()):
        return math.inf
    one, other = first.numpy(), second.numpy()
    distances = scipy.ndimage.distance_transform_edt
    return float(distances(~one)[other].mean() + distances(~other)[one].mean())


@torch.no_grad()
def refine_on_edges(terms: Terms, scene: Scene, target: Targets, settings: StartSettings) -> Scene:
    """Step one face's yaw and pitch, about its nose tip, for as long as that lowers Dscore."""
    model, camera = terms.surfaces.model, scene.camera
    image = shrunk(target.image, _SHRINK)
    size, zoom = (image.shape[2], image.shape[3]), image.shape[2] / target.size[0]
    vertices, texture = model(scene.identity, scene.expression, scene.albedo)
    landmarks = model.landmarks.on(vertices, model.triangles)
    nose_tip = camera.transform(landmarks)[:, LANDMARK_NAMES["nose_tip"]]

    pixels, margin = camera.resampled(0, zoom).project(landmarks)[0], _MARGIN_MM * zoom * target.pixels_per_mm
    (left, top), (right, bottom) = (
        corner.clamp(min=0).long().tolist() for corner in (pixels.amin(0) - margin, pixels.amax(0) + margin + 1)
    )
    usable = shrunk(target.usable.float(), _SHRINK)[0, 0] > 0.99
    photo = (edge_map(image) & usable)[top:bottom, left:right]

    def turned(place: tuple[int, int]) -> Scene:
        return replace(scene, camera=turned_about(camera, nose_tip, torch.tensor([place]) * settings.edge_step_size))

    @cache
    def score(place: tuple[int, int]) -> float:
        drawn = terms.renderer.draw(vertices, texture, turned(place).camera.resampled(0, zoom), scene.light, size)
        return edge_distance(photo, (edge_map(drawn.image.clamp(0, 1)) & usable)[top:bottom, left:right])

    here = (0, 0)
    for _ in range(settings.edge_steps):
        here = min([here, *((here[0] + yaw, here[1] + pitch) for yaw, pitch in MOVES)], key=score)
    return turned(here)
