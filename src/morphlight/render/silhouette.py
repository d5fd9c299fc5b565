"""Soft silhouettes: coverage as a smooth function of the distance to the outline."""

import math

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn import functional

from morphlight.geometry.mesh import Edges
from morphlight.geometry.sampling import pixel_grid, sample_pixels
from morphlight.render.barycentric import edge_functions


def soft_silhouette(
    pixels: Float[Tensor, "B V 2"],
    triangles: Int[Tensor, "F 3"],
    edges: Edges,
    covered: Bool[Tensor, "B H W"],
    softness: float,
) -> Float[Tensor, "B H W"]:
    """Return coverage that climbs from 0 to 1 between `softness` pixels outside the outline and as many inside."""
    hard = covered[:, None].to(pixels.dtype)
    band = _near_outline(hard, math.ceil(softness) + 1).flatten(1) > 0
    grid = pixel_grid((covered.shape[1], covered.shape[2]), pixels).T

    # The outline is made of the folds and borders of the mesh that lie beside an empty pixel.
    front = torch.stack(edge_functions(*pixels.detach()[:, triangles].flatten(2).unbind(2))).sum(0) > 0
    first_side, second_side = edges.sides.T
    fold = (front[:, first_side] != front[:, second_side]) | (first_side == second_side)
    ends = pixels[:, edges.ends]
    beside_empty = sample_pixels(_near_outline(hard, 1), _middle_in_view(ends.detach(), grid[-1]).mT)[:, 0] > 0

    coverage = hard.flatten(1).clone()
    for mesh, outline in enumerate(fold & beside_empty):
        if outline.any():
            segments, points = ends[mesh, outline], grid[band[mesh]]
            with torch.no_grad():
                nearest = torch.cat([_distance(part[:, None], segments).argmin(1) for part in points.split(4096)])
            side = 2 * hard[mesh].flatten()[band[mesh]] - 1
            ramp = (0.5 + side * _distance(points, segments[nearest]) / (2 * softness)).clamp(0, 1)
            coverage[mesh, band[mesh]] = ramp * ramp * (3 - 2 * ramp)
    return coverage.view_as(covered)


def _middle_in_view(segments: Float[Tensor, "B E 2 2"], last_pixel: Float[Tensor, " 2"]) -> Float[Tensor, "B E 2"]:
    """Return the middle of the part of each segment that is in the picture: in a close-up, its own may not be."""
    start, along = segments[:, :, 0], segments[:, :, 1] - segments[:, :, 0]
    first, second = -start / along, (last_pixel - start) / along
    enters, leaves = first.minimum(second).amax(2).clamp(0, 1), first.maximum(second).amin(2).clamp(0, 1)
    return start + along * ((enters + leaves) / 2).nan_to_num(0.5)[..., None]


def _near_outline(hard: Float[Tensor, "B 1 H W"], radius: int) -> Float[Tensor, "B 1 H W"]:
    grown, shrunk = (sign * functional.max_pool2d(sign * hard, 2 * radius + 1, 1, radius) for sign in (1, -1))
    return grown - shrunk


def _distance(points: Float[Tensor, "*#shape 2"], segments: Float[Tensor, "*#shape 2 2"]) -> Float[Tensor, "*shape"]:
    offset, along = points - segments[..., 0, :], segments[..., 1, :] - segments[..., 0, :]
    share = ((offset * along).sum(-1) / along.square().sum(-1).clamp(min=1e-12)).clamp(0, 1)
    return (offset - share[..., None] * along).square().sum(-1).clamp(min=1e-12).sqrt()
