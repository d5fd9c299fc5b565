"""Previews and TensorBoard output."""
