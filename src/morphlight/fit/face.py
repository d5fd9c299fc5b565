"""A fitted face."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor

from morphlight.fit.closeup import Closeup
from morphlight.fit.gaze import gaze_direction
from morphlight.fit.quality import Quality
from morphlight.fit.target import WINDOW_MM, Targets
from morphlight.fit.terms import Terms
from morphlight.fit.uncertainty import Uncertainty
from morphlight.fit.unwrap import observe
from morphlight.geometry.camera import Camera
from morphlight.geometry.precision import full_precision
from morphlight.geometry.rotations import angles_from_rotation
from morphlight.io.images import ImageLike, as_picture
from morphlight.io.meshes import Mesh
from morphlight.model.morphable import Scene
from morphlight.render.phong import Phong
from morphlight.render.renderer import Renderer
from morphlight.settings.views import LARGEST_SIZE
from morphlight.views.atlas import atlas_of
from morphlight.views.drawing import Subject, ground_colour, on_ground
from morphlight.views.pasting import paste
from morphlight.views.skin import Skin, complete_skin, model_albedo
from morphlight.views.staging import Expression, Lighting, centred, expression_weights, lamp_parameters, pivot, turned

_FRAME_MM = 290.0
_TEXTURE_SIZES = (256, 512, 1024, 2048)
_LARGEST_CLOSEUP = 4096
_CLAY = 0.8


class Pose(NamedTuple):
    """Degrees. Positive yaw turns the nose to the picture's right, pitch looks down, and roll is anticlockwise."""

    yaw: float
    pitch: float
    roll: float


