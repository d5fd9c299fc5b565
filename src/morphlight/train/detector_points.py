"""Ties the landmark network to the mesh, and measures its errors on renders whose truth is known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor
from torch.nn import functional

from morphlight.fit.calibration import NetworkView
from morphlight.geometry.camera import Camera
from morphlight.geometry.rotations import rotation_from_angles
from morphlight.geometry.sampling import pixel_grid
from morphlight.io.images import to_picture
from morphlight.locate import FaceLocator
from morphlight.locate.crops import Pyramid, Window
from morphlight.locate.face_mesh import CROP_SCALE, mesh_from
from morphlight.locate.landmarks import MIN_PRESENCE, MIRROR_ORDER
from morphlight.model.morphable import MorphableModel
from morphlight.render.harmonics import SphericalHarmonics
from morphlight.render.renderer import Renderer
from morphlight.train.errors import TrainingError

# The network's points on the lips, eyelids, brows and nose, on the person's left. Evenly spread ones are added.
_FEATURE_POINTS = [
    13, 312, 311, 310, 415, 308, 14, 317, 402, 318, 324, 0, 267, 269, 270, 291, 17, 314, 405, 321,
    263, 388, 387, 386, 385, 384, 362, 381, 380, 374, 373, 390, 300, 334, 336, 283, 295, 1, 2, 327, 294,
]  # fmt: skip
_POINT_COUNT = 160
_EXPRESSIONS = [
    {},
    {},
    {"mouthSmile": 0.7, "cheekSquint": 0.3, "eyeSquint": 0.3},
    {"mouthSmile": 0.9, "mouthUpperUp": 0.7, "mouthLowerDown": 0.7, "jawOpen": 0.06, "eyeSquint": 0.4},
    {"jawOpen": 0.4, "browInnerUp": 0.4},
    {"eyeBlink": 0.5, "browDown": 0.3},
]


def _camera(angles: Float[Tensor, "1 3"], distance: float, size: int) -> Camera:
    translation = torch.tensor([[0, 0, distance]])
    return Camera(
        rotation_from_angles(angles), translation, torch.tensor([distance * size / 330]), torch.full((1, 2), size / 2)
    )


def cast_detector_points(model: MorphableModel, every: bool = False) -> MorphableModel:
    """Run the network on a front view of the mean head, and fix each point to the nearest skin that it shows."""
    size, renderer = 1024, Renderer(model)
    # With the lips parted, the points of one cannot land on the other.
    vertices = model.vertices(torch.zeros(1, 0), model.expressions([{"jawOpen": 0.12}]))
    light = renderer.light.neutral[None]
    drawn = renderer.draw(
        vertices, model.mean_albedo[None], _camera(torch.zeros(1, 3), 1200.0, size), light, (size, size)
    )
    found = FaceLocator().locate(to_picture(drawn.image[0] + 0.3 * (1 - drawn.alpha[0])), 1)
    if not found or found[0].points is None:
        raise TrainingError("The landmark network sees no face in the template.")
    fragments, points = drawn.fragments, torch.from_numpy(found[0].points).float()
    skin = fragments.interpolate((model.region("skin") * (model.region("face") > 0))[None, :, None], model.triangles)
    candidates = (skin[0, 0] > 0.999).nonzero()[:, 0]
    grid = pixel_grid((size, size), points).T[candidates]
    index = torch.arange(len(points)) if every else _spread_out(points)
    pixel = candidates[torch.stack([(grid - point).square().sum(1).argmin() for point in points[index, :2]])]
    triangle, weights = fragments.triangle[0, pixel], fragments.weights[0, pixel]
    return model.replace(detector_index=index, detector_triangle=triangle, detector_weights=weights)


def _spread_out(points: Float[Tensor, "468 3"]) -> Tensor:
    chosen = {*_FEATURE_POINTS, *MIRROR_ORDER[_FEATURE_POINTS].tolist()}
    distances = torch.cdist(points, points)
    while len(chosen) < _POINT_COUNT:
        farthest = int(distances[:, sorted(chosen)].amin(1).argmax())
        chosen |= {farthest, int(MIRROR_ORDER[farthest])}
    return torch.tensor(sorted(chosen))


@dataclass(frozen=True)
class Miss:
    """How far from the truth the network put each point in one picture, and how much that picture counts."""

    terms: Float[Tensor, "1 T"]
    millimetres: Float[Tensor, "1 D 2"]
    trust: float


def misses_on(
    model: MorphableModel, picture: Image.Image, truth: Float[Tensor, "D 2"], trust: float = 1.0
) -> list[Miss]:
    """Compare the points of MediaPipe's network, if it finds the face, with their true pixels."""
    low, high = (each.numpy() for each in truth.aminmax(dim=0))
    found = mesh_from(Pyramid(picture), Window((low + high) / 2, CROP_SCALE * float((high - low).max())))
    if found.presence < MIN_PRESENCE:
        return []
    points = torch.from_numpy(found.points).float()[None, model.detector_index]
    view = NetworkView.of(model, points)
    return [Miss(view.terms, (truth - points[..., :2]) @ view.axes.inverse(), trust)]


