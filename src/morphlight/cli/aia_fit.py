"""`morphlight aia fit`."""

import argparse
import os
from pathlib import Path

from morphlight.cli.aia_options import add_model_option, model_override, paths_and_runs, pictures_in
from morphlight.cli.console import say, warn
from morphlight.cli.fit import add_run_options
from morphlight.cli.options import Commands, add_command, user_path

_DEFAULT_PARENT = Path("results")
_HELP = """\
common settings (--cfg job prints them all):
  steps=[3,3]              solver steps at each level
  search_reach=SHARE       how far from the start to search, in face sizes
  max_faces=N   min_face_size=PX   device=auto|cpu|cuda   output.preview=false   tensorboard=true

A second run into DIR resumes it if the settings are the same.
exit status: 0 if every input was read, 1 if some failed, 2 for a wrong call"""


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "fit", "find each face's points, identity and illumination", run, _HELP)
    parser.add_argument("words", nargs="*", metavar="PATH|KEY=VALUE", help="pictures, folders and settings")
    add_model_option(parser)
    parser.add_argument(
        "--start", type=user_path, metavar="DIR", help='start shapes: NAME.txt, with an "x y" line for each point'
    )
    add_run_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Fit the pictures named."""
    from morphlight.aia.fitter import NO_ANCHORS, AIAFitter
    from morphlight.aia.pipeline import StartSource, fit_pictures
    from morphlight.cli.progress import Progress, closing_summary
    from morphlight.run import RunError
    from morphlight.run.marker import fresh_folder
    from morphlight.settings.aia import AIAFitSettings

    paths, runs = paths_and_runs(arguments, AIAFitSettings, model_override(arguments))
    root, failures = arguments.output, 0
    for number, settings in enumerate(runs):
        inputs, fitter, starts = pictures_in(paths), AIAFitter(settings=settings), None
        if arguments.overwrite and not any(map(os.path.lexists, inputs)):
            raise RunError(f"No input exists, so nothing was overwritten. Check the path {inputs[0]}.")
        if arguments.start:
            starts = StartSource(arguments.start, inputs, len(fitter.model.shape.mean))
            for picture in starts.unmarked:
                warn(f"{picture}: there is no {picture.stem}.txt in {arguments.start}, so it goes to the detector.")
        elif fitter.model.anchors is None:
            raise RunError(NO_ANCHORS)
        root = root or fresh_folder(_DEFAULT_PARENT)
        with Progress() as progress:
            outcome = fit_pictures(
                fitter,
                inputs,
                root / str(number) if arguments.multirun else root,
                overwrite=arguments.overwrite,
                starts=starts,
                on_plan=progress.start,
                on_photo=progress.add,
            )
        say(closing_summary(outcome, settings))
        failures += outcome.failures
    return 1 if failures else 0
