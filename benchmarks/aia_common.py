"""What the AIA benchmarks share: settings, IMM's and Yale B's examples, and the table of errors."""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from common import DATA, print_table
from PIL import Image
from scipy.spatial.transform import Rotation

import morphlight
from morphlight.aia import AIAFitter, Example
from morphlight.aia.closeups import Closeups
from morphlight.aia.evaluation import Trials, displacement_trials, plot_displacements
from morphlight.aia.examples import outlines_of, read_examples
from morphlight.aia.learning import learn_model
from morphlight.aia.light_stage import flash_direction
from morphlight.aia.subspaces import Lighting
from morphlight.geometry.sampling import pixel_grid, sample_pixels
from morphlight.io.images import as_picture
from morphlight.io.points import Outline
from morphlight.settings.aia import AIATrainSettings
from morphlight.settings.compose import compose

DISPLACEMENT = 20
PLOTTED_DISPLACEMENTS = (0, 10, 20, 30, 40, 50)
CANVAS = (480, 640)
FRONTAL = "A+000E+00"


def parser(description):
    arguments = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    arguments.add_argument("overrides", nargs="*", help="settings, as for `morphlight aia train`")
    arguments.add_argument("--fit", nargs="*", default=[], help="settings, as for `morphlight aia fit`")
    return arguments


def add_table_options(arguments):
    arguments.add_argument("--people", choices=["tuning", "all"], default="all", help="tuning is the first half")
    arguments.add_argument("--plot", type=Path, metavar="PNG", help="also plot the error against the displacement")


def train_settings(*overrides):
    return compose(AIATrainSettings, overrides)


def trained(examples, lighting, settings, outlines, fit_overrides):
    """A fitter for a model of these examples, which is a plain AAM if `lighting` is empty."""
    faces = Closeups.join([example.closeup(settings.resolution) for example in examples])
    model = learn_model(faces, Lighting.join(lighting) if lighting else None, settings, outlines)
    return AIAFitter(*fit_overrides, model=model)


class Errors:
    """Trials by the row's name, the person and the displacement."""

    def __init__(self, people, options):
        self.halves = {"tuning": people[: len(people) // 2]}
        if options.people == "all":
            self.halves |= {"held-out": people[len(people) // 2 :], "all": people}
        self.people, self.plot, self.trials = self.halves[options.people], options.plot, {}
        self.displacements = PLOTTED_DISPLACEMENTS if self.plot else (DISPLACEMENT,)

    def measure(self, name, person, fitter, examples):
        found = {pixels: displacement_trials(fitter, examples, pixels) for pixels in self.displacements}
        self.trials.setdefault(name, {})[person] = found

    def pooled(self, name, people, pixels=DISPLACEMENT):
        return Trials.join([self.trials[name][person][pixels] for person in people])

    def report(self):
        rows = []
        for name in self.trials:
            for half, people in self.halves.items():
                *errors, ok = self.pooled(name, people).figures().values()
                rows.append([name, half, *(f"{error:.2f}" for error in errors), f"{ok:.1%}"])
        measures = ["Mean pt-pt", "Mean pt-crv", "Median pt-pt", "Median pt-crv", "Start's pt-pt", "Ok"]
        print_table(["", "People", *measures], rows)
        if self.plot:
            curves = {
                name: {pixels: self.pooled(name, self.people, pixels) for pixels in self.displacements}
                for name in self.trials
            }
            plot_displacements(curves, self.plot)


def imm(kind):
    """Each person's example of one type, with its picture in memory; and the markup's outlines."""
    examples = read_examples(sorted((DATA / "imm").glob(f"*-{kind}?.jpg")), print)
    return [replace(example, image=as_picture(example.image)) for example in examples], outlines_of(examples[0])


@dataclass(frozen=True)
class Sitter:
    """A Yale B person's pictures, the frontally lit one first, and the points that they share."""

    paths: list[Path]
    points: torch.Tensor

    def examples(self):
        return [Example(path, self.points) for path in self.paths]

    def lighting(self, examples, settings):
        faces = Closeups.join([example.closeup(settings.resolution) for example in examples])
        directions = torch.stack([flash_direction(path) for path in self.paths])
        return Lighting(faces, torch.zeros(len(faces), dtype=torch.long), directions)


def yale(count, wanted):
    """The first so many people, with the pictures that `wanted` accepts; and the outlines of their points.

    The points are model-labelled: those of the frontally lit picture's 3D fit that lie inside every person's crop.
    """
    folders = sorted(path for path in (DATA / "yaleb").iterdir() if path.is_dir())[:count]
    paths = [
        sorted(filter(wanted, folder.glob("*A[+-]*.png")), key=lambda path: (FRONTAL not in path.name, path))
        for folder in folders
    ]
    fitter = morphlight.Fitter("light=phong", "max_faces=1")
    faces = [found[0] for found in fitter.fit_many(own[0] for own in paths)]
    points = np.stack([face.landmarks for face in faces])
    inside = ((points >= 0) & (points <= np.array(faces[0].image_size) - 1)).all((0, 2))
    # The crops cut the jaw off, so what is left of it is no outline.
    inside[:17] = False
    row_of, outlines = inside.cumsum() - 1, []
    for outline in outlines_of(Example(paths[0][0], torch.from_numpy(points[0]))):
        rows = tuple(int(row_of[row]) for row in outline.rows if inside[row])
        if rows:
            outlines.append(Outline(outline.id, rows, outline.closed and len(rows) == len(outline.rows)))
    return [Sitter(own, torch.from_numpy(each[inside])) for own, each in zip(paths, points, strict=True)], outlines


def on_canvas(example, random):
    """Put a crop on a 640×480 canvas by a random similarity. Its border's values go on, so its frame is no edge."""
    crop = torch.from_numpy(np.array(as_picture(example.image).convert("L"))).float()
    turn = Rotation.from_euler("z", random.uniform(-10, 10), degrees=True).as_matrix()[:2, :2]
    linear = torch.tensor(turn * random.uniform(0.9, 1.2)).float()
    shift = torch.tensor(np.array(CANVAS[::-1]) / 2 + random.uniform(-60, 60, 2)).float()
    shift = shift - linear @ torch.tensor(crop.shape[::-1]).float() / 2
    canvas = sample_pixels(crop[None, None], (linear.inverse() @ (pixel_grid(CANVAS, crop) - shift[:, None]))[None])
    return Example(Image.fromarray(canvas.view(CANVAS).round().byte().numpy()), example.points @ linear.T + shift)
