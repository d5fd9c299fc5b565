"""Rasterisers, lights and the differentiable renderer."""
