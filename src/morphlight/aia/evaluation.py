"""The paper's test: fits from the true pose, displaced in x and y, measured against the true points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Bool, Float
from matplotlib.figure import Figure
from torch import Tensor

from morphlight.aia.examples import Example
from morphlight.aia.fitter import AIAFitter
from morphlight.aia.measures import point_to_curve, point_to_point
from morphlight.geometry.procrustes import align
from morphlight.io.images import as_picture
from morphlight.io.whole import replacing

_CORNERS = torch.tensor([[1, 1], [1, -1], [-1, 1], [-1, -1]])


@dataclass(frozen=True)
class Trials:
    """The errors of some fits in pixels, the point-to-point errors of their starts, and which fits were `ok`."""

    point_to_point: Float[Tensor, " T"]
    point_to_curve: Float[Tensor, " T"]
    start: Float[Tensor, " T"]
    ok: Bool[Tensor, " T"]

    @classmethod
    def join(cls, parts: Sequence["Trials"]) -> "Trials":
        """Pool trials."""
        return cls(*(torch.cat(field) for field in zip(*(vars(part).values() for part in parts), strict=True)))

    def figures(self) -> dict[str, float]:
        """Return the four figures of the paper's Table 1, the starts' mean error, and the share that is `ok`."""
        return {
            "mean_point_to_point": float(self.point_to_point.mean()),
            "mean_point_to_curve": float(self.point_to_curve.mean()),
            "median_point_to_point": float(np.median(self.point_to_point)),
            "median_point_to_curve": float(np.median(self.point_to_curve)),
            "mean_start": float(self.start.mean()),
            "ok": float(self.ok.float().mean()),
        }


def displaced_starts(mean: Float[Tensor, "N 2"], truth: Float[Tensor, "N 2"], pixels: float) -> Float[Tensor, "4 N 2"]:
    """Return the mean shape in the true pose, moved by ± so many pixels in x and in y."""
    return align(mean, truth)(mean) + pixels * _CORNERS[:, None]


def displacement_trials(fitter: AIAFitter, examples: Sequence[Example], pixels: float) -> Trials:
    """Fit each example from its four displaced starts."""
    model, parts = fitter.model, []
    for example in examples:
        picture, starts = as_picture(example.image), displaced_starts(model.shape.mean, example.points, pixels)
        faces = [face for (face,) in fitter.fit_many([picture] * len(starts), starts)]
        fitted = torch.from_numpy(np.stack([face.landmarks for face in faces]))
        errors = point_to_point(fitted, example.points), point_to_curve(fitted, example.points, model.info.outlines)
        ok = torch.tensor([face.status == "ok" for face in faces])
        parts.append(Trials(*errors, point_to_point(starts, example.points), ok))
    return Trials.join(parts)


def plot_displacements(curves: Mapping[str, Mapping[float, Trials]], path: Path) -> None:
    """Save a plot of both mean errors against the starts' displacement, with a line for each name."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, measure in zip(figure.subplots(1, 2), ("point_to_point", "point_to_curve"), strict=True):
        for name, trials in curves.items():
            axes.plot(list(trials), [each.figures()[f"mean_{measure}"] for each in trials.values()], "o-", label=name)
        axes.set(xlabel="Displacement in x and y, pixels", ylabel=f"Mean {measure.replace('_', '-')} error, pixels")
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
        axes.legend()
    with replacing(path) as partial:
        figure.savefig(partial, dpi=120, format=path.suffix[1:])
