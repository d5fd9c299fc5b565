"""Batched non-linear least squares. Nothing here knows about faces."""
