"""One level of the fit as a least-squares problem, with all of its Jacobian worked out beforehand.

Identity and illumination enter linearly and have Gaussian priors, so they are eliminated: what is left of a residual
r costs ``rᵀ M r``, with ``M = (1 - UᵀU) / noise``. The training faces' mean gradient stands in for the picture's, so
J, JᵀM and JᵀMJ are constants, and a step is one warp and one matrix product.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from morphlight.aia.closeups import WINDOW_SPAN, Closeups, window_grid
from morphlight.aia.features import feature_maps
from morphlight.aia.shape import ShapeModel, similarity_modes
from morphlight.aia.texture import TextureModel
from morphlight.geometry.procrustes import Similarity
from morphlight.solver.problem import Quadratic

# Standard deviations of the change of pose within one level: two shifts in face sizes, growth, and radians.
_POSE_SIGMAS = (0.3, 0.3, 0.1, 0.1)
POSE_COLUMNS = len(_POSE_SIGMAS)


class Level(nn.Module):
    """The constants of one level. Its parameters are a change of pose and the shape, all in standard deviations."""

    moves: Float[Tensor, "P N 2"]
    rest: Float[Tensor, " 2n"]
    flows: Float[Tensor, "P 2n"]
    projector: Float[Tensor, "K+P Cn"]
    prior: Float[Tensor, " P"]
    normal: Float[Tensor, "P P"]

    def __init__(self, shape: ShapeModel, texture: TextureModel, shape_prior: float) -> None:
        super().__init__()
        self.shape, self.texture, self.kind = shape, texture, texture.sampler.kind
        pose = similarity_modes(shape.mean) * shape.mean.new_tensor(_POSE_SIGMAS)[:, None, None]
        moves = torch.cat([pose, shape.modes])
        flows, explainer = texture.sampler.places(shape, moves), texture.explainer()
        jacobian = torch.einsum("pxn,xcn->pcn", flows, texture.slopes).flatten(1)
        descent = (jacobian - jacobian @ explainer.T @ explainer) / texture.noise
        prior = torch.cat([pose.new_ones(len(pose)), pose.new_full((len(shape.modes),), shape_prior)])
        constants = {
            "moves": moves,
            "rest": texture.sampler.places(shape, shape.mean[None]).flatten(),
            "flows": flows.flatten(1),
            "projector": torch.cat([explainer, descent]),
            "prior": prior,
            "normal": descent @ jacobian.T + prior.diag(),
        }
        for name, tensor in constants.items():
            self.register_buffer(name, tensor, persistent=False)

    def maps(self, faces: Closeups, placement: Similarity, span: float = WINDOW_SPAN) -> Float[Tensor, "B C S S"]:
        """Return the features of the window at each face's pose."""
        return feature_maps(faces.windows(placement, self.kind.resolution, span), self.kind.features)

    def points(self, parameters: Float[Tensor, "B P"]) -> Float[Tensor, "B N 2"]:
        """Return the landmarks in the window, in face sizes."""
        return self.shape.mean + torch.tensordot(parameters, self.moves, 1)

    def places(self, parameters: Float[Tensor, "B P"]) -> Float[Tensor, "B 2 n"]:
        """Return the texture's pixels in the window, in face sizes."""
        return torch.addmm(self.rest, parameters, self.flows).view(len(parameters), 2, -1)

    def forward(
        self, maps: Float[Tensor, "B C S S"], parameters: Float[Tensor, "B P"]
    ) -> tuple[Float[Tensor, " B"], Float[Tensor, "B P"]]:
        """Return the texture's cost, which is differentiable, and half its gradient by the fixed Jacobian."""
        residual = (self.texture.sampler.read(maps, self.places(parameters)) - self.texture.mean).flatten(-2)
        explained, gradient = (residual @ self.projector.T).tensor_split([-len(self.prior)], -1)
        return (residual.square().sum(-1) - explained.square().sum(-1)) / self.texture.noise, gradient

    def best_shift(
        self, faces: Closeups, placement: Similarity, parameters: Float[Tensor, "B P"], reach: float
    ) -> Float[Tensor, "B 2"]:
        """Try every shift by whole pixels, up to `reach` face sizes in x and y, and return the best.

        That is the one whose texture correlates best with the mean, under M. By cost, a blank wall could win.
        """
        resolution = self.kind.resolution
        pixels = 2 * round(reach * resolution)
        shifts = window_grid(resolution, (pixels + 1) / resolution, parameters.dtype, parameters.device).flatten(1).T
        # Nearest first, so that a face stays where it is if nothing tells the shifts apart.
        shifts = shifts[shifts.norm(dim=1).argsort(stable=True)]
        maps = self.maps(faces, placement, WINDOW_SPAN + pixels / resolution)
        textures = self.texture.sampler.read(maps, self.places(parameters)[:, None] + shifts[..., None]).flatten(2)
        mean, explainer = self.texture.mean.flatten(), self.projector[: -len(self.prior)]
        explained = textures @ explainer.T
        agreement = textures @ mean - explained @ (explainer @ mean)
        energy = textures.square().sum(2) - explained.square().sum(2)
        return shifts[(agreement * (energy + self.texture.noise).rsqrt()).argmax(1)]


@dataclass(frozen=True)
class Alignment:
    """A level and a batch of windows, as the solver asks for them."""

    level: Level
    maps: Float[Tensor, "B C S S"]

    def evaluate(self, parameters: Float[Tensor, "B P"]) -> dict[str, Float[Tensor, " B"]]:
        """Return the cost's named parts."""
        return self.linearise(parameters).terms

    def linearise(self, parameters: Float[Tensor, "B P"]) -> Quadratic:
        """Return the cost's parts and its Gauss-Newton model."""
        cost, gradient = self.level(self.maps, parameters)
        pull = self.level.prior * parameters
        terms = {"texture": cost, "prior": (pull * parameters).sum(1)}
        return Quadratic(terms, gradient + pull, self.level.normal.expand(len(parameters), -1, -1))
