"""The test of a pixel against a triangle."""

from typing import Any


def edge_functions(ax: "Any", ay: "Any", bx: "Any", by: "Any", cx: "Any", cy: "Any") -> "tuple[Any, Any, Any]":
    """Return unnormalised barycentric weights, given a triangle's corners relative to a pixel.

    Plain arithmetic, so that Numba, Triton and torch share it. Triton would compile unquoted types.
    """
    return bx * cy - cx * by, cx * ay - ax * cy, ax * by - bx * ay
