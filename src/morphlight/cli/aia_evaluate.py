"""`morphlight aia evaluate`."""

import argparse
import json
from pathlib import Path

from morphlight.cli.aia_options import Faults, add_model_option, model_override, paths_and_runs, pictures_in
from morphlight.cli.console import say
from morphlight.cli.options import Commands, add_command, add_config_options, add_output_options

_DEFAULT_PARENT = Path("outputs")
_ERRORS, _PLOT = "errors.json", "displacement.png"
_HELP = """\
Each picture needs its true points beside it, as for `aia train`. It is fitted from the mean shape in the true pose,
moved by each displacement to the four corners. The settings are those of `aia fit`."""


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "evaluate", "measure a model's errors against the start's displacement", run, _HELP)
    parser.add_argument("words", nargs="*", metavar="PATH|KEY=VALUE", help="pictures, folders and settings")
    add_model_option(parser)
    parser.add_argument(
        "--displacements", type=_pixels, default="0,10,20,30,40", metavar="PX,PX", help="default: %(default)s"
    )
    add_output_options(parser, _DEFAULT_PARENT)
    add_config_options(parser)


def _pixels(text: str) -> list[int]:
    if not all(part.isdecimal() and len(part) < 5 for part in text.split(",")):
        raise argparse.ArgumentTypeError("give whole numbers of pixels, as in 0,10,20")
    return sorted(set(map(int, text.split(","))))


def run(arguments: argparse.Namespace) -> int:
    """Measure a model."""
    from morphlight.aia.evaluation import displacement_trials, plot_displacements
    from morphlight.aia.examples import read_examples
    from morphlight.aia.fitter import AIAFitter
    from morphlight.io.points import PointsError
    from morphlight.io.whole import write_whole
    from morphlight.run import RunError
    from morphlight.run.marker import fresh_folder
    from morphlight.run.products import claimed
    from morphlight.settings.aia import AIAFitSettings

    paths, runs = paths_and_runs(arguments, AIAFitSettings, model_override(arguments))
    if not runs:
        return 0
    fitter, faults = AIAFitter(settings=runs[0]), Faults()
    examples = read_examples(pictures_in(paths), faults, count=len(fitter.model.shape.mean))
    if not examples:
        raise RunError("No picture has the model's points beside it, so there is nothing to measure.")
    folder = arguments.output or fresh_folder(_DEFAULT_PARENT)
    inputs = {f"pictures_{number}": Path(path) for number, path in enumerate(paths)}
    with claimed(folder, "aia-evaluate", fitter.settings, inputs, [_ERRORS, _PLOT], arguments.overwrite):
        try:
            trials = {
                float(pixels): displacement_trials(fitter, examples, pixels) for pixels in arguments.displacements
            }
        except PointsError as error:
            raise RunError(f"A displaced start can't be used. {error} Use smaller --displacements.") from error
        rows = [{"displacement": pixels, **each.figures()} for pixels, each in trials.items()]
        write_whole(folder / _ERRORS, f"{json.dumps(rows, indent=2)}\n".encode())
        plot_displacements({fitter.model.info.name: trials}, folder / _PLOT)
    say("  ".join(rows[0]))
    for row in rows:
        say("  ".join(f"{value:{len(name)}.2f}" for name, value in row.items()))
    say(f"Errors are in pixels, over {len(examples)} pictures. They are saved with a plot in {folder}.")
    return faults.exit_status
