"""A first pose, from the landmark network's 3D points or from a few 2D landmarks."""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.fit.calibration import NetworkView, corrected
from morphlight.geometry.camera import Camera
from morphlight.geometry.rotations import rotation_from_angles, rotation_towards
from morphlight.locate import Detection
from morphlight.model.morphable import MorphableModel

# The landmarks nearest to the detector's eyes, nose tip, mouth and ears, and how far off each may be.
_KEYPOINT_LANDMARKS = [37, 44, 30, 62, 0, 16]
_KEYPOINT_SIGMA_MM = [5.0, 5.0, 7.0, 6.0, 25.0, 25.0]
# The thesis's range of poses, widened to full profiles.
_YAW_LIMIT, _PITCH_LIMIT, _GRID_STEP = 90, 44, 2
_YAW_SIGMA, _PITCH_SIGMA = math.radians(40), math.radians(12)
# A lens is seldom wider than this: its focal length over the picture's longer side.
WIDEST_LENS = 0.6


@dataclass(frozen=True)
class Sighting:
    """Where one face's points were seen, and their errors, in pixels. A point that wasn't seen is NaN."""

    view: NetworkView
    detector_points: Float[Tensor, "D 2"]
    detector_sigma: Float[Tensor, " D"]
    landmarks: Float[Tensor, "68 2"]
    landmark_sigma: Float[Tensor, " 68"]


def sighting_from_detection(model: MorphableModel, detection: Detection) -> Sighting:
    """Use the landmark network's points, or the detector's six where it found none."""
    landmarks, sigma_mm = torch.full((68, 2), torch.nan), torch.ones(68)
    if detection.points is None:
        landmarks[_KEYPOINT_LANDMARKS] = torch.from_numpy(detection.keypoints).float()
        sigma_mm[_KEYPOINT_LANDMARKS] = torch.tensor(_KEYPOINT_SIGMA_MM)
        return sighting_from_landmarks(model, landmarks, sigma_mm)
    points = torch.from_numpy(detection.points).float()[None, model.detector_index]
    view = NetworkView.of(model, points)
    pixels, sigma = corrected(model, points, view)
    return Sighting(view, pixels[0], sigma[0], landmarks, sigma_mm)


def sighting_from_landmarks(
    model: MorphableModel, landmarks: Float[Tensor, "68 2"], sigma_mm: Float[Tensor, " 68"]
) -> Sighting:
    """Use any three or more of the 68 landmarks."""
    seen = landmarks.isfinite().all(1)
    points = model.landmarks.interpolate(model.mean_shape, model.triangles)
    view = look_up_pose(points[seen], landmarks[seen], sigma_mm[seen])
    unseen = torch.full((len(model.detector_index), 2), torch.nan)
    return Sighting(view, unseen, torch.ones(len(unseen)), landmarks, sigma_mm * view.pixels_per_mm)


def look_up_pose(
    points: Float[Tensor, "N 3"], pixels: Float[Tensor, "N 2"], sigma_mm: Float[Tensor, " N"]
) -> NetworkView:
    """Try a table of yaws and pitches (thesis section 3.2), each with its best roll, scale and place."""
    yaws, pitches = (torch.arange(-limit, limit + 1.0, _GRID_STEP) for limit in (_YAW_LIMIT, _PITCH_LIMIT))
    angles = torch.cartesian_prod(yaws, pitches, torch.zeros(1)).deg2rad()
    rotations = rotation_from_angles(angles)
    # As complex numbers, a 2D similarity is one product and one sum.
    projected = torch.view_as_complex((points @ rotations.mT)[..., :2].contiguous())
    seen = torch.view_as_complex(pixels.contiguous())
    weights = sigma_mm**-2
    projected_mean, seen_mean = (
        (values * weights).sum(-1, keepdim=True) / weights.sum() for values in (projected, seen)
    )
    source, target = projected - projected_mean, seen - seen_mean
    factor = (weights * source.conj() * target).sum(1) / (weights * source.abs() ** 2).sum(1)
    misfit = (weights * (source - target / factor[:, None]).abs() ** 2).sum(1)
    best = (
        (misfit + (angles[:, 0] / _YAW_SIGMA) ** 2 + (angles[:, 1] / _PITCH_SIGMA) ** 2).nan_to_num(torch.inf).argmin()
    )
    cos, sin = torch.view_as_real(factor[best].sgn()).tolist()
    roll = torch.tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    origin = torch.view_as_real(seen_mean - factor[best] * projected_mean[best])
    return NetworkView((roll @ rotations[best])[None], factor[best].abs()[None], origin)


def first_camera(view: NetworkView, image_size: tuple[int, int], distance_mm: float) -> Camera:
    """Turn a distant view into a perspective camera whose principal point is the picture's centre."""
    centre = (torch.tensor([image_size]) - 1) / 2
    distance = (WIDEST_LENS * max(image_size) / view.pixels_per_mm).clamp(min=distance_mm)
    translation = torch.cat([(view.origin - centre) / view.pixels_per_mm[:, None], distance[:, None]], 1)
    return Camera(rotation_towards(translation) @ view.rotation, translation, view.pixels_per_mm * distance, centre)
