"""Puts landmarks on a boxed face: MediaPipe's from the front, the profile network's from the side, a blend between."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from morphlight.locate.crops import Pyramid, Window
from morphlight.locate.detection import Detection, overlap
from morphlight.locate.face_mesh import CROP_SCALE, look, mesh_from, mesh_near
from morphlight.locate.landmarks import MIN_PRESENCE, POINTS, SURE_PRESENCE, Landmarks
from morphlight.locate.lids import with_lids
from morphlight.locate.profile import profile_from, profile_near

# Degrees of yaw between which the profile network takes over.
_HANDOVER = (28.0, 55.0)
_CLEAR_PRESENCE, _CLEAR_YAW = 0.8, 35.0
_GLANCE_YAW = 35.0
# The detection's `turn` from which that network looks first, as MediaPipe's can be sure of a profile's front view.
_MAYBE_TURNED = 0.28
_NOISY_ROLL = math.radians(20)
_MIN_BOX_OVERLAP = 0.25
_NONE = Landmarks(np.zeros((POINTS, 3)), 0.0)


def with_landmarks(pyramid: Pyramid, face: Detection) -> Detection:
    """Give a detected face its landmarks, if a network is sure enough. Those that settle elsewhere are ignored."""
    profile = _profile_in(pyramid, face) if abs(face.turn) > _MAYBE_TURNED else None
    if profile and profile.presence >= SURE_PRESENCE:
        return replace(face, landmarks=_completed(pyramid, profile))
    mesh = _NONE
    for start in _starts(face):
        mesh = _surer(mesh, _on(face, mesh_from(pyramid, start)))
        if mesh.presence >= SURE_PRESENCE:
            break
        # On a profile, no other crop would make MediaPipe's network any surer.
        if _is_clear_profile(profile := profile or _profile_in(pyramid, face)):
            break
    profile = profile or _NONE
    if mesh.presence >= MIN_PRESENCE and abs(mesh.yaw) > _HANDOVER[0] and profile.presence < SURE_PRESENCE:
        profile = _surer(profile, _on(face, profile_near(pyramid, mesh)))
    return replace(face, landmarks=_blended(pyramid, mesh, profile))


def at_a_glance(pyramid: Pyramid, guess: Detection) -> Detection | None:
    """Return a guess with its landmarks if one look shows that it is a face from the front."""
    if guess.is_side_on:
        return None
    mesh = _on(guess, look(pyramid, next(_starts(guess)), both_ways=False))
    return replace(guess, landmarks=mesh) if mesh.presence >= SURE_PRESENCE and abs(mesh.yaw) < _GLANCE_YAW else None


def as_profile(pyramid: Pyramid, guess: Detection) -> Detection | None:
    """Return a guess with its landmarks if it is clearly a profile, however unsure the detectors are."""
    profile = _profile_in(pyramid, guess)
    return replace(guess, landmarks=profile) if _is_clear_profile(profile) else None


def landmarks_near(pyramid: Pyramid, earlier: Landmarks) -> Landmarks | None:
    """Follow a face from the frame before."""
    if earlier.profile_share == 1 and (profile := profile_near(pyramid, earlier)).presence >= SURE_PRESENCE:
        return _completed(pyramid, profile)
    return landmarks_with(pyramid, mesh_near(pyramid, earlier), earlier)


def landmarks_with(pyramid: Pyramid, mesh: Landmarks, guess: Landmarks) -> Landmarks | None:
    """Complete what MediaPipe's network has found. If that is nothing, the face may still be near the `guess`."""
    guess = mesh if mesh.presence >= MIN_PRESENCE else guess
    return _blended(pyramid, mesh, profile_near(pyramid, guess) if abs(guess.yaw) > _HANDOVER[0] else _NONE)


def _profile_in(pyramid: Pyramid, face: Detection) -> Landmarks:
    return _on(face, profile_from(pyramid, Window(face.centre, CROP_SCALE * face.size, face.upright), face.turn < 0))


def _is_clear_profile(found: Landmarks) -> bool:
    # The network is now and then sure of a face from the front in mere clutter.
    return found.presence >= _CLEAR_PRESENCE and abs(found.yaw) >= _CLEAR_YAW


def _on(face: Detection, found: Landmarks) -> Landmarks:
    return found if overlap(face.box, found.box) > _MIN_BOX_OVERLAP else _NONE


def _surer(first: Landmarks, second: Landmarks) -> Landmarks:
    return second if second.presence > first.presence else first


def _completed(pyramid: Pyramid, profile: Landmarks) -> Landmarks | None:
    return _blended(pyramid, _NONE if abs(profile.yaw) >= _HANDOVER[1] else mesh_near(pyramid, profile), profile)


def _blended(pyramid: Pyramid, mesh: Landmarks, profile: Landmarks) -> Landmarks | None:
    if mesh.presence < MIN_PRESENCE:
        return profile if profile.presence >= MIN_PRESENCE else None
    mesh = with_lids(pyramid, mesh)
    if profile.presence < MIN_PRESENCE:
        return mesh
    # MediaPipe understates a turn, so its own yaw can't tell how far to trust it. The share has no jumps, for video.
    share = float(
        np.interp(abs(profile.yaw), _HANDOVER, (0, 1))
        * np.interp(profile.presence, (MIN_PRESENCE, SURE_PRESENCE), (0, 1))
    )
    points = mesh.points + share * (profile.points - mesh.points)
    return Landmarks(points, max(mesh.presence, profile.presence), share, profile.profile_sigma)


def _starts(face: Detection) -> Iterator[Window]:
    # The detector's roll is noisy enough that upright is the better guess when it is small.
    likelier, other = (0.0, face.roll) if abs(face.roll) < _NOISY_ROLL else (face.roll, 0.0)
    yield Window(face.centre, CROP_SCALE * face.size, likelier)
    yield Window(face.centre, 1.25 * face.size, other)
    yield Window((face.centre + face.keypoints[:4].mean(axis=0)) / 2, CROP_SCALE * face.size, other)
