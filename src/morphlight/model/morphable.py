"""The morphable model: a head whose shape and skin colour are linear in their coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from morphlight.geometry.camera import Camera
from morphlight.geometry.mesh import SurfacePoints
from morphlight.geometry.sampling import sample_texture
from morphlight.model.native import Native

# Every tensor of a model, and its axes. A name is a size that must agree wherever it appears.
TENSOR_SHAPES: dict[str, tuple[str | int, ...]] = {
    "mean_shape": ("vertices", 3),
    "identity_basis": ("identity modes", "vertices", 3),
    "identity_symmetric": ("identity modes",),
    "expression_basis": ("expressions", "vertices", 3),
    "expression_bounds": (2, "expressions"),
    "triangles": ("triangles", 3),
    "uvs": ("UVs", 2),
    "uv_triangles": ("triangles", 3),
    "mean_albedo": (3, "texture rows", "texture columns"),
    "albedo_basis": ("albedo modes", 3, "texture rows", "texture columns"),
    "region_weights": ("regions", "vertices"),
    "landmark_triangle": (68,),
    "landmark_weights": (68, 3),
    "detector_index": ("detector points",),
    "detector_triangle": ("detector points",),
    "detector_weights": ("detector points", 3),
    "detector_calibration": ("view terms", "detector points", 3),
}


@dataclass(frozen=True)
class ModelInfo:
    """What a model says about itself. `digest` is the SHA-256 of its file, and empty until it has one.

    An imported model has `native`, which leads back to its source's own coefficients.
    """

    name: str
    expression_names: tuple[str, ...]
    region_names: tuple[str, ...]
    card: str = ""
    digest: str = ""
    native: Native | None = None


@dataclass(frozen=True)
class Scene:
    """Everything that decides a picture: a batch of heads, each with its camera and its light's parameters."""

    identity: Float[Tensor, "B K"]
    expression: Float[Tensor, "B E"]
    albedo: Float[Tensor, "B A"]
    camera: Camera
    light: Float[Tensor, "B L"]

    def apart(self) -> list["Scene"]:
        """Return each head as a batch of one on the CPU, with memory of its own."""
        parts = [self.identity, self.expression, self.albedo, self.light, *vars(self.camera).values()]
        rows = zip(*([row.clone() for row in part.cpu().split(1)] for part in parts), strict=True)
        return [Scene(shape, face, albedo, Camera(*camera), light) for shape, face, albedo, light, *camera in rows]


