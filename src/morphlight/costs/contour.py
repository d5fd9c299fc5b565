"""The model's occluding contour, and the photo's edges beside it."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from morphlight.costs.surface import Surfaces
from morphlight.geometry.camera import Camera
from morphlight.geometry.mesh import vertex_normals
from morphlight.geometry.sampling import sample_pixels
from morphlight.render.renderer import unit

_DEPTH_STEP_MM = 8.0
_PROBE_MM = 2.5
_SEARCH_STEPS = 12
_NEIGHBOURHOOD_MM = 6.0
# The change of colour over 2 mm, on a 0-1 scale, at which an edge is half believed.
_HALF_CONTRAST = 0.08


@dataclass(frozen=True)
class Contour:
    """A fixed number of points where the surface turns away, each between two vertices. Spare ones have no weight."""

    ends: Int[Tensor, "B N 2"]
    shares: Float[Tensor, "B N 2"]
    pixels: Float[Tensor, "B 2 N"]
    outward: Float[Tensor, "B 2 N"]
    weights: Float[Tensor, "B N"]


@dataclass(frozen=True)
class Edgels:
    """Short pieces of a photo's edges, with unit normals and a confidence from 0 to 1."""

    pixels: Float[Tensor, "B 2 M"]
    normals: Float[Tensor, "B 2 M"]
    confidence: Float[Tensor, "B M"]


@torch.no_grad()
def occluding_contour(
    surfaces: Surfaces, vertices: Float[Tensor, "B V 3"], camera: Camera, depth: Float[Tensor, "B H W"], count: int
) -> Contour:
    """Find where smooth normals become square to the view, with empty space or a far surface just outside."""
    positions = camera.transform(vertices)
    normals = vertex_normals(positions, surfaces.model.triangles).mT
    facing = (normals * positions.mT).sum(1)
    ends = surfaces.contour_edges.ends
    first, second = facing[:, ends[:, 0]], facing[:, ends[:, 1]]
    # Long edges come first: the short ones lie in the creases of the eyes, nose and lips.
    lengths = surfaces.model.mean_shape[ends].diff(dim=1)[:, 0].norm(dim=1)
    candidates = min(4 * count, len(ends))
    score, chosen = torch.where(first * second < 0, lengths, 0).topk(candidates)
    share = (first / (first - second)).gather(1, chosen).nan_to_num().clamp(0, 1)
    ends, shares = ends[chosen], torch.stack([1 - share, share], -1)

    def at_crossings(values: Float[Tensor, "B 3 V"]) -> Float[Tensor, "B 3 N"]:
        return (
            values.gather(2, ends.flatten(1)[:, None].expand(-1, 3, -1)).unflatten(2, (-1, 2)) * shares[:, None]
        ).sum(3)

    screen = camera.screen(at_crossings(vertices.mT).mT).mT
    pixels, outward = screen[:, :2], unit(at_crossings(normals)[:, :2])
    probe = pixels + outward * (_PROBE_MM * camera.pixels_per_mm[:, None, None])
    beyond = sample_pixels(depth.clamp(max=1e9)[:, None], probe, "nearest")[:, 0]
    score, kept = (score * (beyond > screen[:, 2] + _DEPTH_STEP_MM)).topk(min(count, candidates))
    rows, columns = kept[..., None].expand(-1, -1, 2), kept[:, None].expand(-1, 2, -1)
    pixels, weights = pixels.gather(2, columns), (score > 0).to(score.dtype)
    # A stretch of contour counts by its length, however many mesh edges cross it.
    crowding = (_nearness(pixels, camera.pixels_per_mm * 3) * weights[:, None]).sum(2).clamp(min=1)
    return Contour(ends.gather(1, rows), shares.gather(1, rows), pixels, outward.gather(2, columns), weights / crowding)


@torch.no_grad()
def edges_beside(
    contour: Contour, image: Float[Tensor, "B 3 H W"], pixels_per_mm: Float[Tensor, " B"], reach_mm: float
) -> Edgels:
    """Find, across each contour point, the strongest change of colour that its neighbours see too."""
    offsets = torch.linspace(-reach_mm, reach_mm, 2 * _SEARCH_STEPS + 1, dtype=image.dtype, device=image.device)
    outward = contour.outward * pixels_per_mm[:, None, None]
    along = torch.stack([-outward[:, 1], outward[:, 0]], 1)[..., None]
    line = contour.pixels[..., None] + outward[..., None] * offsets

    def colours(shift: Float[Tensor, "B 2 N 1"]) -> Float[Tensor, "B 3 N steps"]:
        return sample_pixels(image, (line + shift).flatten(2)).unflatten(2, line.shape[2:])

    change = sum(
        colours(side * along + outward[..., None]) - colours(side * along - outward[..., None]) for side in (-1, 1)
    )
    strength = (change * change).mean(1).sqrt() / 2  # type: ignore[union-attr]
    neighbours = _nearness(contour.pixels, pixels_per_mm * _NEIGHBOURHOOD_MM) * contour.weights[:, None]
    neighbours = neighbours * (contour.outward.mT @ contour.outward).clamp(min=0)
    agreed = neighbours @ strength / neighbours.sum(2, keepdim=True).clamp(min=1e-6)
    score = (strength * agreed).sqrt() * torch.exp(-0.5 * (offsets / reach_mm) ** 2)

    # A soft maximum gives a position between the steps, and its spread tells a lone edge from clutter.
    belief = (score / score.amax(2, keepdim=True).clamp(min=1e-6)) ** 8 + 1e-9
    belief = belief / belief.sum(2, keepdim=True)
    offset = belief @ offsets
    spread = belief @ offsets**2 - offset**2
    contrast = (belief * strength).sum(2) ** 2
    confidence = contrast / (contrast + _HALF_CONTRAST**2) / (1 + (spread / 2) ** 2)
    return Edgels(contour.pixels + outward * offset[:, None], contour.outward, confidence * (contour.weights > 0))


def _nearness(pixels: Float[Tensor, "B 2 N"], sigma: Float[Tensor, " B"]) -> Float[Tensor, "B N N"]:
    scaled = pixels / sigma[:, None, None]
    return torch.exp(-0.5 * (scaled[..., None] - scaled[:, :, None]).square().sum(1).clamp(max=40))
