"""Lays a model's head on a scan: first by its own modes, and then freely, with skin that grows ever less stiff.

The free stages are non-rigid ICP (Amberg, Romdhani and Vetter, 2007), with displacements in place of affine maps.
"""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from morphlight.geometry.mesh import SurfacePoints, vertex_normals
from morphlight.geometry.procrustes import Similarity, align
from morphlight.model.morphable import MorphableModel
from morphlight.settings.models import RegistrationSettings
from morphlight.train.errors import TrainingError
from morphlight.train.identity import similarity_motions, vertex_areas
from morphlight.train.registration.finding import FoundFace, find_face
from morphlight.train.registration.graph import blending, factorised, filled_in, membrane
from morphlight.train.registration.nearest import Nearest, triangle_normals
from morphlight.train.registration.scan import Scan
from morphlight.train.registration.views import exposed

# What a face at rest may still do, with its standard deviation.
_UNITS = {"eyeBlinkLeft": 0.3, "eyeBlinkRight": 0.3, "jawOpen": 0.05}
_LANDMARK_SIGMA_MM, _SURFACE_SIGMA_MM = 3.0, 1.5
_MODEL_REACHES_MM = (25, 20, 15, 12, 10, 8, 8, 6, 6, 6)
_FIRST_REACH_MM, _LAST_REACH_MM = 20.0, 4.0
_BENDING = 0.1
# Off the face a scan shows hair and collars, which may shape the head only broadly.
_BEYOND_FACE, _EAR_STIFFNESS = 0.03, 3.0
_LEAST_COVERED = 0.7
# Short of a right angle, so that the last alignment, or taking a blink out, tips no triangle over.
_MOST_TURN_DEGREES = 75.0


@dataclass(frozen=True)
class Registration:
    """The model's vertices on a scan. Both are in the head frame and at the mean head's size.

    `placement` takes the scan there from its file. `matched` vertices lie on it; the others only follow.
    `expression` is what was taken for a blink or an open mouth, and is part of `vertices`.
    """

    vertices: Float[Tensor, "V 3"]
    expression: Float[Tensor, " E"]
    matched: Bool[Tensor, " V"]
    scan: Scan
    placement: Similarity
    distance_mm: float


def register(scan: Scan, model: MorphableModel, settings: RegistrationSettings) -> Registration:
    """Register a scan in any pose and unit, or raise a `TrainingError` that says why it cannot be."""
    found = find_face(scan, model)
    # Shoulders and the like would only slow the search.
    near_head = (found.scan.vertices.norm(dim=1) < 260)[found.scan.triangles].any(1)
    target = Nearest(found.scan.vertices, found.scan.triangles, near_head)
    start, expression = _by_modes(model, found, target)
    rest = model.vertices(torch.zeros(1, 0), expression[None].float())[0].double()
    vertices = _freely(model, start, rest, found, target, settings)

    outside = exposed(vertices, model.triangles, _normals(vertices, model.triangles))
    matched = outside & (_match(target, vertices, _normals(vertices, model.triangles), _LAST_REACH_MM)[2] > 0.3)
    face = outside & (model.region("sampling") * model.region("skin") > 0.2)
    distance = float(target.distances(vertices[face]).median())
    if (share := float(matched[face].float().mean())) < _LEAST_COVERED or distance > settings.max_distance_mm:
        raise TrainingError(f"the head does not fit it: {share:.0%} of the face lies on it, {distance:.1f} mm off.")
    framing = align(vertices[face], rest[face])
    placement = found.placement.then(framing)
    return Registration(framing(vertices), expression, matched, found.scan.moved(framing), placement, distance)


def folded(
    vertices: Float[Tensor, "V 3"], rest: Float[Tensor, "V 3"], triangles: Int[Tensor, "F 3"], degrees: float = 90.0
) -> Bool[Tensor, " F"]:
    """Tell which triangles face so far away from where they do at rest."""
    alignment = (triangle_normals(vertices, triangles) * triangle_normals(rest, triangles)).sum(1)
    return alignment <= math.cos(math.radians(degrees))


def _normals(vertices: Float[Tensor, "V 3"], triangles: Int[Tensor, "F 3"]) -> Float[Tensor, "V 3"]:
    return vertex_normals(vertices[None], triangles)[0]


def _match(
    target: Nearest, points: Float[Tensor, "N 3"], normals: Float[Tensor, "N 3"], reach: float
) -> tuple[Float[Tensor, "N 3"], Float[Tensor, " N"], Float[Tensor, " N"]]:
    """Return the target's normal near each point, the distance to it along that, and how far the match is trusted."""
    index, within = target.sample_near(points, reach)
    offset, normal = target.points[index] - points, target.normals[index]
    gap = (offset * normal).sum(1)
    # Beyond a border or over a hole, the nearest point lies to the side.
    beside = (offset - gap[:, None] * normal).norm(dim=1) > 1.5 * target.spacing + 0.3 * gap.abs()
    agreement = ((normal * normals).sum(1) - 0.5).div(0.3).clamp(0, 1)
    return normal, gap, (within & ~beside) * agreement / (1 + (3 * gap / reach) ** 2)


