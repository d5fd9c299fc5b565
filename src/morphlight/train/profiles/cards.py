"""Each photo as a relief that can be turned a little, hair and shoulders included, and each sitting's skin."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn import functional

from morphlight.geometry.mesh import vertex_normals
from morphlight.geometry.sampling import pixel_grid, sample_pixels
from morphlight.model.morphable import MorphableModel
from morphlight.render.rasterise import rasterise
from morphlight.render.renderer import Fragments, unit
from morphlight.render.texels import texel_fragments
from morphlight.train.identity import mirror_of
from morphlight.train.profiles.album import CROP_SIZE, Album
from morphlight.train.profiles.chance import soft

GRID, TEXTURE_SIZE = 64, 256
_CHUNK = 8
_NOT_SKIN = ("eyes", "teeth", "tongue", "mouth_interior")


@dataclass(frozen=True)
class Cards:
    """`layers` are colour, the person's coverage, the face's coverage and the head-frame normal."""

    album: Album
    layers: Float[Tensor, "N 8 S S"]
    vertices: Float[Tensor, "N G 3"]
    skins: Float[Tensor, "sittings 3 T T"]

    @classmethod
    def of(cls, model: MorphableModel, album: Album) -> "Cards":
        """Make every photo's card, and merge each sitting's photos into one texture."""
        texels, sittings = texel_fragments(model, TEXTURE_SIZE), int(album.sitting.max()) + 1
        totals, layers, grids = torch.zeros(sittings, 4, TEXTURE_SIZE, TEXTURE_SIZE), [], []
        face = face_weights(model)
        twins = mirror_of(model.mean_shape.numpy(force=True)).to(model.mean_shape.device)
        for first in range(0, len(album), _CHUNK):
            photos = album[first : first + _CHUNK]
            vertices = model.vertices(photos.identity, photos.expression)
            screen = photos.camera.screen(vertices)
            raster = rasterise(screen, model.triangles, (CROP_SIZE, CROP_SIZE), "builtin")
            fragments = Fragments.of(raster, screen, model.triangles)
            layers.append(_layers(model, photos, vertices, fragments, face).half())
            grids.append(_relief(photos, raster.depth[:, None]))
            totals.index_add_(0, photos.sitting, _skin(model, photos, vertices, raster.depth[:, None], texels, twins))
        return cls(album, torch.cat(layers), torch.cat(grids), (totals[:, :3] / totals[:, 3:].clamp(min=1e-9)).half())


def grid_triangles() -> Int[Tensor, "F 3"]:
    """Return the triangles of a card."""
    corner = torch.arange(GRID * GRID).view(GRID, GRID)[:-1, :-1].reshape(-1, 1)
    return torch.cat([corner + torch.tensor([0, GRID, 1]), corner + torch.tensor([1, GRID, GRID + 1])])


def grid_pixels() -> Float[Tensor, "G 2"]:
    """Return where a card's vertices are in its crop."""
    return (pixel_grid((GRID, GRID), torch.zeros(1)).T + 0.5) * (CROP_SIZE / GRID) - 0.5


def face_weights(model: MorphableModel) -> Float[Tensor, "V 1"]:
    """Return how far each vertex belongs to the part of a head that a render replaces, fading at its rim."""
    distances = torch.cdist(model.mean_shape, model.mean_shape[model.any_region("face", *_NOT_SKIN) < 0.5])
    return (distances.amin(1, keepdim=True) / 14).clamp(max=1)


def _blurred(images: Float[Tensor, "B C H W"], radius: int) -> Float[Tensor, "B C H W"]:
    across = functional.avg_pool2d(images, (1, 2 * radius + 1), 1, (0, radius), count_include_pad=False)
    return functional.avg_pool2d(across, (2 * radius + 1, 1), 1, (radius, 0), count_include_pad=False)


def _filled(values: Float[Tensor, "B C H W"], known: Float[Tensor, "B 1 H W"]) -> Float[Tensor, "B C H W"]:
    """Continue values smoothly into where they are not known."""
    if values.shape[2] == 1:
        return values
    share = functional.avg_pool2d(known, 2)
    coarse = _filled(functional.avg_pool2d(values * known, 2) / share.clamp(min=1e-6), (4 * share).clamp(max=1))
    return torch.lerp(functional.interpolate(coarse, scale_factor=2.0, mode="bilinear"), values, known)


