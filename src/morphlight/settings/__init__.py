"""Composes conf/ into frozen dataclasses."""
