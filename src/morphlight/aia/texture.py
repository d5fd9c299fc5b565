"""The texture model of eq. 1-4: a mean, an identity subspace, and an illumination subspace orthogonal to it."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from scipy.ndimage import distance_transform_edt
from torch import Tensor, nn

from morphlight.aia.closeups import WINDOW_SPAN, Closeups, window_grid
from morphlight.aia.features import feature_maps, normalised
from morphlight.aia.shape import ShapeModel, undo
from morphlight.geometry.mesh import SurfacePoints
from morphlight.geometry.procrustes import Similarity, align
from morphlight.geometry.sampling import pixel_grid, sample_unit
from morphlight.settings.aia import Features

_FOCUS_REACH = 0.04
# The R2 low-discrepancy sequence.
_DITHER = (0.7548777, 0.5698403)


@dataclass(frozen=True)
class TextureKind:
    """A texture's features, and the pixels along the mean face's longer side."""

    features: Features
    resolution: int


class Sampler(nn.Module):
    """Reads shape-free textures: `n` pixels of the mean face, carried to any shape by the piecewise-affine warp."""

    covered: Bool[Tensor, "S S"]
    triangle: Int[Tensor, " n"]
    barycentric: Float[Tensor, "n 3"]
    emphasis: Float[Tensor, " n"]
    nearest: Int[Tensor, "S S"]

    def __init__(
        self, kind: TextureKind, covered: Tensor, triangle: Tensor, barycentric: Tensor, emphasis: Tensor
    ) -> None:
        super().__init__()
        self.kind = kind
        buffers = {"covered": covered, "triangle": triangle, "barycentric": barycentric, "emphasis": emphasis}
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)
        rows, columns = distance_transform_edt(~covered.numpy(), return_distances=False, return_indices=True)
        self.register_buffer("nearest", covered.flatten().cumsum(0).view_as(covered)[rows, columns] - 1, False)

    @classmethod
    def of(
        cls, shape: ShapeModel, kind: TextureKind, focus: float = 0.0, limit: int | None = None, inset: float = 0.0
    ) -> "Sampler":
        """Take at most `limit` of the pixels that are over `inset` face sizes inside the rim.

        Those far from every point count less, by the share `focus`.
        """
        grid = window_grid(kind.resolution, WINDOW_SPAN, shape.mean.dtype, shape.mean.device).permute(1, 2, 0)
        warp = shape.cover((shape.mean - grid[0, 0]) * kind.resolution, (len(grid), len(grid)))
        nearness = (-((torch.cdist(grid, shape.mean[None]).amin(2) / _FOCUS_REACH) ** 2) / 2).exp()
        inside = torch.from_numpy(distance_transform_edt(warp.covered[0].numpy()) > inset * kind.resolution)
        worth = (1 - focus + focus * nearness) ** 2 * inside
        # Priority sampling with an even dither: pixels thin out where they are worth less, and stand for the rest.
        dither = (pixel_grid((len(grid), len(grid)), worth).T @ worth.new_tensor(_DITHER)).frac().view_as(worth)
        priority = worth / (1 - dither)
        cut = priority.flatten().sort(descending=True).values[min(limit or worth.numel(), worth.numel() - 1)]
        covered = priority > cut
        triangle, barycentric = (each[0, covered.flatten()] for each in (warp.triangle, warp.weights))
        return cls(kind, covered, triangle, barycentric, worth.maximum(cut)[covered].sqrt())

    def places(self, shape: ShapeModel, points: Float[Tensor, "B N 2"]) -> Float[Tensor, "B 2 n"]:
        """Return where the pixels lie on shapes. This is linear, so it serves for modes too."""
        corners = SurfacePoints(self.triangle, self.barycentric)
        table = shape.vertices(points).permute(1, 0, 2).flatten(1)
        return corners.interpolate(table, shape.triangles).T.unflatten(0, (-1, 2)).contiguous()

    def read(self, maps: Float[Tensor, "B C S S"], places: Float[Tensor, "B *tries 2 n"]) -> Tensor:
        """Return (B, *tries, C, n) textures from windows' feature maps. `places` are in face sizes."""
        grid = (places * (2 * self.kind.resolution / maps.shape[3])).movedim(-2, 1)
        samples = sample_unit(maps, grid.flatten(2)).unflatten(2, grid.shape[2:]).movedim(1, -2)
        return normalised(samples, self.kind.features) * self.emphasis

    def view(
        self, shape: ShapeModel, faces: Closeups, placement: Similarity | None = None
    ) -> tuple[Float[Tensor, "B C S S"], Float[Tensor, "B 2 n"]]:
        """Return the feature maps of upright windows around the faces' points, and the pixels' places in them."""
        placement = placement or align(shape.mean, faces.points)
        maps = feature_maps(faces.windows(placement, self.kind.resolution), self.kind.features)
        return maps, self.places(shape, undo(placement, faces.points))

    def slopes(self, maps: Float[Tensor, "B C S S"], places: Float[Tensor, "B 2 n"]) -> Float[Tensor, "B 2 C n"]:
        """Return the textures' derivatives in x and y, by differences across one pixel."""
        half_steps = torch.eye(2).to(places)[..., None] / (2 * self.kind.resolution)
        ahead, behind = (self.read(maps, places[:, None] + sign * half_steps) for sign in (1, -1))
        return (ahead - behind) * self.kind.resolution

    def laid_out(self, textures: Float[Tensor, "B C n"]) -> Float[Tensor, "B C S S"]:
        """Return textures as windows on the mean shape. Outside them, their border's values go on."""
        return textures.gather(2, self.nearest.flatten().expand(*textures.shape[:2], -1)).unflatten(
            2, self.nearest.shape
        )

    def forward(self, shape: ShapeModel, faces: Closeups) -> Float[Tensor, "B C n"]:
        """Return the texture under each face's points."""
        return self.read(*self.view(shape, faces))


