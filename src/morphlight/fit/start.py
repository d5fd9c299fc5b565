"""A first pose, from the landmark network's 3D points or from a few 2D landmarks."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.fit.calibration import NetworkView, corrected
from morphlight.fit.lens import NEAREST_MM, Lens, shortest_focal
from morphlight.fit.pose_table import PoseTable, look_up_poses
from morphlight.geometry.camera import Camera
from morphlight.geometry.rotations import rotation_towards
from morphlight.locate import Detection
from morphlight.locate.landmarks import POINTS
from morphlight.model.morphable import MorphableModel

# The landmarks nearest to the detector's eyes, nose tip, mouth and ears, and how far off each may be.
_KEYPOINT_LANDMARKS = [37, 44, 30, 62, 0, 16]
_KEYPOINT_SIGMA_MM = [5.0, 5.0, 7.0, 6.0, 25.0, 25.0]
# The thesis's points: the outer corners of the eyes, or those of the nearer eye beyond this yaw, and the nose tip.
_BOTH_EYES, _RIGHT_EYE, _LEFT_EYE, _ONE_EYE_YAW = [36, 45, 30], [36, 39, 30], [45, 42, 30], 40
# The landmark cost multiplies each error, to allow for those that points share. The stated ones include them already.
_STATED_SHARE = 0.5


@dataclass(frozen=True)
class Sighting:
    """Where one face's points were seen, and their errors, in pixels. A point that wasn't seen is NaN."""

    view: NetworkView
    detector_points: Float[Tensor, "D 2"]
    detector_sigma: Float[Tensor, " D"]
    landmarks: Float[Tensor, "68 2"]
    landmark_sigma: Float[Tensor, " 68"]

    def at_scale(self, pixels_per_mm: Float[Tensor, " 1"]) -> "Sighting":
        """Take the face to be of another size. The landmarks' errors stay the same in millimetres."""
        sigma = self.landmark_sigma * pixels_per_mm / self.view.pixels_per_mm
        return replace(self, view=replace(self.view, pixels_per_mm=pixels_per_mm), landmark_sigma=sigma)


def sighting_from_detection(model: MorphableModel, detection: Detection) -> Sighting:
    """Use the landmark network's points, or the detector's six where it found none."""
    landmarks, sigma_mm = torch.full((68, 2), torch.nan), torch.ones(68)
    if (found := detection.landmarks) is None:
        landmarks[_KEYPOINT_LANDMARKS] = torch.from_numpy(detection.keypoints).float()
        sigma_mm[_KEYPOINT_LANDMARKS] = torch.tensor(_KEYPOINT_SIGMA_MM)
        return sighting_from_landmarks(model, landmarks, sigma_mm)
    points = torch.from_numpy(found.points).float()[None, model.detector_index]
    view = NetworkView.of(model, points)
    pixels, sigma = corrected(model, points, view)
    # The calibration is of MediaPipe's network. Ours learned the model's own points, and states its own errors.
    stated = torch.as_tensor(found.profile_sigma, dtype=sigma.dtype).expand(POINTS)[model.detector_index]
    pixels = pixels[0].lerp(points[0, :, :2], found.profile_share)
    return Sighting(view, pixels, sigma[0].lerp(_STATED_SHARE * stated, found.profile_share), landmarks, sigma_mm)


def sighting_from_landmarks(
    model: MorphableModel, landmarks: Float[Tensor, "68 2"], sigma_mm: Float[Tensor, " 68"]
) -> Sighting:
    """Use any three or more of the 68 landmarks."""
    view = poses_of(model, landmarks, sigma_mm).view(0)
    unseen = torch.full((len(model.detector_index), 2), torch.nan)
    return Sighting(view, unseen, torch.ones(len(unseen)), landmarks, sigma_mm * view.pixels_per_mm)


def three_points_of(model: MorphableModel, sighting: Sighting, sigma_mm: float) -> Sighting:
    """Keep only the thesis's three points (section 3.1) of the landmark network's. The detector's six all stay."""
    if not sighting.detector_points.isfinite().any():
        return sighting
    marked, detected = (
        points.interpolate(model.mean_shape, model.triangles) for points in (model.landmarks, model.detector_points)
    )
    view = sighting.view
    yaw = float(view.rotation[0, 2, 0].clamp(-1, 1).asin().rad2deg())
    chosen = _BOTH_EYES if abs(yaw) <= _ONE_EYE_YAW else _RIGHT_EYE if yaw > 0 else _LEFT_EYE
    # The network has no point exactly at a landmark, so its nearest one is moved by the gap on the mean head.
    nearest = torch.cdist(marked[chosen], detected).argmin(1)
    gaps = (marked[chosen] - detected[nearest]) @ view.rotation[0, :2].T * view.pixels_per_mm
    landmarks = torch.full((68, 2), torch.nan)
    landmarks[chosen] = sighting.detector_points[nearest] + gaps
    return sighting_from_landmarks(model, landmarks, torch.full((68,), sigma_mm))


def poses_of(model: MorphableModel, landmarks: Float[Tensor, "68 2"], sigma_mm: Float[Tensor, " 68"]) -> PoseTable:
    """Rank the poses of the mean head by the landmarks that are known."""
    seen = landmarks.isfinite().all(1)
    points = model.landmarks.interpolate(model.mean_shape, model.triangles)
    return look_up_poses(points[seen], landmarks[seen], sigma_mm[seen])


def first_camera(view: NetworkView, image_size: tuple[int, int], distance_mm: float, lens: Lens) -> Camera:
    """Turn a distant view into a perspective camera whose principal point is the picture's centre."""
    centre = (torch.tensor([image_size]) - 1) / 2
    guess = (shortest_focal(image_size, lens) / view.pixels_per_mm).clamp(min=distance_mm)
    distance = (lens.focal / view.pixels_per_mm).clamp(min=NEAREST_MM) if lens.known else guess
    translation = torch.cat([(view.origin - centre) / view.pixels_per_mm[:, None], distance[:, None]], 1)
    return Camera(rotation_towards(translation) @ view.rotation, translation, view.pixels_per_mm * distance, centre)
