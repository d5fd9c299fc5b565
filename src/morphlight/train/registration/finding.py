"""Finds the face on a surface of unknown pose and unit, by showing views of it to the landmark network."""

from dataclasses import dataclass, replace
from itertools import product

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.geometry.mesh import SurfacePoints, scatter_points, triangle_areas, vertex_normals
from morphlight.geometry.procrustes import Similarity, align
from morphlight.io.images import to_picture
from morphlight.locate import FaceLocator
from morphlight.locate.crops import Pyramid
from morphlight.locate.face_mesh import mesh_near
from morphlight.model.morphable import MorphableModel
from morphlight.render.renderer import unit
from morphlight.train.errors import TrainingError
from morphlight.train.registration.nearest import triangle_normals
from morphlight.train.registration.scan import Scan
from morphlight.train.registration.views import all_round, on_screen, seen, turned_towards

_SIZE, _PORTRAIT_MM, _DIRECTIONS = 384, 300.0, 26
_PLAIN_SKIN, _GROUND = torch.tensor([0.85, 0.66, 0.56]), 0.3
_LAMP = torch.tensor([0.0, 0.4, 0.92])
# The points' median distance from the mean face's: real faces stay under the first, and no face passes the second.
_SURE_MM, _DOUBTFUL_MM = 4.5, 6.5


@dataclass(frozen=True)
class FoundFace:
    """A scan, wound outwards and roughly in the head frame; how it got there; and the detector points, or NaN."""

    scan: Scan
    placement: Similarity
    points: Float[Tensor, "D 3"]
    misfit_mm: float


def find_face(scan: Scan, model: MorphableModel) -> FoundFace:
    """Look from all round, nearest to +z first, until a face shows that has the depth of a real one."""
    locator, best = FaceLocator(min_face_size=_SIZE / 8), None
    reference = model.detector_points.interpolate(model.mean_shape, model.triangles).double()
    extent = scan.vertices.std(0).norm()
    areas = triangle_areas(scan.vertices / extent, scan.triangles)
    samples = scatter_points(areas, 2000).interpolate(scan.vertices, scan.triangles)
    centre = samples.mean(0)
    scale = 0.42 * _PORTRAIT_MM / (samples - centre).norm(dim=1).quantile(0.9)
    # Colour is not always skin's: it may be a scanner's map of its confidence, or a texture upside down.
    guises = [scan, replace(scan, paints=())] if scan.paints else [scan]
    for rotation, shown in product(turned_towards(all_round(_DIRECTIONS)), guises):
        placement, found = Similarity(scale, rotation, -scale * rotation @ centre), None
        # Each look is from nearer the front.
        for _ in range(3):
            found = _look(scan, shown, placement, locator, model, reference)
            if found is None or found.misfit_mm > 3 * _DOUBTFUL_MM:
                break
            placement = found.placement
        if found and found.misfit_mm < (best.misfit_mm if best else _DOUBTFUL_MM):
            best = found
        if best and best.misfit_mm < _SURE_MM:
            break
    if best is None:
        raise TrainingError("no face was found on it. It must show both eyes, the nose and the mouth, and little else.")
    return best


def _look(
    scan: Scan,
    shown: Scan,
    placement: Similarity,
    locator: FaceLocator,
    model: MorphableModel,
    reference: Float[Tensor, "D 3"],
) -> FoundFace | None:
    vertices = placement(scan.vertices)
    fragments = seen(vertices, scan.triangles, _PORTRAIT_MM, _SIZE)
    surface = SurfacePoints(fragments.triangle[0], fragments.weights[0].double())
    covered = fragments.covered.flatten()
    normals = unit(fragments.interpolate(vertex_normals(vertices[None].float(), scan.triangles), scan.triangles))[0]
    colours = shown.colours(surface)
    lit = (_LAMP @ (normals * normals[2].sign())).clamp(min=0)[:, None]
    # A texture brings shading of its own.
    image = torch.where(colours.isnan(), _PLAIN_SKIN * (0.1 + 0.9 * lit**1.5), colours * (0.6 + 0.4 * lit))
    picture = to_picture(torch.where(covered[:, None], image, _GROUND).T.unflatten(1, (_SIZE, _SIZE)))
    faces = locator.locate(picture, 1)
    if not faces or (marks := faces[0].landmarks) is None:
        return None
    # The mesh alone, since the eye network narrows an eye that has no colour.
    marks = marks if marks.profile_share else mesh_near(Pyramid(picture), marks)

    pixels = torch.from_numpy(marks.points)[model.detector_index, :2].double()
    column, row = pixels.round().long().clamp(0, _SIZE - 1).T
    hits = surface[row * _SIZE + column]
    points = hits.interpolate(vertices, scan.triangles)
    facing = triangle_normals(vertices, scan.triangles[hits.triangle])[:, 2]
    on_target = (on_screen(points, _PORTRAIT_MM, _SIZE)[0, :, :2] - pixels).norm(dim=1) < 1
    # Where the surface is steep, a pixel's error is many millimetres deep.
    usable = covered[row * _SIZE + column] & on_target & (facing.abs() > 0.35)
    if usable.sum() < len(usable) / 3:
        return None
    kept = usable
    for _ in range(3):
        correction = align(points[kept], reference[kept])
        errors = (correction(points) - reference).norm(dim=1)
        kept = usable & (errors <= 3 * errors[usable].median())
    placement = placement.then(correction)
    outward = scan if facing[kept].mean() > 0 else scan.inside_out()
    found = torch.where(kept[:, None], correction(points), torch.nan)
    return FoundFace(outward.moved(placement), placement, found, float(errors[usable].median()))
