"""The shape model: Procrustes-aligned points, their principal modes, and the triangles that warp a texture."""

import torch
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment
from scipy.spatial import ConvexHull, Delaunay
from torch import Tensor, nn

from morphlight.aia.closeups import extent, middle
from morphlight.aia.regions import region_weights
from morphlight.geometry.procrustes import Similarity, align
from morphlight.model.pca import principal_modes
from morphlight.render.rasterise import rasterise
from morphlight.render.renderer import Fragments
from morphlight.settings.aia import ShapeSettings

_PROCRUSTES_ROUNDS = 5
_REGIONS = 7
# The RMS distance, in face sizes, from the mean's points to their mirrored twins in a markup that is symmetric.
_SYMMETRY_TOLERANCE = 0.04
_DEPTH = 100.0


class ShapeModel(nn.Module):
    """``mean + coefficients @ modes``, with the mean's longer side as the unit and coefficients in standard deviations.

    The mesh's vertices are the points, and then a rim around them: ``rim @ points``.
    """

    mean: Float[Tensor, "N 2"]
    modes: Float[Tensor, "K N 2"]
    rim: Float[Tensor, "R N"]
    triangles: Int[Tensor, "F 3"]

    def __init__(self, mean: Tensor, modes: Tensor, rim: Tensor, triangles: Tensor) -> None:
        super().__init__()
        for name, tensor in {"mean": mean, "modes": modes, "rim": rim, "triangles": triangles}.items():
            self.register_buffer(name, tensor)

    @classmethod
    def learn(cls, shapes: Float[Tensor, "B N 2"], settings: ShapeSettings) -> "ShapeModel":
        """Align shapes, and find their modes."""
        mean = procrustes_mean(shapes)
        factors = (undo(align(mean, shapes), shapes) - mean) / len(shapes) ** 0.5
        if settings.locality:
            local = (factors * region_weights(mean, mean, _REGIONS)[:, None, :, None]).flatten(0, 1)
            factors = torch.cat([factors * (1 - settings.locality) ** 0.5, local * settings.locality**0.5])
        # With no similarity left in the modes, Procrustes alignment parts pose from shape exactly.
        rigid = torch.linalg.qr(similarity_modes(mean).flatten(1).T).Q
        factors = factors.flatten(1) - factors.flatten(1) @ rigid @ rigid.T
        # The triangular factor has the same covariance, and no more rows than there are coordinates.
        modes = leading_modes(torch.linalg.qr(factors).R.unflatten(1, (-1, 2)), settings.modes)

        hull = torch.eye(len(mean)).to(mean)[ConvexHull(mean.numpy()).vertices.tolist()]
        rim = hull + settings.margin * (hull - hull.mean(0))
        triangles = Delaunay(torch.cat([mean, rim @ mean]).numpy()).simplices
        return cls(mean, modes, rim, torch.from_numpy(triangles).long())

    def forward(self, coefficients: Float[Tensor, "B K"]) -> Float[Tensor, "B N 2"]:
        """Return the points, without pose."""
        return self.mean + torch.tensordot(coefficients, self.modes, 1)

    def split(self, points: Float[Tensor, "B N 2"]) -> tuple[Similarity, Float[Tensor, "B K"]]:
        """Return the pose and the coefficients of the model's nearest shape."""
        placement, modes = align(self.mean, points), self.modes.flatten(1)
        return placement, (undo(placement, points) - self.mean).flatten(1) @ modes.T / modes.square().sum(1)

    def vertices(self, points: Float[Tensor, "*batch N 2"]) -> Float[Tensor, "*batch V 2"]:
        """Add the rim. This is linear, so it serves for modes too."""
        return torch.cat([points, self.rim @ points], -2)

    def cover(self, points: Float[Tensor, "N 2"], size: tuple[int, int]) -> Fragments:
        """Return the triangle and the weights of the piecewise-affine warp, at each pixel of a picture."""
        screen = nn.functional.pad(self.vertices(points), (0, 1), value=_DEPTH)[None]
        return Fragments.of(rasterise(screen, self.triangles, size, "builtin"), screen, self.triangles)


def leading_modes(factors: Float[Tensor, "B *shape"], count: int, importance: Tensor | None = None) -> Tensor:
    """Return at most `count` principal modes, without those that are only rounding error."""
    modes, variances = principal_modes(factors, count, importance)
    return modes[variances > 1e-6 * variances[:1].sum() + 1e-12]


def undo(placement: Similarity, points: Float[Tensor, "B N 2"]) -> Float[Tensor, "B N 2"]:
    """Apply a similarity's inverse."""
    return (points - placement.translation[..., None, :]) @ placement.rotation / placement.scale[..., None, None]


def procrustes_mean(shapes: Float[Tensor, "B N 2"]) -> Float[Tensor, "N 2"]:
    """Return the mean by generalised Procrustes analysis, as upright as the shapes are on average."""
    centred = shapes - shapes.mean(1, keepdim=True)
    upright = mean = (centred / extent(centred)[:, None, None]).mean(0)
    for _ in range(_PROCRUSTES_ROUNDS):
        mean = align(shapes, mean)(shapes).mean(0)
        mean = align(mean, upright)(mean)
    return (mean - middle(mean)) / extent(mean)


def similarity_modes(mean: Float[Tensor, "N 2"]) -> Float[Tensor, "4 N 2"]:
    """Return the moves that make up any similarity of a shape: two shifts, growth and a quarter turn."""
    x, y = mean.unbind(1)
    one, zero = torch.ones_like(x), torch.zeros_like(x)
    return torch.stack([torch.stack(move, 1) for move in ((one, zero), (zero, one), (x, y), (-y, x))])


def mirror_twins(shapes: Float[Tensor, "B N 2"]) -> Int[Tensor, " N"] | None:
    """Return each point's twin on the other side of the face, or None if the markup is not symmetric."""
    mean = procrustes_mean(shapes)
    mirrored = mean * mean.new_tensor([-1, 1])
    for _ in range(_PROCRUSTES_ROUNDS):
        twins = torch.from_numpy(linear_sum_assignment(torch.cdist(mean, mirrored).square().numpy())[1])
        mirrored = align(mirrored[twins], mean)(mirrored)
    mutual = (twins[twins] == torch.arange(len(twins))).all()
    return twins if mutual and (mirrored[twins] - mean).square().sum(1).mean() < _SYMMETRY_TOLERANCE**2 else None
