"""The morphable model and its file."""
