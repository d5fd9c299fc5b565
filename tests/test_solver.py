import numpy as np
import pytest
import torch
from scenes import noise, tensor
from scipy.optimize import lsq_linear
from torch.testing import assert_close

from morphlight.settings.schema import SolverSettings
from morphlight.solver.minimise import minimise
from morphlight.solver.problem import Chunked, Quadratic
from morphlight.solver.step import Sharing

LM, GAUSS_NEWTON = SolverSettings("lm", 1e-4, 1e-14), SolverSettings("gauss_newton", 1e-10, 1e-14)
both_methods = pytest.mark.parametrize("settings", [LM, GAUSS_NEWTON], ids=["lm", "gauss_newton"])
STARTS = tensor([[-1.2, 1], [3, -2], [1.01, 1]])


class Squares:
    """A problem from a function that gives residuals and their Jacobian."""

    def __init__(self, function, name="squares"):
        self.function, self.name = function, name

    def evaluate(self, parameters):
        return self.linearise(parameters).terms

    def linearise(self, parameters):
        residuals, jacobian = self.function(parameters)
        terms = {self.name: residuals.square().sum(1)}
        return Quadratic(terms, (residuals[:, None] @ jacobian)[:, 0], jacobian.mT @ jacobian)


def linear(matrix, target, name="squares"):
    return Squares(lambda x: ((matrix @ x[..., None])[..., 0] - target, matrix), name)


@Squares
def rosenbrock(parameters):
    x, y = parameters.T
    jacobian = torch.stack([-20 * x, 0 * x + 10, 0 * x - 1, 0 * x], 1).view(-1, 2, 2)
    return torch.stack([10 * (y - x * x), 1 - x], 1), jacobian


def least_squares(matrix, target):
    return torch.linalg.lstsq(matrix, target[..., None]).solution[..., 0]


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.float64)


@both_methods
def test_finds_the_foot_of_rosenbrocks_valley(settings):
    assert_close(minimise(rosenbrock, STARTS, 60, settings).parameters, torch.ones_like(STARTS))


def test_gauss_newton_solves_a_badly_scaled_linear_problem_in_one_step():
    matrix, target, scale = noise(3, 20, 5), noise(3, 20, seed=1), tensor([1e-6, 1, 1e6, 1, 1e3])
    result = minimise(linear(matrix * scale, target), zeros(3, 5), 1, GAUSS_NEWTON)
    assert_close(result.parameters * scale, least_squares(matrix, target))


def test_an_old_normal_matrix_leads_to_the_same_minimum_with_fewer_jacobians(monkeypatch):
    matrix, target, calls = noise(3, 20, 5), noise(3, 20, seed=1), []
    problem = Squares(lambda x: ((matrix @ (x + x**3)[..., None])[..., 0] - target, matrix * (1 + 3 * x[:, None] ** 2)))
    exact = Squares(problem.function)
    monkeypatch.setattr(problem, "evaluate", exact.evaluate)
    monkeypatch.setattr(problem, "linearise", lambda x: calls.append(x) or exact.linearise(x))
    found = minimise(problem, zeros(3, 5), 40, LM, steps_per_jacobian=4).parameters
    assert_close(found + found**3, least_squares(matrix, target), atol=1e-6, rtol=0)
    assert len(calls) <= 10


@pytest.mark.parametrize("rounding", [-1e-5, 1e-5])
def test_rounding_does_not_decide_whether_the_last_step_is_taken(rounding, monkeypatch):
    problem = linear(tensor([[[1.0], [0]]]), tensor([[1e-3, 1]]))
    monkeypatch.setattr(problem, "evaluate", lambda x: {"squares": problem.linearise(x).terms["squares"] + rounding})
    found = minimise(problem, zeros(1, 1), 1, SolverSettings("lm", 1e-9, 1e-3))
    assert_close(found.parameters, tensor([[1e-3]]))


def test_follows_nielsens_rule():
    history = []
    minimise(rosenbrock, STARTS[:1], 15, LM, callback=history.append)
    point, damping, growth, refusals = STARTS[:1], LM.damping, 2, 0
    for progress in history:
        model = rosenbrock.linearise(point)
        normal, gradient = model.normal[0], model.gradient[0]
        step = torch.linalg.solve(normal + damping * normal.diag().diag(), -gradient)
        fall = model.terms["squares"] - rosenbrock.evaluate(point + step)["squares"]
        gain = fall.item() / (step @ (damping * normal.diag() * step - gradient)).item()
        if gain > 0:
            point, damping, growth = point + step, damping * max(1 / 3, 1 - (2 * gain - 1) ** 3), 2
        else:
            damping, growth, refusals = damping * growth, 2 * growth, refusals + 1
        assert_close(progress.parameters, point)
        assert (progress.damping.item(), progress.gain.item()) == pytest.approx((damping, gain))
    assert 2 <= refusals < len(history)


