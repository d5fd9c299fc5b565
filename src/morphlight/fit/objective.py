"""A stage's costs as a least-squares problem: autodiff at each point, chained to the unknowns through the bases."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.costs.base import PointCost
from morphlight.costs.prior import Gaussian
from morphlight.costs.surface import Local
from morphlight.fit.parameters import Layout, pose_jacobian, slices_of
from morphlight.geometry.constants import constant
from morphlight.geometry.mesh import cross
from morphlight.model.morphable import Scene
from morphlight.settings.schema import Block
from morphlight.solver.problem import Quadratic


class Objective:
    """The sum of point costs and the prior, over the `free` unknowns. The others keep their values in `base`.

    `prior_shares` scales the prior on each unknown, so that photos which share an identity pay for it only once.
    """

    def __init__(
        self,
        layout: Layout,
        free: dict[Block, int],
        base: Float[Tensor, "B all"],
        centre: Float[Tensor, "B 2"],
        costs: Sequence[PointCost],
        prior: Gaussian,
        prior_shares: Float[Tensor, "B all"],
    ) -> None:
        self.layout, self.free, self.base, self.centre = layout, free, base, centre
        self.costs, self.prior, self.prior_shares = costs, prior, prior_shares
        self.columns = constant(tuple(layout.columns(free)), base, torch.long)
        self.places = slices_of(free)
        self._prior_precision = prior.precision[self.columns][:, self.columns]
        first_shape = 0 if free["expression"] else layout.sizes["expression"]
        self._shape_columns = slice(first_shape, first_shape + free["expression"] + free["identity"])

    def complete(self, parameters: Float[Tensor, "B P"]) -> Float[Tensor, "B all"]:
        """Put the free unknowns among the fixed ones."""
        return self.base.index_copy(1, self.columns, parameters)

    def evaluate(self, parameters: Float[Tensor, "B P"]) -> dict[str, Float[Tensor, " B"]]:
        """Return each term's cost, differentiably."""
        complete = self.complete(parameters)
        scene = self.layout.scene(complete, self.centre)
        terms = self._terms(self.prior.parts(complete)[0])
        for cost in self.costs:
            terms[cost.name] = terms[cost.name] + cost(scene)
        return dict(terms)

    @torch.no_grad()
    def linearise(self, parameters: Float[Tensor, "B P"]) -> Quadratic:
        """Return each term's cost, and the Gauss-Newton model of their sum."""
        complete = self.complete(parameters)
        scene = self.layout.scene(complete, self.centre)
        camera_by_pose = pose_jacobian(complete[:, self.layout.slices["pose"]], scene.camera)
        prior_cost, prior_gradient = self.prior.parts(complete)
        terms = self._terms(prior_cost)
        gradient = (prior_gradient * self.prior_shares)[:, self.columns]
        normal = self._prior_precision * self.prior_shares[:, self.columns, None]
        for cost in self.costs:
            value, rows = self.rows(cost, scene, camera_by_pose)
            terms[cost.name] = terms[cost.name] + value
            first = self.free["light"] if cost.surface.albedo is None else 0
            place = slice(first, first + rows.shape[2] - 1)
            # With the residuals as the last column, one product gives both JᵀJ and Jᵀr.
            product = rows.mT @ rows
            normal[:, place, place] += product[:, :-1, :-1]
            gradient[:, place] += product[:, -1, :-1]
        return Quadratic(dict(terms), gradient, normal)

    def rows(
        self, cost: PointCost, scene: Scene, camera_by_pose: Float[Tensor, "B 7 7"]
    ) -> tuple[Float[Tensor, " B"], Float[Tensor, "B rows columns"]]:
        """Return a cost's value, and its weighted Jacobian beside its weighted residuals."""
        local = cost.surface(scene)
        count = local.position.shape[2]
        # Giving each point its own copy of the light and lens keeps their derivatives apart in one backward pass.
        leaves = {
            name: getattr(local, name).expand(-1, -1, count).detach().requires_grad_() for name in self._varying(cost)
        }
        with torch.enable_grad():
            residuals = cost.residuals(replace(local, **leaves))
        value, slope = cost.penalise(cost.whiten(residuals))
        root_weight = slope.sqrt()
        seed = root_weight if cost.whitening is None else torch.ones_like(root_weight)

        channels = []
        for channel in range(residuals.shape[1]):
            with torch.enable_grad():  # given `grad_outputs` instead, torch would import SymPy, which takes seconds
                total = (residuals[:, channel] * seed.detach()).sum()
            inputs = list(leaves.values())
            found = (
                torch.autograd.grad(total, inputs, retain_graph=True, materialize_grads=True)
                if residuals.requires_grad
                else [torch.zeros_like(leaf) for leaf in inputs]
            )
            columns = self._chain(cost, scene, local, dict(zip(leaves, found, strict=True)), camera_by_pose)
            channels.append(torch.cat([*columns, (residuals[:, channel] * seed).T[..., None]], 2))
        rows = channels[0][None] if len(channels) == 1 else torch.stack(channels)
        if cost.whitening is not None:
            rows = (cost.whitening @ rows.flatten(2)).view_as(rows).mul_(root_weight.T[..., None])
        return value, rows.flatten(0, 1).transpose(0, 1)

    def _varying(self, cost: PointCost) -> list[str]:
        moves = bool(self.free["pose"] or self.free["expression"] or self.free["identity"])
        needed = {"position": moves, "focal": self.free["pose"]}
        if cost.surface.albedo is not None:
            needed |= {"normal": moves, "albedo": self.free["albedo"], "light": self.free["light"]}
        return [name for name, varies in needed.items() if varies]

    def _chain(
        self,
        cost: PointCost,
        scene: Scene,
        local: Local,
        slopes: dict[str, Float[Tensor, "B _ N"]],
        camera_by_pose: Float[Tensor, "B 7 7"],
    ) -> list[Float[Tensor, "N B _"]]:
        """Turn one channel's derivatives by local values into blocks of columns. Points lead, as bmm needs."""
        surface, camera, columns = cost.surface, scene.camera, []
        if "light" in slopes:
            columns.append(slopes["light"].permute(2, 0, 1))
        if self.free["pose"]:
            torque = cross(local.position - camera.translation[..., None], slopes["position"], 1)
            if "normal" in slopes:
                torque += cross(local.normal, slopes["normal"], 1)
            by_camera = torch.cat([torque, slopes["position"], slopes["focal"]], 1)
            columns.append((by_camera.mT @ camera_by_pose).transpose(0, 1))
        if self.free["expression"] or self.free["identity"]:
            in_head = [slopes[name].mT @ camera.rotation for name in ("position", "normal") if name in slopes]
            basis = surface.geometry[..., self._shape_columns]
            if basis.ndim == 3:
                columns.append(torch.cat([part.transpose(0, 1) for part in in_head], 2) @ basis)
            else:
                columns.append((torch.cat(in_head, 2)[..., None] * basis).sum(2).transpose(0, 1))
        if surface.albedo is not None and "albedo" in slopes:
            columns.append(slopes["albedo"].permute(2, 0, 1).contiguous() @ surface.albedo[..., : self.free["albedo"]])
        return columns

    def _terms(self, prior_cost: Float[Tensor, "B all"]) -> dict[str, Float[Tensor, " B"]]:
        return defaultdict(lambda: prior_cost.new_zeros(()), prior=(prior_cost * self.prior_shares).sum(1))