def misses_on_renders(
    model: MorphableModel, textures: Float[Tensor, "N 3 H W"], renders: int, generator: torch.Generator
) -> list[Miss]:
    """Run the network on random heads, poses and lights."""
    renderer, misses = Renderer(model), []
    for _ in range(renders):
        texture = textures[torch.randint(len(textures), (1,), generator=generator)]
        mood = _EXPRESSIONS[int(torch.randint(len(_EXPRESSIONS), (1,), generator=generator))]
        picture, truth = _random_render(renderer, texture, mood, generator)
        # The network understates an open mouth. A bias learned on those would part closed lips.
        misses += misses_on(model, picture, truth, float("jawOpen" not in mood))
    return misses


def calibrate(model: MorphableModel, misses: Sequence[Miss]) -> tuple[MorphableModel, Float[Tensor, " D"]]:
    """Learn the network's bias and noise by direction of view. Also return each point's typical error, in mm."""
    if len(misses) < 16:
        raise TrainingError(
            f"The landmark network saw a face in only {len(misses)} renders: raise calibration_renders."
        )
    bias, log_sigma, typical = regress(
        torch.cat([miss.terms for miss in misses]),
        torch.cat([miss.millimetres for miss in misses]),
        torch.tensor([miss.trust for miss in misses]),
    )
    return model.replace(detector_calibration=torch.cat([bias, log_sigma[..., None]], 2)), typical


def regress(
    terms: Float[Tensor, "N T"], errors: Float[Tensor, "N D 2"], trust: Float[Tensor, " N"]
) -> tuple[Float[Tensor, "T D 2"], Float[Tensor, "T D"], Float[Tensor, " D"]]:
    """Fit polynomials to the errors' mean and to the logarithm of their spread, discounting failed pictures."""
    weights = trust[:, None]
    for _ in range(3):
        solver = torch.linalg.solve(terms.T @ (weights * terms) + 0.01 * torch.eye(terms.shape[1]), (weights * terms).T)
        bias = torch.einsum("tn,ndc->tdc", solver, errors)
        squared = (errors - torch.einsum("nt,tdc->ndc", terms, bias)).square().mean(2)
        weights = trust[:, None] / (1 + squared.mean(1, keepdim=True) / (9 * squared.mean(1).median()))
    # The logarithm of a 2D Gaussian's mean square falls short of that of its variance by Euler's constant.
    return bias, solver @ ((squared + 1e-3).log() + 0.5772) / 2, squared.median(0).values.sqrt()


def _random_render(
    renderer: Renderer, texture: Float[Tensor, "1 3 H W"], mood: dict[str, float], generator: torch.Generator
) -> tuple[Image.Image, Float[Tensor, "D 2"]]:
    model, size = renderer.model, 320

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator)

    expression = model.expressions([mood]) * (0.4 + 0.6 * uniform())
    vertices = model.vertices(0.8 * normal(1, len(model.identity_basis)), expression)
    angles = (normal(1, 3) * torch.tensor([42.0, 11, 5])).clamp(-90, 90).deg2rad()
    camera = _camera(angles, 1100 * math.exp(0.3 * normal()), size)
    key = SphericalHarmonics.directed(0.6 * normal(1, 3) + torch.tensor([0, -0.4, -1]))
    light = torch.lerp(renderer.light.neutral[None], 1.3 * key, 0.7 * uniform())
    drawn = renderer.draw(vertices, texture, camera, light, (size, size))
    ground = functional.interpolate(uniform(1, 1, 1, 1) + 0.12 * normal(1, 3, 5, 5), (size, size), mode="bicubic")
    # In a photo the chin shades the neck, which is how the network finds the jaw.
    neck = drawn.fragments.as_image(drawn.fragments.interpolate(model.region("neck")[None, :, None], model.triangles))
    image = functional.avg_pool2d(
        drawn.image * (1 - neck * (0.1 + 0.3 * uniform())) + ground * (1 - drawn.alpha), 3, 1, 1
    )
    return to_picture(image[0] + 0.01 * normal(size, size)), camera.project(
        model.detector_points.on(vertices, model.triangles)
    )[0]