@both_methods
@pytest.mark.parametrize("likeness", [0, 3], ids=["independent columns", "alike columns"])
def test_bounds_match_scipy(settings, likeness):
    matrix, target = noise(30, 16, 10) + likeness * noise(30, 16, 1, seed=2), 3 * noise(30, 16, seed=1)
    lower, upper = tensor([[0] * 8 + [-np.inf] * 2]), tensor([[1] * 8 + [np.inf] * 2])
    result = minimise(linear(matrix, target), zeros(30, 10), 25, settings, bounds=(lower, upper))
    bounds = lower[0].numpy(), upper[0].numpy()
    expected = [lsq_linear(a, b, bounds, "bvls").x for a, b in zip(matrix.numpy(), target.numpy(), strict=True)]
    assert_close(result.parameters, torch.from_numpy(np.stack(expected)), atol=1e-5, rtol=0)


def test_equal_bounds_freeze_a_parameter():
    bounds = tensor([[2, -np.inf]]), tensor([[2, np.inf]])
    assert_close(minimise(rosenbrock, STARTS, 20, LM, bounds=bounds).parameters, tensor([[2, 4]] * 3))


@pytest.mark.parametrize("own", [0, 2])
def test_sharing_matches_the_dense_joint_solution(own):
    matrix, target, group = noise(4, 12, 5), noise(4, 12, seed=1), torch.tensor([2, 1, 2, 2])
    result = minimise(linear(matrix, target), zeros(4, 5), 1, GAUSS_NEWTON, sharing=Sharing(group, 5 - own))
    members = [0, 2, 3]
    joint = torch.cat([torch.block_diag(*matrix[members, :, :own]), matrix[members, :, own:].flatten(0, 1)], 1)
    expected = least_squares(joint, target[members].flatten())
    assert_close(result.parameters[members, :own].flatten(), expected[: 3 * own])
    assert_close(result.parameters[members, own:], expected[3 * own :].expand(3, -1))
    assert_close(result.parameters[1], least_squares(matrix[1], target[1]))


@both_methods
def test_shared_parameters_that_start_apart_end_as_one(settings):
    problem, sharing = linear(noise(3, 12, 5), noise(3, 12, seed=1)), Sharing(torch.tensor([0, 0, 0]), 3)
    apart = minimise(problem, noise(3, 5, seed=2), 10, settings, sharing=sharing)
    assert_close(apart.parameters, minimise(problem, zeros(3, 5), 10, settings, sharing=sharing).parameters)


def test_a_shared_parameter_that_one_problem_freezes_is_frozen_for_its_group():
    matrix, target = noise(2, 12, 2), noise(2, 12, seed=1)
    bounds = tensor([[-np.inf, 0.5], [-np.inf, -np.inf]]), tensor([[np.inf, 0.5], [np.inf, np.inf]])
    sharing = Sharing(torch.tensor([0, 0]), 1)
    result = minimise(linear(matrix, target), zeros(2, 2), 10, LM, bounds=bounds, sharing=sharing)
    assert result.parameters[:, 1].tolist() == [0.5, 0.5]
    assert_close(result.parameters[:, :1], least_squares(matrix[..., :1], target - 0.5 * matrix[..., 1]))


@both_methods
@pytest.mark.parametrize("sharing", [None, Sharing(torch.arange(5), 2)], ids=["alone", "groups of one"])
def test_broken_problems_leave_the_rest_of_the_batch_alone(settings, sharing):
    matrix, target = noise(5, 9, 4), noise(5, 9, seed=1)
    matrix[1, 0, 0], matrix[2], matrix[3, :, 1], target[4, 0] = torch.nan, 0, matrix[3, :, 0], torch.inf
    result = minimise(linear(matrix, target), zeros(5, 4), 10, settings, sharing=sharing)
    assert_close(result.parameters[0], least_squares(matrix[0], target[0]))
    assert_close(result.parameters[[1, 2, 4]], zeros(3, 4))
    assert not result.converged[[1, 4]].any()
    best = matrix[3, :, 1:] @ least_squares(matrix[3, :, 1:], target[3])
    assert_close(matrix[3] @ result.parameters[3], best)


def test_backs_away_from_a_cost_that_is_not_a_number():
    logarithm = Squares(lambda x: (x.log(), 1 / x[..., None]))
    assert_close(minimise(logarithm, tensor([[50]]), 40, LM).parameters, tensor([[1]]))


def test_each_problem_stops_by_itself():
    settings = SolverSettings("lm", 1e-4, 1e-3)

    def solve(starts):
        def lifted(x):
            residuals, jacobian = rosenbrock.function(x)
            return torch.cat([residuals, 0 * x + 0.1], 1), torch.cat([jacobian, 0 * jacobian], 1)

        return minimise(Squares(lifted), starts, 100, settings)

    together, alone = solve(STARTS), [solve(start[None]) for start in STARTS]
    assert together.converged.all()
    assert together.steps[2] < together.steps[0] < 100
    for name in ("parameters", "steps", "damping", "cost"):
        assert_close(getattr(together, name), torch.cat([getattr(result, name) for result in alone]))


def test_chunks_may_have_different_terms():
    matrix, target = noise(3, 9, 4), noise(3, 9, seed=1)
    chunks = [linear(matrix[:2], target[:2], "first"), linear(matrix[2:], target[2:], "second")]
    result = minimise(Chunked(chunks, 2), zeros(3, 4), 1, GAUSS_NEWTON)
    assert_close(result.parameters, least_squares(matrix, target))
    assert (result.terms["first"] > 0).tolist() == [True, True, False]
    assert (result.terms["second"] > 0).tolist() == [False, False, True]