def _layers(
    model: MorphableModel,
    photos: Album,
    vertices: Float[Tensor, "B V 3"],
    fragments: Fragments,
    face: Float[Tensor, "V 1"],
) -> Float[Tensor, "B 8 S S"]:
    colour, head = photos.crops / 255, fragments.covered[:, None].float()
    surface = torch.cat([face.expand(len(photos), -1, -1), vertex_normals(vertices, model.triangles)], 2)
    face, normal = _filled(fragments.as_image(fragments.interpolate(surface, model.triangles)), head).split([1, 3], 1)
    near = soft(8 * _blurred(head, 10) - 0.5)
    # The ground's brightness varies, but not its hue.
    offset = colour - photos.ground.nan_to_num()[..., None, None]
    brighter = offset.mean(1, keepdim=True)
    contrast = torch.maximum(3 * (offset - brighter).square().sum(1, keepdim=True).sqrt(), (brighter - 0.03).abs())
    # Eroded by a pixel, or a rim of the pale ground would give the outline away.
    unlike_ground = -functional.max_pool2d(-soft((contrast - 0.14) / 0.06), 3, 1, 1)
    cut_out = torch.maximum(unlike_ground, soft(10 * _blurred(head, 6) - 9.5))
    person = torch.where(photos.in_studio[:, None, None, None], cut_out, soft(3 * _blurred(head, 14) - 0.6))
    return torch.cat([colour, person, soft(2 * face - 0.8) * near, normal], 1)


def _relief(photos: Album, depth: Float[Tensor, "B 1 S S"]) -> Float[Tensor, "B G 3"]:
    """Return head-frame vertices on the head's surface, which goes on from its outline."""
    filled = _filled(depth.nan_to_num(posinf=0), depth.isfinite().float())
    depths = functional.avg_pool2d(filled, CROP_SIZE // GRID).flatten(1)[..., None]
    rays = functional.pad((grid_pixels() - photos.centre[:, None]) / photos.focal[:, None, None], (0, 1), value=1)
    return (rays * depths - photos.translation[:, None]) @ photos.rotation


def _skin(
    model: MorphableModel,
    photos: Album,
    vertices: Float[Tensor, "B V 3"],
    depth: Float[Tensor, "B 1 S S"],
    texels: Fragments,
    twins: Int[Tensor, " V"],
) -> Float[Tensor, "B 4 T T"]:
    """Return weighted colours and their weights: of the photo, else of its other side, else of the fitted albedo."""
    count = len(photos)
    facing = -(vertex_normals(vertices, model.triangles) @ photos.rotation.mT * _rays(photos, vertices)).sum(2)
    skin = 1 - model.any_region(*_NOT_SKIN)
    surface = torch.cat([photos.camera.screen(vertices), (facing * skin)[..., None]], 2)
    total = torch.zeros(count, 4, TEXTURE_SIZE**2)
    for values, trust in ((surface, 1.0), (surface[:, twins], 0.1)):
        # All the photos' values go through the one atlas as channels.
        at_texels = texels.interpolate(values.transpose(0, 1).flatten(1)[None], model.triangles)
        pixels, distance, front = at_texels.view(count, 4, -1).split([2, 1, 1], 1)
        seen = distance < sample_pixels(depth.nan_to_num(posinf=0), pixels) + 4
        colour = functional.pad(sample_pixels(photos.crops / 255, pixels), (0, 0, 0, 1), value=1)
        total += trust * seen * (front - 0.15).clamp(min=0) ** 3 * colour
    albedo = functional.interpolate(model.texture(photos.albedo), TEXTURE_SIZE, mode="bilinear").flatten(2).clamp(0, 1)
    weights = total[:, 3:] * texels.interpolate(model.region("face")[None, :, None], model.triangles)
    observed = total[:, :3] / total[:, 3:].clamp(min=1e-9)
    gain = (observed * weights).sum(2, keepdim=True) / (albedo * weights).sum(2, keepdim=True)
    total += 2e-4 * functional.pad(albedo * gain, (0, 0, 0, 1), value=1)
    return total.unflatten(2, (TEXTURE_SIZE, TEXTURE_SIZE))


def _rays(photos: Album, vertices: Float[Tensor, "B V 3"]) -> Float[Tensor, "B V 3"]:
    return unit(photos.camera.transform(vertices).mT).mT
