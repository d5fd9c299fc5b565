"""Completes another maker's model with what the default model has, by way of one registration."""

from dataclasses import replace

import torch
from jaxtyping import Float, Int
from torch import Tensor

from morphlight.geometry.mesh import SurfacePoints, vertex_normals
from morphlight.model.file import ModelError
from morphlight.model.morphable import ModelInfo, MorphableModel
from morphlight.model.native import Native
from morphlight.render.texels import texel_fragments
from morphlight.settings.models import ImportSettings
from morphlight.train.identity import vertex_areas
from morphlight.train.importers.carrying import Carrier
from morphlight.train.importers.source import Part, Source
from morphlight.train.importers.thinning import thinned
from morphlight.train.importers.units import units_of
from morphlight.train.registration.nearest import Nearest
from morphlight.train.registration.register import Registration, register
from morphlight.train.registration.scan import Paint, Scan
from morphlight.train.template import fill_gaps

_SIZES = (0.7, 1.4)
_LARGEST_MODE_MM = 500.0


def convert(source: Source, default: MorphableModel, settings: ImportSettings, provenance: str) -> MorphableModel:
    """Return a model whose vertices, identity and albedo modes are among the source's own."""
    if max(float(modes.abs().max()) for modes in (source.identity, source.expression) if len(modes)) > _LARGEST_MODE_MM:
        raise ModelError("one of its modes moves the skin by more than a head's size.")
    whole = source.triangles[(source.parts[source.triangles] != Part.UNSEEN).all(1)]
    whole = whole[(whole != whole.roll(1, 1)).all(1)]
    if not (source.parts[whole] == Part.SKIN).any():
        raise ModelError("it has no skin.")
    paints = () if source.colours is None else (Paint(0, source.colours[0][whole]),)
    registration = register(Scan(source.mean.double(), whole, paints), default, settings.registration)
    placement, scan = registration.placement, registration.scan
    scale, rotation = float(placement.scale), placement.rotation
    if not _SIZES[0] < scale < _SIZES[1]:
        raise ModelError(f"its head is {1 / scale:.3g} times life size, so its unit is not that of {source.name}.")

    kept, triangles = _fewer(registration, default, source.parts, settings.max_vertices).unique(return_inverse=True)
    vertices = scan.vertices[kept]
    carrier = Carrier(default, registration.vertices, vertices, triangles, source.parts[kept])
    regions, (uvs, uv_triangles) = carrier.regions(), carrier.uvs()
    wanted = carrier.movements(default.expression_basis) @ rotation / scale
    weights = vertex_areas(vertices, triangles) * carrier.outside * (regions["sampling"] + 0.1 * regions["face"] + 0.01)
    units = units_of(source, kept, default.info.expression_names, wanted, weights)
    detector_points, landmarks = carrier.points(default.detector_points), carrier.points(default.landmarks)
    if source.landmarks is not None:
        normals = vertex_normals(scan.vertices[None], scan.triangles)[0]
        skin = Nearest(vertices, triangles, (source.parts[kept] == Part.SKIN)[triangles].all(1))
        landmarks = skin(scan.vertices[source.landmarks], normals[source.landmarks], turn_mm=0.5)

    identity = source.identity[: settings.identity_modes, kept]
    tensors = default.state_dict() | {
        "mean_shape": vertices / scale,
        "identity_basis": identity @ rotation.float().T,
        "identity_symmetric": torch.zeros(len(identity), dtype=torch.bool),
        "expression_basis": units.movements @ rotation.T,
        "triangles": triangles,
        "uvs": uvs,
        "uv_triangles": uv_triangles,
        "region_weights": torch.stack(list(regions.values())),
        "landmark_triangle": landmarks.triangle,
        "landmark_weights": landmarks.weights,
        "detector_triangle": detector_points.triangle,
        "detector_weights": detector_points.weights,
    }
    native = Native(
        source.name,
        source.unit_mm,
        rotation.tolist(),
        (placement.translation / scale).tolist(),
        len(source.identity),
        0 if source.colours is None else len(source.colours) - 1,
        units.coefficients.round(decimals=6).tolist(),
        {name: angles.round(decimals=7).tolist() for name, angles in units.joints.items()},
        kept.tolist(),
    )
    card = _card(source, default, provenance)
    info = ModelInfo(settings.name or source.name, default.info.expression_names, tuple(regions), card, native=native)
    model = MorphableModel(tensors, info).float()
    if source.colours is not None:
        colours = source.colours[: settings.albedo_modes and settings.albedo_modes + 1]
        textures = _baked(model, colours, replace(scan, vertices=scan.vertices / scale), settings.texture_size)
        model.mean_albedo, model.albedo_basis = textures[0], textures[1:]
    return model


def _fewer(
    registration: Registration, default: MorphableModel, parts: Int[Tensor, " V"], count: int | None
) -> Int[Tensor, "F 3"]:
    """Thin the source's mesh, least where a fit looks: on the face, and most of all at the lids and the lips."""
    scan = registration.scan
    if count is None:
        return scan.triangles
    nearest = Nearest(registration.vertices, default.triangles, spacing=2.0)
    index, near = nearest.sample_near(scan.vertices, 6.0)
    worth = (
        0.01
        + 0.1 * default.region("face")
        + 0.05 * default.any_region("contour", "ears")
        + 2 * default.region("sampling") ** 2
    )
    importance = torch.where(near, nearest.samples[index].interpolate(worth[:, None], default.triangles)[:, 0], 0.002)
    # The teeth that a smile shows are those nearest to the lips.
    lips = registration.vertices[default.region("lips") > 0.5].mean(0)
    front = torch.exp(-(((scan.vertices - lips).norm(dim=1) / 24) ** 2))
    importance = torch.where(parts > Part.EYES, 0.003 + 0.1 * front * (parts == Part.TEETH), importance)
    return torch.from_numpy(thinned(scan.vertices.numpy(), scan.triangles.numpy(), importance.numpy(), count))


def _baked(model: MorphableModel, colours: Float[Tensor, "N V 3"], fine: Scan, size: int) -> Float[Tensor, "N 3 S S"]:
    """Draw the colours of the source's whole mesh into the atlas."""
    texels = texel_fragments(model, size)
    places = SurfacePoints(texels.triangle[0], texels.weights[0]).interpolate(model.mean_shape, model.triangles)
    points = Nearest(fine.vertices, fine.triangles)(places.double())
    values = points.interpolate(colours.transpose(0, 1).flatten(1), fine.triangles)
    return fill_gaps(values.T.reshape(len(colours), 3, size, size), texels.covered[0]).contiguous()


def _card(source: Source, default: MorphableModel, provenance: str) -> str:
    carried = {
        "UVs, regions and the detector's points": True,
        "landmarks": source.landmarks is None,
        "albedo": source.colours is None,
        "the ARKit units": not len(source.expression),
        "the ARKit units, remade from the source's own modes": bool(len(source.expression)) and source.units is None,
    }
    listed = "; ".join(what for what, lacking in carried.items() if lacking)
    return (
        f"{source.terms}\nImported from {provenance}.\n\n"
        f"Carried over from {default.info.name} (SHA-256 {default.info.digest[:16]}): {listed}. Its card follows.\n\n"
        f"{default.info.card}"
    )
