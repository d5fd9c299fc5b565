"""Thins a mesh by merging vertices into their neighbours, cheapest first (Garland and Heckbert, 1997).

The vertices that stay are not moved, so every mode of a model still holds for them.
"""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

# The cost of moving along the surface, against moving off it. It keeps the triangles even.
_SLIDING = 0.004
_BORDER_WEIGHT = 10.0
_LEAST_ALIGNMENT, _LEAST_ROUNDNESS = 0.5, 0.15


def thinned(
    vertices: Float[np.ndarray, "V 3"],
    triangles: Int[np.ndarray, "F 3"],
    importance: Float[np.ndarray, " V"],
    count: int,
) -> Int[np.ndarray, "fewer 3"]:
    """Return triangles that use `count` of the vertices, or as few more as folds and holes can be avoided with."""
    size, points = len(vertices), np.c_[vertices, np.ones(len(vertices))]
    quadrics, original = _quadrics(vertices, triangles) * importance[:, None, None], np.arange(len(triangles))
    facing = _shapes(vertices[triangles])[0]
    refused = np.zeros(0, np.int64)
    while (excess := len(np.unique(triangles)) - count) > 0:
        sides = _sides(triangles, size)
        links = sides.tocoo()
        leaving, staying = links.row.astype(np.int64), links.col.astype(np.int64)
        on_border = np.bincount(leaving, links.data == 1, size) > 0
        joined = sides.astype(bool).astype(np.int64)
        # Two vertices with a common neighbour off their own triangles would pinch the surface.
        allowed = ((joined @ joined)[leaving, staying] == links.data) & (links.data == 2 - on_border[leaving])
        allowed &= (np.diff(sides.indptr)[leaving] + np.diff(sides.indptr)[staying] > 6) & ~np.isin(
            leaving * size + staying, refused
        )
        leaving, staying = leaving[allowed], staying[allowed]
        if not len(leaving):
            break
        cost = np.einsum("ni,nij,nj->n", points[staying], quadrics[leaving], points[staying])
        order = cost.argsort(kind="stable")
        best = order[np.sort(np.unique(leaving[order], return_index=True)[1])]
        best = best[: min(len(best) // 4, 2 * excess) + 1]
        leaving, staying = leaving[best], staying[best]
        spoilt = _spoils(vertices, triangles, facing[original], leaving, staying)
        refused = np.r_[refused, (leaving * size + staying)[spoilt]]

        target, busy = np.arange(size), np.zeros(size, bool)
        for one, other in zip(leaving[~spoilt].tolist(), staying[~spoilt].tolist(), strict=True):
            if excess and not (busy[one] or busy[other]):
                busy[sides.indices[sides.indptr[one] : sides.indptr[one + 1]]] = busy[one] = True
                target[one], excess = other, excess - 1
                quadrics[other] += quadrics[one]
        triangles = target[triangles]
        whole = (triangles != np.roll(triangles, 1, 1)).all(1)
        triangles, original = triangles[whole], original[whole]
    return triangles


def _sides(triangles: Int[np.ndarray, "F 3"], size: int) -> sparse.csr_array:
    """Count the triangles beside each edge."""
    halves = sparse.csr_array(
        (np.ones(triangles.size, int), (triangles.ravel(), np.roll(triangles, -1, 1).ravel())), (size, size)
    )
    return sparse.csr_array(halves + halves.T)


def _shapes(corners: Float[np.ndarray, "F 3 3"]) -> tuple[Float[np.ndarray, "F 3"], np.ndarray, np.ndarray]:
    """Return unit normals, areas, and a roundness that is 1 for equal sides."""
    edges = np.roll(corners, -1, 1) - corners
    normals = np.cross(edges[:, 0], edges[:, 1])
    doubled = np.linalg.norm(normals, axis=1) + 1e-12
    return normals / doubled[:, None], doubled / 2, 12**0.5 * doubled / ((edges**2).sum((1, 2)) + 1e-9)


def _quadrics(vertices: Float[np.ndarray, "V 3"], triangles: Int[np.ndarray, "F 3"]) -> Float[np.ndarray, "V 4 4"]:
    """Sum, for each vertex, the squared distance from its triangles' planes, from its border, and a little from it."""
    normals, areas, _ = _shapes(vertices[triangles])
    sides, quadrics = _sides(triangles, len(vertices)), np.zeros((len(vertices), 4, 4))

    def add(owners: np.ndarray, directions: np.ndarray, weights: np.ndarray) -> None:
        planes = np.c_[directions, -(directions * vertices[owners]).sum(1)]
        np.add.at(quadrics, owners, weights[:, None, None] * planes[:, :, None] * planes[:, None])

    for first, second in zip(triangles.T, np.roll(triangles, -1, 1).T, strict=True):
        add(first, normals, areas)
        for axis in np.eye(3):
            add(first, np.broadcast_to(axis, normals.shape), _SLIDING * areas)
        border = sides[first, second] == 1
        outwards = np.cross(vertices[second] - vertices[first], normals)[border]
        for end in (first, second):
            add(end[border], outwards, np.full(len(outwards), _BORDER_WEIGHT))
    return quadrics


def _spoils(
    vertices: Float[np.ndarray, "V 3"],
    triangles: Int[np.ndarray, "F 3"],
    facing: Float[np.ndarray, "F 3"],
    leaving: Int[np.ndarray, " N"],
    staying: Int[np.ndarray, " N"],
) -> Bool[np.ndarray, " N"]:
    """Tell which merges would turn a triangle far from where it first faced, or make a sliver of it."""
    merge = np.full(len(vertices), -1)
    merge[leaving] = np.arange(len(leaving))
    rows, columns = np.nonzero(merge[triangles] >= 0)
    which, after = merge[triangles[rows, columns]], triangles[rows]
    survives = (after != staying[which, None]).all(1)
    after[np.arange(len(rows)), columns] = staying[which]
    normals, _, roundness = _shapes(vertices[after])
    least = np.minimum(_LEAST_ROUNDNESS, _shapes(vertices[triangles[rows]])[2])
    bad = ((normals * facing[rows]).sum(1) < _LEAST_ALIGNMENT) | (roundness < least)
    return np.bincount(which, bad & survives, len(leaving)) > 0
