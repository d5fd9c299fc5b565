"""Depth, normals, albedo, shading and masks of a fit, in the pixels of its photo."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor

from morphlight.fit.face import Face
from morphlight.geometry.camera import Camera
from morphlight.geometry.mesh import vertex_normals
from morphlight.geometry.precision import full_precision
from morphlight.geometry.sampling import sample_texture
from morphlight.io.images import as_png, to_picture
from morphlight.render.colour import to_linear, to_srgb
from morphlight.render.renderer import Fragments, unit
from morphlight.views.drawing import PIXELS_PER_STRIP, drawn_box

_CHANNELS = {"depth": 1, "normal": 3, "albedo": 3, "shading": 3, "mask": 1, "face_mask": 1}
# Shading often exceeds 1, so its picture is that of a grey head.
_GREY = 0.4
_SHADOW_MAP_SIZE = 512


@dataclass(frozen=True)
class Maps:
    """The maps of one face, by name. Only the box about the head is kept, as a photo can be far larger."""

    image_size: tuple[int, int]
    corner: tuple[int, int]
    layers: dict[str, Float[Tensor, "C rows columns"]]

    @classmethod
    @torch.no_grad()
    @full_precision()
    def of(cls, face: Face) -> "Maps":
        """Draw the maps, with one sample at each pixel's centre, so that none mixes head and background."""
        left, top, right, bottom = drawn_box(face.scene.camera, face.vertices, face.image_size[::-1])
        rows = max(PIXELS_PER_STRIP // (right - left), 1)

        def strips() -> Iterator[Float[Tensor, "channels rows columns"]]:
            for first in range(top, bottom, rows):
                camera = face.scene.camera.resampled(torch.tensor([[left, first]]), 1.0)
                yield _draw(face, camera, (min(rows, bottom - first), right - left))

        layers = torch.cat(list(strips()), 1).split(list(_CHANNELS.values()))
        return cls(face.image_size, (left, top), dict(zip(_CHANNELS, layers, strict=True)))

    def __getitem__(self, name: str) -> Float[np.ndarray, "H W *channels"]:
        """Return a map at the photo's size, zero off the head.

        `depth` is the camera frame's z in millimetres, `normal` is in the camera frame, `albedo` is sRGB and
        `shading` is linear. `mask` is 1 on the whole head, and `face_mask` on the face.
        """
        layer, (left, top) = self._layer(name).permute(1, 2, 0).numpy(), self.corner
        whole = np.zeros((*self.image_size[::-1], layer.shape[2]), np.float32)
        whole[top : top + layer.shape[0], left : left + layer.shape[1]] = layer
        return whole[..., 0] if layer.shape[2] == 1 else whole

    def encoded(self, name: str) -> bytes:
        """Return a map as the file that `map_suffix` names."""
        layer = self._layer(name)
        if name == "depth":
            content = io.BytesIO()
            Image.fromarray(self[name]).save(content, "TIFF", compression="tiff_adobe_deflate")
            return content.getvalue()
        if name == "normal":
            # The usual colours of a normal map: green is up, and blue is towards the viewer.
            layer = (layer * torch.tensor([1, -1, -1])[:, None, None] + 1) / 2 * self.layers["mask"]
        elif name == "shading":
            layer = to_srgb(_GREY * layer.flatten(1)).view_as(layer)
        whole = Image.new("RGB" if len(layer) == 3 else "L", self.image_size)
        whole.paste(to_picture(layer.expand(3, -1, -1)), self.corner)
        return as_png(whole)

    def _layer(self, name: str) -> Float[Tensor, "C rows columns"]:
        if name not in self.layers:
            raise KeyError(f"There is no map {name!r}. Use {', '.join(self.layers)}.")
        return self.layers[name]


def map_suffix(name: str) -> str:
    """Depth needs floating point, which PNG lacks."""
    return ".tif" if name == "depth" else ".png"


def _draw(face: Face, camera: Camera, size: tuple[int, int]) -> Float[Tensor, "channels rows columns"]:
    renderer, model, light = face.renderer, face.renderer.model, face.scene.light
    fragments = Fragments.of(
        renderer.rasterise(face.vertices, camera, size), camera.screen(face.vertices), model.triangles
    )
    positions = camera.transform(face.vertices)
    surface = [positions, vertex_normals(positions, model.triangles), model.region("face")[None, :, None]]
    position, normal, region = fragments.interpolate(torch.cat(surface, -1), model.triangles).split(3, 1)
    normal = unit(normal)
    uvs = fragments.interpolate(model.uvs[None], model.uv_triangles)
    texture = model.texture(face.scene.albedo).clamp(min=0)
    # A fitted albedo can exceed 1. Clipping would flatten it, so the excess goes into the shading instead.
    excess = to_linear(texture.flatten(2)).max().clamp(min=1)
    albedo = to_srgb(to_linear(sample_texture(texture, uvs)) / excess)
    shadows = renderer.shadows(positions, light, position, normal, _SHADOW_MAP_SIZE)
    shading = excess * renderer.light.shading(light[..., None], normal, position, shadows).clamp(min=0)
    layers = [position[:, 2:], normal, albedo, shading, torch.ones_like(region), region > 0.5]
    return fragments.as_image(torch.cat(layers, 1))[0]
