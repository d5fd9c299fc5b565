"""Carries UVs, regions, points and expressions from the default model, once it is registered, to another mesh."""

from collections.abc import Iterator

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn import functional

from morphlight.geometry.mesh import SurfacePoints, vertex_normals
from morphlight.model.morphable import MorphableModel
from morphlight.train.importers.source import Part
from morphlight.train.registration.graph import filled_in, membrane
from morphlight.train.registration.nearest import Nearest, triangle_normals
from morphlight.train.registration.views import exposed

_ON_SKIN_MM, _SLIT_MM = 2.0, 2.5
_OPENING = 0.4
_SEAM_STRETCH, _SEAM_SLACK = 3.0, 0.01
_OTHER_PARTS = (Part.EYES, Part.TEETH, Part.TONGUE, Part.MOUTH_INTERIOR)
_SMOOTH_REGIONS = ("face", "sampling", "contour", "skin", "neck", "ears", "lips")


class Carrier:
    """Pairs a mesh with the model's `registered` vertices, part by part.

    Closed lips touch, so the nearest point may be on the wrong one. Both mouths are therefore opened first: the
    model's by its own unit, and the mesh's by the same movement, continued along the mesh's own skin.
    """

    def __init__(
        self,
        model: MorphableModel,
        registered: Float[Tensor, "R 3"],
        vertices: Float[Tensor, "V 3"],
        triangles: Int[Tensor, "F 3"],
        parts: Int[Tensor, " V"],
    ) -> None:
        self.model, self.triangles, self.parts, skin = model, triangles, parts, parts == Part.SKIN
        self._stretch = membrane(vertices, triangles, skin)
        self.outside = exposed(vertices, triangles, vertex_normals(vertices[None], triangles)[0])
        own = {part: (model.any_region(part.name.lower()) > 0.5)[model.triangles].any(1) for part in _OTHER_PARTS}
        own[Part.SKIN] = ~(own[Part.EYES] | own[Part.TEETH] | own[Part.TONGUE])

        opening = _OPENING * model.expression_basis[model.info.expression_names.index("jawOpen")].double()
        closed = Nearest(registered, model.triangles, own[Part.SKIN])(vertices)
        on_skin = (closed.interpolate(registered, model.triangles) - vertices).norm(dim=1) < _ON_SKIN_MM
        sure = skin & self.outside & on_skin & ~self._by_the_slit(registered, opening, vertices)
        moves = filled_in(self._stretch, closed.interpolate(opening, model.triangles), sure)
        self._theirs, self._ours = vertices + moves * (parts != Part.TEETH)[:, None], registered + opening
        self._centre_eyeballs()
        if not (parts == Part.EYES).any():
            # The eyes are then part of the skin.
            own[Part.SKIN] = own[Part.SKIN] | own[Part.EYES]
        self._searches = {
            part: Nearest(registered if part == Part.TEETH else self._ours, model.triangles, allowed)
            for part, allowed in own.items()
        }
        self._matches = self._matched(self._theirs, vertex_normals(self._theirs[None], triangles)[0], parts)
        self._distance = (self._matches.interpolate(self._ours, model.triangles) - self._theirs).norm(dim=1)
        on_eye = own[Part.EYES][self._matches.triangle]
        self._sure = (sure & ~on_eye) | (parts == Part.EYES)
        self._their_skin = Nearest(self._theirs, triangles, skin[triangles].all(1))

    def points(self, points: SurfacePoints) -> SurfacePoints:
        """Return the mesh's points that stand for these points of the model's skin."""
        triangles = self.model.triangles
        normals = points.interpolate(vertex_normals(self._ours[None], triangles)[0], triangles)
        return self._their_skin(points.interpolate(self._ours, triangles), normals, turn_mm=0.5)

    def movements(self, basis: Float[Tensor, "E R 3"]) -> Float[Tensor, "E V 3"]:
        """Carry modes over. What the model has no sure twin of, such as the inside of the lips, follows smoothly."""
        table = basis.transpose(0, 1).flatten(1).double()
        values = self._matches.interpolate(table, self.model.triangles)
        for theirs, ours in self._eyeballs():
            # The model's eyeball has no back, but it moves as a whole.
            motion = functional.pad(self._ours[ours], (0, 1), value=1).pinverse() @ table[ours]
            values[theirs] = functional.pad(self._theirs[theirs], (0, 1), value=1) @ motion
        return filled_in(self._stretch, values, self._sure).unflatten(1, (-1, 3)).transpose(0, 1)

    def regions(self) -> dict[str, Float[Tensor, " V"]]:
        """Return the regions that the mesh has any of."""
        carried = self._matches.interpolate(self.model.region_weights.T, self.model.triangles).T.clamp(0, 1)
        every = dict(zip(self.model.info.region_names, carried, strict=True))
        regions = {name: every[name] for name in _SMOOTH_REGIONS}
        # Far from the model's skin is the inside of the head, or the shoulders.
        astray = (self.parts == Part.SKIN) & (self._distance > 2 * _ON_SKIN_MM)
        for name in ("sampling", "contour"):
            regions[name] = regions[name] * ~(astray | (self.parts == Part.MOUTH_INTERIOR))
        regions |= {part.name.lower(): (self.parts == part).float() for part in _OTHER_PARTS}
        if not regions["mouth_interior"].any():
            regions["mouth_interior"] = every["mouth_interior"]
        return {name: weights for name, weights in regions.items() if weights.any()}

    def uvs(self) -> tuple[Float[Tensor, "T 2"], Int[Tensor, "F 3"]]:
        """Lay the mesh out in the model's atlas. A triangle that lies across a seam is drawn back to one side."""
        model, corners = self.model, self._theirs[self.triangles]
        parts, normals = self.parts[self.triangles].amax(1), triangle_normals(self._theirs, self.triangles)
        centres = corners.mean(1)
        middles = self._matched(centres, normals, parts)
        middle_uvs = middles.interpolate(model.uvs, model.uv_triangles)[:, None]
        sides, uv_sides = (
            (points - points.roll(1, 1)).norm(dim=2)
            for points in (self._ours[model.triangles], model.uvs[model.uv_triangles])
        )
        stretch = (uv_sides.sum(1) / sides.sum(1))[middles.triangle, None]
        limit = _SEAM_STRETCH * stretch * (corners - centres[:, None]).norm(dim=2) + _SEAM_SLACK
        uvs = self._matches.interpolate(model.uvs, model.uv_triangles)[self.triangles]
        for share in (0.2, 0.5, 0.8, 1.0):
            rows, columns = ((uvs - middle_uvs).norm(dim=2) > limit).nonzero().T
            inward = self._matched(torch.lerp(corners[rows, columns], centres[rows], share), normals[rows], parts[rows])
            uvs[rows, columns] = inward.interpolate(model.uvs, model.uv_triangles)
        pairs = torch.cat([self.triangles[..., None].double(), uvs], 2).flatten(0, 1)
        distinct, uv_triangles = pairs.unique(dim=0, return_inverse=True)
        return distinct[:, 1:].float(), uv_triangles.view(-1, 3)

    def _matched(
        self, points: Float[Tensor, "N 3"], normals: Float[Tensor, "N 3"], parts: Int[Tensor, " N"]
    ) -> SurfacePoints:
        matches = SurfacePoints(torch.zeros_like(parts), torch.zeros_like(points))
        for part, search in self._searches.items():
            if (rows := parts == part).any():
                found = search(points[rows], normals[rows])
                matches.triangle[rows], matches.weights[rows] = found.triangle, found.weights
        return matches

    def _by_the_slit(
        self, registered: Float[Tensor, "R 3"], opening: Float[Tensor, "R 3"], vertices: Float[Tensor, "V 3"]
    ) -> Bool[Tensor, " V"]:
        """Tell which vertices are near skin that touches, and that parts when the mouth opens."""
        lips = self.model.region("lips") > 0
        places, moves = registered[lips], opening[lips]
        parting = (torch.cdist(places, places) < 2 * _SLIT_MM) & (
            torch.cdist(moves, moves) > torch.cdist(places, places) + 1
        )
        return (torch.cdist(vertices, ((places[:, None] + places) / 2)[parting]) < _SLIT_MM).any(1)

    def _centre_eyeballs(self) -> None:
        """Bring the fronts of the eyeballs together, so that the pupil is painted on the mesh's own."""

        def front(ball: Float[Tensor, "N 3"]) -> Float[Tensor, " 3"]:
            return torch.cat([(ball.amin(0) + ball.amax(0))[:2] / 2, ball.amax(0)[2:]])

        for theirs, ours in self._eyeballs():
            self._theirs[theirs] += front(self._ours[ours]) - front(self._theirs[theirs])

    def _eyeballs(self) -> Iterator[tuple[Bool[Tensor, " V"], Bool[Tensor, " R"]]]:
        for side in (-1, 1):
            if (theirs := (self.parts == Part.EYES) & (side * self._theirs[:, 0] > 0)).any():
                yield theirs, (self.model.region("eyes") > 0.5) & (side * self._ours[:, 0] > 0)