class TextureModel(nn.Module):
    """``mean + identity + illumination``, with coefficients in standard deviations and white noise on top.

    Eq. 3 strips from the light whatever a change of identity could explain. `leak` keeps that part, as the identity
    coefficients that come with each illumination mode, so that it is not taken for the person. `slopes` is the
    training textures' mean gradient, and `noise` the variance that makes a texture's cost a log-likelihood.
    """

    mean: Float[Tensor, "C n"]
    identity: Float[Tensor, "I C n"]
    illumination: Float[Tensor, "L C n"]
    leak: Float[Tensor, "L I"]
    slopes: Float[Tensor, "2 C n"]
    noise: Float[Tensor, ""]

    def __init__(
        self,
        sampler: Sampler,
        mean: Tensor,
        identity: Tensor,
        illumination: Tensor,
        leak: Tensor,
        slopes: Tensor,
        noise: Tensor,
    ) -> None:
        super().__init__()
        self.sampler = sampler
        subspaces = {"mean": mean, "identity": identity, "illumination": illumination, "leak": leak}
        for name, tensor in (subspaces | {"slopes": slopes, "noise": noise}).items():
            self.register_buffer(name, tensor)

    def forward(self, identity: Float[Tensor, "B I"], illumination: Float[Tensor, "B L"]) -> Float[Tensor, "B C n"]:
        """Return textures (eq. 1)."""
        person = torch.tensordot(identity + illumination @ self.leak, self.identity, 1)
        return self.mean + person + torch.tensordot(illumination, self.illumination, 1)

    def encoder(self) -> Float[Tensor, "I+L Cn"]:
        """Return the matrix that takes a texture, less the mean, to its most probable identity and illumination."""
        basis, factor = self._factored()
        return torch.cholesky_solve(basis, factor).to(self.mean)

    def explainer(self) -> Float[Tensor, "I+L Cn"]:
        """Return the U for which a residual r, with the best coefficients, costs ``(|r|² - |U r|²) / noise``."""
        basis, factor = self._factored()
        return torch.linalg.solve_triangular(factor, basis, upper=False).to(self.mean)

    def _factored(self) -> tuple[Float[Tensor, "K Cn"], Float[Tensor, "K K"]]:
        identity = self.identity.flatten(1)
        basis = torch.cat([identity, self.illumination.flatten(1) + self.leak @ identity]).double()
        return basis, torch.linalg.cholesky(basis @ basis.T + self.noise * torch.eye(len(basis)).to(basis))