def _by_modes(
    model: MorphableModel, found: FoundFace, target: Nearest
) -> tuple[Float[Tensor, "V 3"], Float[Tensor, " E"]]:
    """Fit identity, a few units and what is left of the pose, all of which are linear."""
    mean, triangles = model.mean_shape.double(), model.triangles
    units = [model.info.expression_names.index(name) for name in _UNITS]
    modes = torch.cat(
        [model.expression_basis[units], model.identity_basis, similarity_motions(model.mean_shape)]
    ).double()
    sigmas = torch.tensor([*_UNITS.values(), *[1.0] * len(model.identity_basis), *[100.0] * 7], dtype=torch.float64)
    known = found.points.isfinite().all(1)
    marks = model.detector_points[known]
    mark_rows = marks.on(modes, triangles).flatten(1) / _LANDMARK_SIGMA_MM
    mark_gaps = (found.points[known] - marks.interpolate(mean, triangles)).flatten() / _LANDMARK_SIGMA_MM
    normal_matrix, pull = mark_rows @ mark_rows.T + torch.diag(sigmas**-2), mark_rows @ mark_gaps

    def solved(matrix: Tensor, right: Tensor) -> Tensor:
        # A unit that would go negative is held at zero.
        negative = functional.pad(torch.linalg.solve(matrix, right)[: len(units)] < 0, (0, len(modes) - len(units)))
        return torch.linalg.solve(matrix + torch.diag(1e9 * negative), right)

    coefficients = solved(normal_matrix, pull)
    vertices = mean + torch.tensordot(coefficients, modes, 1)
    rows = exposed(vertices, triangles, _normals(vertices, triangles)) & (model.any_region("skin", "neck") > 0)
    # The skull may be under hair, and the neck may be bent.
    worth = (vertex_areas(mean, triangles) / 60).clamp(0.1, 1) * (0.1 + model.region("face")) / _SURFACE_SIGMA_MM**2
    for reach in _MODEL_REACHES_MM:
        normal, gap, trust = _match(target, vertices[rows], _normals(vertices, triangles)[rows], reach)
        along, weights = (modes[:, rows] * normal).sum(2), trust * worth[rows]
        wanted = gap + coefficients @ along
        coefficients = solved(normal_matrix + along * weights @ along.T, pull + along @ (weights * wanted))
        vertices = mean + torch.tensordot(coefficients, modes, 1)
    expression = mean.new_zeros(len(model.expression_basis))
    expression[units] = coefficients[: len(units)].clamp(min=0)
    return vertices, expression


def _freely(
    model: MorphableModel,
    start: Float[Tensor, "V 3"],
    rest: Float[Tensor, "V 3"],
    found: FoundFace,
    target: Nearest,
    settings: RegistrationSettings,
) -> Float[Tensor, "V 3"]:
    triangles, count = model.triangles, len(start)
    stretch = membrane(start, triangles, model.region("skin") > 0, 1 + _EAR_STIFFNESS * model.any_region("ears"))
    skin = sparse.diags_array((model.any_region("skin", "neck") > 0).double().numpy())
    # The last term keeps what the scan doesn't show, such as the back of the head, near the model's guess.
    energy = stretch + _BENDING * stretch @ skin @ stretch + 1e-3 * sparse.eye_array(count)
    outside = exposed(start, triangles, _normals(start, triangles))
    rows = outside[triangles].all(1).nonzero()[:, 0]
    # The triangles' centres count too, or flat triangles would all lie under a round surface.
    centres = blending(SurfacePoints(rows, start.new_full((len(rows), 3), 1 / 3)), triangles, count)
    probes = sparse.vstack([sparse.eye_array(count, format="csr")[outside.numpy()], centres], "csr")
    worth = probes @ (_BEYOND_FACE + model.region("face") * (1 - _BEYOND_FACE)).numpy()
    known = found.points.isfinite().all(1)
    marks = blending(model.detector_points[known], triangles, count)
    mark_gaps = found.points[known].numpy() - marks @ start.numpy()

    vertices = start
    reaches = torch.linspace(_FIRST_REACH_MM, _LAST_REACH_MM, len(settings.stiffness)).tolist()
    for stiffness, reach in zip(settings.stiffness, reaches, strict=True):
        held = settings.landmark_weight * stiffness * marks.T
        for _ in range(settings.steps):
            points = torch.from_numpy(probes @ vertices.numpy())
            normals = functional.normalize(torch.from_numpy(probes @ _normals(vertices, triangles).numpy()), dim=1)
            normal, gap, trust = _match(target, points, normals, reach)
            pulled = probes.T @ sparse.diags_array(worth * trust.numpy())
            system = factorised(stiffness * energy + pulled @ probes + held @ marks)
            planes = (points * normal).sum(1) + gap
            # Aiming again at each plane's nearest point lets the skin slide, with no new factorisation.
            for _ in range(5):
                aims = points + (planes - (points * normal).sum(1))[:, None] * normal
                moves = system.solve(pulled @ (aims.numpy() - probes @ start.numpy()) + held @ mark_gaps)
                vertices = start + torch.from_numpy(moves)
                points = torch.from_numpy(probes @ vertices.numpy())
        vertices = _unfolded(vertices, rest, triangles, stretch)
    return vertices


def _unfolded(
    vertices: Float[Tensor, "V 3"], rest: Float[Tensor, "V 3"], triangles: Int[Tensor, "F 3"], stretch: sparse.csr_array
) -> Float[Tensor, "V 3"]:
    """Let ever wider patches about folded triangles go slack, until there are none."""
    slack = torch.zeros(len(vertices), dtype=torch.bool)
    while (bad := folded(vertices, rest, triangles, _MOST_TURN_DEGREES)).any() and not slack.all():
        corners = triangles[bad].flatten()
        if slack[corners].all():
            # The fold is held from further out.
            reach = 3 + torch.cdist(rest[~slack], rest[corners]).min()
            slack |= torch.cdist(rest, rest[corners]).amin(1) <= reach
        slack[corners] = True
        vertices = rest + filled_in(stretch, vertices - rest, ~slack)
    return vertices