@dataclass(frozen=True, eq=False)
class Face:
    """One face's fit, on the CPU. `scene` is a batch of one, whose camera is that of the whole picture."""

    status: Literal["ok", "poor_fit"]
    message: str | None
    image_size: tuple[int, int]
    iterations: int
    quality: Quality
    scene: Scene = field(repr=False)
    terms: Terms = field(repr=False)
    target: Targets = field(repr=False)
    closeup: Closeup | None = field(default=None, repr=False)
    uncertainty: Uncertainty | None = None
    # With identity=folder: whether this is the folder's person, and how like that person it is.
    shared: bool = False
    likeness: float | None = None
    # The cost after each of the solver's steps, by stage.
    convergence: dict[str, list[float]] | None = field(default=None, repr=False)

    @property
    def renderer(self) -> Renderer:
        """Draws the model under the light model that was fitted."""
        return self.terms.renderer

    @property
    def gaze(self) -> Float[np.ndarray, " 3"] | None:
        """The unit vector along which the eyes look, in the camera frame."""
        direction = gaze_direction(self.renderer.model, self.scene)
        return None if direction is None else direction[0].numpy()

    @property
    def pose(self) -> Pose:
        """The head's angles."""
        return Pose(*angles_from_rotation(self.scene.camera.rotation[0]).rad2deg().tolist())

    @property
    def rotation(self) -> Float[np.ndarray, "3 3"]:
        """From the head frame to the camera frame."""
        return self.scene.camera.rotation[0].numpy()

    @property
    def translation(self) -> Float[np.ndarray, " 3"]:
        """The head's origin in the camera frame, in millimetres."""
        return self.scene.camera.translation[0].numpy()

    @property
    def intrinsics(self) -> Float[np.ndarray, "3 3"]:
        """The camera's calibration matrix."""
        return self.scene.camera.intrinsics[0].numpy()

    @property
    def identity(self) -> Float[np.ndarray, " K"]:
        """Shape coefficients, in standard deviations."""
        return self.scene.identity[0].numpy()

    @property
    def albedo(self) -> Float[np.ndarray, " A"]:
        """Skin colour coefficients, in standard deviations."""
        return self.scene.albedo[0].numpy()

    @property
    def expression(self) -> dict[str, float]:
        """Each expression's weight, by name."""
        return dict(zip(self.renderer.model.info.expression_names, self.scene.expression[0].tolist(), strict=True))

    @property
    def native(self) -> dict[str, Any] | None:
        """With an imported model, the fit as its source's own tools take it."""
        native, expression = self.renderer.model.info.native, self.scene.expression[0].numpy()
        if native is None:
            return None
        return native.coefficients(self.identity, expression, self.albedo, self.rotation, self.translation)

    @cached_property
    @full_precision()
    def light(self) -> dict[str, object]:
        """The main light's `direction`, and the light model's own parameters."""
        described = self.renderer.light.describe(self.scene.light[0])
        if described["direction"] and self.renderer.light.casting_lamps(self.scene.light) is not None:
            found = self.terms.lamp_direction(replace(self.scene, camera=self.window_camera), self.target)
            described["direction"] = described["direction"] if found is None else found.tolist()
        return described

    @property
    def pixel_error(self) -> float:
        """The RMS difference between re-render and photo over the face, on a 0-1 scale."""
        return self.quality.pixel_error

    @cached_property
    def vertices(self) -> Float[Tensor, "1 V 3"]:
        """The mesh's vertices in the head frame, expression included."""
        return self.renderer.model.vertices(self.scene.identity, self.scene.expression)

    @cached_property
    def _landmarks(self) -> tuple[Float[Tensor, "1 68 3"], Float[Tensor, "1 68 2"]]:
        model = self.renderer.model
        points = model.landmarks.on(self.vertices, model.triangles)
        return points, self.scene.camera.project(points)

    @property
    def landmarks_3d(self) -> Float[np.ndarray, "68 3"]:
        """The 68 Multi-PIE points in the head frame."""
        return self._landmarks[0][0].numpy().copy()

    @property
    def landmarks(self) -> Float[np.ndarray, "68 2"]:
        """The 68 Multi-PIE points in the picture, hidden ones too."""
        return self._landmarks[1][0].numpy().copy()

    @property
    def box(self) -> Float[np.ndarray, " 4"]:
        """Left, top, right and bottom of the landmarks."""
        landmarks = self.landmarks
        return np.concatenate([landmarks.min(0), landmarks.max(0)])

    @property
    def window_camera(self) -> Camera:
        """The camera of the window that was fitted, `target.image`."""
        return self.scene.camera.resampled(self.target.corner, self.target.zoom)

    @cached_property
    @full_precision()
    @torch.no_grad()
    def masked_target(self) -> Targets:
        """`target`, with what hides the face marked."""
        scene = replace(self.scene, camera=self.window_camera)
        found = self.terms.with_occlusion(scene, self.target, self.terms.heads(scene, self.target))
        # A cell wider, or the cover's rim would stain the texture.
        return replace(found, clear=-torch.nn.functional.max_pool2d(-found.clear, 3, 1, 1))

    def mask(self) -> Float[np.ndarray, "H W"]:
        """Return, in the photo's pixels, 0 where something hides this face and 1 elsewhere."""
        cells = Image.fromarray(1 - self.masked_target.clear[0, 0].numpy())
        step = float(self.target.zoom) * cells.width / self.target.size[1]
        left, top = (-self.target.corner[0] * step).tolist()
        to_cells = (step, 0, left, 0, step, top)
        hidden = cells.transform(self.image_size, Image.Transform.AFFINE, to_cells, Image.Resampling.BILINEAR)
        return 1 - np.asarray(hidden)

    def mesh(self) -> Mesh:
        """Return the head, coloured with its albedo."""
        model = self.renderer.model
        colours = model.vertex_colours(model.texture(self.scene.albedo)).clamp(0, 1)
        return Mesh(self.vertices[0].numpy().copy(), model.triangles.numpy().copy(), colours[0].numpy())

    def save(self, path: str | Path) -> None:
        """Write one file: a .glb with texture, blendshapes, camera and light, or `mesh()` as .obj or .ply."""
        if Path(path).suffix.lower() == ".glb":
            from morphlight.export import Asset, save_asset  # which imports this module

            save_asset(Asset.of(self), path, overwrite=True)
        else:
            self.mesh().save(path)

    def with_photo(self, photo: ImageLike) -> "Face":
        """Return this face with more of a very large photo's detail than a fit keeps."""
        return replace(self, closeup=Closeup.cut(self._own(photo), self.target, _LARGEST_CLOSEUP))

    def texture(self, size: int = 512, surface: Literal["photo", "model"] = "photo") -> Float[Tensor, "3 size size"]:
        """Return the skin in the model's UV atlas, as sRGB albedo: the photo with its light divided out.

        What the photo hides comes from the other side of the face, or else from the model.
        """
        if surface not in ("photo", "model"):
            raise ValueError(f"There is no surface {surface!r}. Use photo or model.")
        return self._skin(surface, _checked_size(size, least=32)).neutral.clone()

    @full_precision()
    def render(
        self,
        *,
        yaw: float | None = None,
        pitch: float | None = None,
        roll: float | None = None,
        light: Lighting = "fitted",
        ambient: float = 0.25,
        expression: Expression = "fitted",
        surface: Literal["photo", "model", "shape"] = "photo",
        size: int = 512,
        background: str | Sequence[float] = "black",
        into: ImageLike | None = None,
    ) -> Float[Tensor, "channels H W"]:
        """Draw the head as sRGB from 0 to 1. Whatever is left out stays as it was fitted.

        Angles are in degrees from the line of sight. `light` is a name, such as "neutral" or "left", or a lamp's
        azimuth and elevation; `ambient` is the share of light that doesn't come from that lamp. `expression` is a
        name, or weights such as ``{"jawOpen": 0.5}``. `surface` is the photo's skin, the model's, or grey.
        The picture is a square of `size` on `background`, which is a colour or "transparent"; or, if `into` is the
        photo that was fitted, it is that photo with this face changed.
        """
        model, ground, size = self.renderer.model, ground_colour(background), _checked_size(size)
        vertices = model.vertices(self.scene.identity, expression_weights(model, self.scene.expression, expression))
        about = pivot(model)
        camera = turned(self.scene.camera, about, (yaw, pitch, roll))
        light = "studio" if surface == "shape" and light == "fitted" else light
        renderer, parameters = self.renderer, self.scene.light
        if light != "fitted":
            renderer = Renderer(model, lamp := Phong(), "builtin")
            parameters = lamp_parameters(lamp, light, ambient)
        texture = self._surface(surface, size if into is None else None, relit=light != "fitted")
        subject = Subject(renderer, vertices, texture, parameters, bool(self.target.grey[0]))
        if into is None:
            return on_ground(subject.draw(centred(camera, about, _FRAME_MM, size), (size, size)), ground)
        pasted = paste(self._own(into), subject, camera, self.vertices, self.scene.camera, light != "fitted")
        return torch.from_numpy(np.array(pasted)).permute(2, 0, 1) / 255

    def _surface(self, surface: str, size: int | None, relit: bool) -> Float[Tensor, "3 S S"]:
        """Return the texture for a picture of this size, or without one for the photo itself."""
        if surface == "shape":
            return torch.full((3, 1, 1), _CLAY)
        if surface not in ("photo", "model"):
            raise ValueError(f"There is no surface {surface!r}. Use photo, model or shape.")
        # A finer texture than both the photo and the new picture would only take longer.
        kept = 1 / self.closeup.step if self.closeup else float(self.target.zoom)
        across = min(float(self.scene.camera.pixels_per_mm) * kept * WINDOW_MM, size or LARGEST_SIZE)
        side = next((side for side in _TEXTURE_SIZES if side >= across), _TEXTURE_SIZES[-1])
        skin = self._skin("hair" if surface == "photo" and size is None else surface, side)
        return skin.as_fitted if not relit else skin.neutral if size else skin.as_exposed

    @cached_property
    def _last_skin(self) -> dict[tuple[str, int], Skin]:
        return {}

    @full_precision()
    def _skin(self, kind: str, size: int) -> Skin:
        # The latest one is kept, since an animation asks for it with every frame.
        if (skin := self._last_skin.get((kind, size))) is None:
            model = self.renderer.model
            atlas = atlas_of(model, size)
            modelled = model_albedo(model.texture(self.scene.albedo)[0], atlas, bool(self.target.grey[0]))
            if kind == "model":
                skin = Skin(modelled, torch.ones(3, 1, 1), atlas)
            else:
                seen = self if kind == "hair" else replace(self, target=self.masked_target)
                photo = observe(seen, atlas.texels, atlas.texel_mm)
                skin = complete_skin(photo, modelled, atlas, kind == "hair")
            self._last_skin.clear()
            self._last_skin[kind, size] = skin
        return skin

    def _own(self, photo: ImageLike) -> Image.Image:
        picture = as_picture(photo)
        if picture.size != self.image_size:
            raise ValueError(
                f"This is not the photo that was fitted: its size is {picture.size}, not {self.image_size}."
            )
        return picture


def _checked_size(size: int, least: int = 1) -> int:
    if not (isinstance(size, int | np.integer) and least <= size <= LARGEST_SIZE):
        raise ValueError(f"`size` must be a whole number of pixels from {least} to {LARGEST_SIZE}, not {size!r}.")
    return int(size)
