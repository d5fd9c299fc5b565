"""Sparse operators on a mesh's vertices."""

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import SuperLU, splu
from scipy.spatial import KDTree
from torch import Tensor

from morphlight.geometry.mesh import SurfacePoints, mesh_edges


def blending(points: SurfacePoints, triangles: Int[Tensor, "F 3"], count: int) -> sparse.csr_array:
    """Return the matrix that takes vertices to surface points."""
    where = np.arange(len(points)).repeat(3), triangles[points.triangle].flatten().numpy()
    return sparse.csr_array((points.weights.flatten().double().numpy(), where), (len(points), count))


def pieces(triangles: Int[Tensor, "F 3"], count: int) -> Int[Tensor, " V"]:
    """Number the connected pieces of a mesh."""
    ends = mesh_edges(triangles).ends
    return torch.from_numpy(connected_components(laplacian(ends, torch.ones(len(ends)), count))[1]).long()


def laplacian(ends: Int[Tensor, "E 2"], weights: Float[Tensor, " E"], count: int) -> sparse.csr_array:
    """Return the matrix of the weighted sum of squared differences along links."""
    links = sparse.csr_array((weights.double().numpy(), tuple(ends.T.numpy())), (count, count))
    return sparse.csr_array(sparse.diags_array((links + links.T).sum(1)) - links - links.T)


def membrane(
    vertices: Float[Tensor, "V 3"],
    triangles: Int[Tensor, "F 3"],
    skin: Bool[Tensor, " V"],
    stiffness: Float[Tensor, " V"] | float = 1.0,
) -> sparse.csr_array:
    """Return the energy of stretching a mesh. Pieces with no `skin`, such as eyeballs, are stiff, and hang from it."""
    ends, piece = mesh_edges(triangles).ends, pieces(triangles, len(vertices))
    loose = ~torch.isin(piece, piece[skin])
    # Short edges resist more, since it takes less to turn them round.
    weights = 3 / vertices[ends].diff(dim=1)[:, 0].norm(dim=1).clamp(0.3, 10) * (stiffness + 300 * loose)[ends].mean(1)
    hanging, holding = loose.nonzero()[:, 0], (~loose).nonzero()[:, 0]
    ties = torch.stack([hanging, holding[KDTree(vertices[holding]).query(vertices[hanging])[1]]], 1)
    return laplacian(torch.cat([ends, ties]), torch.cat([weights, torch.full((len(ties),), 0.01)]), len(vertices))


def factorised(matrix: sparse.sparray) -> SuperLU:
    """Factorise a positive definite matrix."""
    return splu(sparse.csc_array(matrix), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})


def filled_in(
    energy: sparse.csr_array, values: Float[Tensor, "V C"], known: Bool[Tensor, " V"]
) -> Float[Tensor, "V C"]:
    """Keep the known values, and give the others those of least energy. A piece with none known gets zeros."""
    free, result = (~known).numpy(), torch.where(known[:, None], values, 0).double()
    if free.any():
        system = energy[free][:, free] + 1e-9 * sparse.eye_array(int(free.sum()))
        result[~known] = torch.from_numpy(factorised(system).solve(-(energy[free] @ result.numpy())))
    return result
