import pytest
import torch
from scenes import FIELDS, POINT_COSTS, field, make_costs, make_scene, noise, renderer_in, slope
from torch.testing import assert_close

from morphlight.costs.base import PointCost
from morphlight.fit.objective import Objective
from morphlight.fit.parameters import Layout
from morphlight.settings.schema import Stage

SIZE = (120, 100)
BLOCKS = ("light", "pose", "expression", "identity", "albedo")
SUBSETS = [BLOCKS, ("pose", "expression", "identity"), ("light", "albedo"), ("identity", "albedo"), *zip(BLOCKS)]


class OwnCost(PointCost):
    """Three channels that read everything a cost may read."""

    name = "own"
    robust_scale = 0.8

    def __init__(self, surface):
        self.surface, self.weights = surface, noise(2, len(surface.geometry)).abs()

    def residuals(self, local):
        return local.albedo * local.light[:, :3] + local.normal * local.pixels[:, :1] / 50 + local.position / 900


@pytest.fixture(scope="module")
def parts():
    renderer, scene = renderer_in(torch.float64), make_scene(SIZE, seed=10)
    costs = make_costs(renderer, make_scene(SIZE), scene, SIZE)
    costs["own"] = OwnCost(costs["pixel"].surface)
    return Layout(renderer.model, renderer.light), scene, costs


def objective_of(parts, names, blocks, share=1.0):
    layout, scene, costs = parts
    base, free = layout.pack(scene), layout.free_sizes(Stage(1, blocks, (), identity_modes=5, albedo_modes=3))
    shares = torch.ones_like(base)
    shares[:, layout.slices["identity"].start :] = share
    prior = layout.joint_prior(costs["prior"])
    objective = Objective(layout, free, base, scene.camera.centre, [costs[name] for name in names], prior, shares)
    return objective, base[:, objective.columns]


def test_layout_round_trip(parts):
    layout, scene, _ = parts
    again = layout.scene(layout.pack(scene), scene.camera.centre)
    for name in FIELDS:
        assert_close(field(again, name), field(scene, name))


@pytest.mark.parametrize("blocks", SUBSETS, ids="+".join)
@pytest.mark.parametrize("name", [*POINT_COSTS, "own"])
def test_linearisation_matches_finite_differences(parts, name, blocks):
    objective, at = objective_of(parts, [name], blocks)
    cost, prior = objective.costs[0], objective_of(parts, [], blocks)[0].linearise(at)

    def residuals(parameters):
        scene = objective.layout.scene(objective.complete(parameters), objective.centre)
        return cost.whiten(cost.residuals(cost.surface(scene)))

    # One random direction in each block tests every column, and every pair of blocks.
    directions = at.new_zeros(len(blocks), at.shape[1])
    for row, block in enumerate(blocks):
        directions[row, objective.places[block]] = noise(objective.free[block], seed=row)
    root = cost.penalise(residuals(at))[1].sqrt()[:, None]
    jacobian = torch.stack([(root * slope(residuals, at, each, 1e-8)).flatten(1) for each in directions], 1)
    model = objective.linearise(at)
    assert_close(
        directions @ (model.normal - prior.normal) @ directions.T, jacobian @ jacobian.mT, rtol=1e-4, atol=1e-4
    )
    expected = (jacobian * (root * residuals(at)).flatten(1)[:, None]).sum(2)
    assert_close((model.gradient - prior.gradient) @ directions.T, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("share", [1.0, 0.25])
def test_whole_gradient_matches_autodiff(parts, share):
    objective, at = objective_of(parts, [*POINT_COSTS, "own"], BLOCKS, share)
    model, terms = objective.linearise(at), objective.evaluate(at.requires_grad_())
    assert_close(model.terms, terms)
    assert_close(2 * model.gradient, torch.autograd.grad(sum(terms.values()).sum(), at)[0])


def test_prior_is_the_public_loss_and_its_normal_matrix_is_its_curvature(parts):
    objective, at = objective_of(parts, [], BLOCKS)
    assert_close(objective.evaluate(at)["prior"], parts[2]["prior"](parts[1]))
    objective, direction = objective_of(parts, [], BLOCKS, 0.25)[0], noise(at.shape[1])
    expected = slope(lambda parameters: objective.linearise(parameters).gradient, at, direction)
    assert_close(objective.linearise(at).normal @ direction, expected, rtol=1e-6, atol=1e-6)


def test_a_cost_may_ignore_the_free_unknowns(parts):
    class Flatness(OwnCost):
        def residuals(self, local):
            return local.position[:, 2:] / 900

    layout, scene, costs = parts
    parts = layout, scene, {**costs, "flat": Flatness(costs["pixel"].surface)}
    objective, at = objective_of(parts, ["flat"], ("light",))
    assert_close(objective.linearise(at).gradient, objective_of(parts, [], ("light",))[0].linearise(at).gradient)
