"""Trains the profile network on model-labelled photos, turned and redrawn."""