class MorphableModel(nn.Module):
    """A linear model of head shape, in millimetres, and of albedo, as an sRGB-encoded texture.

    Identity and albedo modes are scaled to one standard deviation, largest first. `identity_symmetric` tells which
    identity modes are known to be mirror-symmetric. `load_model` reads one from its file.
    """

    mean_shape: Float[Tensor, "V 3"]
    identity_basis: Float[Tensor, "K V 3"]
    identity_symmetric: Bool[Tensor, " K"]
    expression_basis: Float[Tensor, "E V 3"]
    expression_bounds: Float[Tensor, "2 E"]
    triangles: Int[Tensor, "F 3"]
    uvs: Float[Tensor, "T 2"]
    uv_triangles: Int[Tensor, "F 3"]
    mean_albedo: Float[Tensor, "3 H W"]
    albedo_basis: Float[Tensor, "A 3 H W"]
    region_weights: Float[Tensor, "R V"]
    landmark_triangle: Int[Tensor, " 68"]
    landmark_weights: Float[Tensor, "68 3"]
    detector_index: Int[Tensor, " D"]
    detector_triangle: Int[Tensor, " D"]
    detector_weights: Float[Tensor, "D 3"]
    detector_calibration: Float[Tensor, "terms D 3"]

    def __init__(self, tensors: dict[str, Tensor], info: ModelInfo) -> None:
        super().__init__()
        self.info = info
        for name in TENSOR_SHAPES:
            self.register_buffer(name, tensors[name].contiguous())

    def forward(
        self,
        identity: Float[Tensor, "B K"],
        expression: Float[Tensor, "B E"] | None = None,
        albedo: Float[Tensor, "B A"] | None = None,
    ) -> tuple[Float[Tensor, "B V 3"], Float[Tensor, "B 3 H W"]]:
        """Return vertices and albedo textures. Coefficients that are left out are zero."""
        return self.vertices(identity, expression), self.texture(identity[:, :0] if albedo is None else albedo)

    def vertices(
        self, identity: Float[Tensor, "B K"], expression: Float[Tensor, "B E"] | None = None
    ) -> Float[Tensor, "B V 3"]:
        """Return head-frame vertices. Fewer coefficients than modes use the leading modes."""
        vertices = self.mean_shape + _combine(identity, self.identity_basis)
        return vertices if expression is None else vertices + _combine(expression, self.expression_basis)

    def texture(self, albedo: Float[Tensor, "B A"]) -> Float[Tensor, "B 3 H W"]:
        """Return sRGB-encoded albedo textures, not clipped to [0, 1]."""
        return self.mean_albedo + _combine(albedo, self.albedo_basis)

    def vertex_colours(self, texture: Float[Tensor, "B C H W"]) -> Float[Tensor, "B V C"]:
        """Read a texture at the vertices, averaging across seams."""
        corners, count = self.triangles.flatten(), len(self.mean_shape)
        colours = sample_texture(texture, self.uvs.T.expand(len(texture), -1, -1))
        owner = corners.new_zeros(len(self.uvs)).index_put_((self.uv_triangles.flatten(),), corners)
        total = colours.new_zeros(*colours.shape[:2], count).index_add(2, owner, colours)
        return (total / torch.bincount(owner, minlength=count).clamp(min=1)).mT

    def expressions(self, moves: Sequence[dict[str, float]]) -> Float[Tensor, "moves E"]:
        """Lay moves out as weights, on torch's default device. A unit that is named without a side stands for both."""
        pairs = [(name, name.removesuffix("Left").removesuffix("Right")) for name in self.info.expression_names]
        return torch.tensor([[move.get(name, move.get(short, 0.0)) for name, short in pairs] for move in moves])

    def region(self, name: str) -> Float[Tensor, " V"]:
        """Return how far each vertex belongs to a named region, from 0 to 1."""
        if name not in self.info.region_names:
            raise ValueError(f"The model has no region {name!r}; it has {', '.join(self.info.region_names)}.")
        return self.region_weights[self.info.region_names.index(name)]

    def any_region(self, *names: str) -> Float[Tensor, " V"]:
        """Return how far each vertex belongs to any of those of these regions that the model has."""
        rows = [row for row, name in enumerate(self.info.region_names) if name in names]
        return self.region_weights[rows].sum(0).clamp(max=1)

    @property
    def landmarks(self) -> SurfacePoints:
        """The 68 Multi-PIE points."""
        return SurfacePoints(self.landmark_triangle, self.landmark_weights)

    @property
    def detector_points(self) -> SurfacePoints:
        """The points that the landmark network's outputs `detector_index` stand for."""
        return SurfacePoints(self.detector_triangle, self.detector_weights)

    def replace(self, **tensors: Tensor) -> "MorphableModel":
        """Return a model with some tensors exchanged."""
        info = ModelInfo(self.info.name, self.info.expression_names, self.info.region_names, self.info.card)
        return MorphableModel({**self.state_dict(), **tensors}, info)


def _combine(coefficients: Float[Tensor, "B K"], basis: Float[Tensor, "modes *shape"]) -> Float[Tensor, "B *shape"]:
    count = coefficients.shape[1]
    if count > len(basis):
        raise ValueError(f"There are {count} coefficients for {len(basis)} modes.")
    # Half precision would roughen the surface, and with it the normals.
    with torch.autocast(basis.device.type, enabled=False):
        return (coefficients.to(basis.dtype) @ basis[:count].flatten(1)).unflatten(1, basis.shape[1:])
