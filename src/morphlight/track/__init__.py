"""Faces through a video: found and followed, told apart, and fitted frame by frame."""

from morphlight.track.tracker import TrackedFrame, Tracker, track_video

__all__ = ["TrackedFrame", "Tracker", "track_video"]
