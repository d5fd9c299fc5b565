"""`morphlight fit`."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from morphlight.cli.console import say, warn
from morphlight.cli.options import Commands, add_command, add_config_options, add_output_options, split_words, user_path

_DEFAULT_PARENT = Path("results")
_MOST_REPORTED = 100_000
SETTINGS_HELP = """\
common settings (--cfg job prints them all):
  preset=NAME              the stages of the fit
  identity=face|folder     folder: the photos in a folder are of one person
  model=NAME|PATH          the morphable model
  device=auto|cpu|cuda     renderer=auto|pytorch3d|builtin     solver=lm|gauss_newton
  max_faces=N              only the largest N faces of each photo
  min_face_size=PX         search for faces down to this size
  output.mesh=false        output.preview=false     tensorboard=true
  output.only=jsonl|parquet   no mesh, picture, video or report
  engine=local|ray         ray: many GPUs and machines
  workers=N                processes beside the main one (default: one a core)
  video.overlay=false      video.mesh=true          video.preview=true

A second run into DIR resumes it if the settings are the same.
exit status: 0 if every input was read, 1 if some failed, 2 for a wrong call"""


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "fit", "fit every face in photos, videos and folders", run, SETTINGS_HELP)
    parser.add_argument("words", nargs="*", metavar="PATH|KEY=VALUE", help="inputs and settings, in any order")
    parser.add_argument(
        "--list", type=user_path, action="append", default=[], metavar="FILE", help="a file with a path on each line"
    )
    parser.add_argument(
        "--points",
        type=user_path,
        metavar="FILE|DIR",
        help="start from three or more points, not the detector: CSV, JSON, .pts or .asf, or a folder of them",
    )
    add_run_options(parser)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """Add the flags of any command that fits."""
    add_output_options(parser, _DEFAULT_PARENT)
    add_config_options(parser)
    parser.add_argument("-m", "--multirun", action="store_true", help="run each value of KEY=A,B into DIR/<n>/")


def run(arguments: argparse.Namespace) -> int:
    """Fit the photos named."""
    from morphlight.run import read_list
    from morphlight.settings.schema import Settings

    paths, overrides = split_words(arguments.words, Settings)
    listed = [path for file in arguments.list for path in read_list(file)]
    return fit_paths([*paths, *arguments.literal_paths, *listed], overrides, arguments, arguments.points)


def fit_paths(
    paths: Sequence[str | Path], overrides: Sequence[str], arguments: argparse.Namespace, points: Path | None = None
) -> int:
    """Do one run, or each run of a sweep."""
    from morphlight.cli.progress import Progress, closing_summary
    from morphlight.fit.fitter import Fitter
    from morphlight.report.page import write_report
    from morphlight.run import PointSource, RunError, find_inputs, fit_photos
    from morphlight.run.marker import fresh_folder
    from morphlight.settings.compose import compose, sweep, to_yaml
    from morphlight.settings.schema import Settings

    variants = sweep(overrides) if arguments.multirun else [list(overrides)]
    runs = [compose(Settings, variant, arguments.config_dir) for variant in variants]
    if arguments.cfg:
        say("---\n".join(map(to_yaml, runs)).rstrip())
        return 0
    inputs = find_inputs(paths, videos=True)
    if not inputs:
        where = f"There are no pictures in {', '.join(map(str, paths[:3]))}." if paths else "No photos were given."
        raise RunError(f"{where} Name photos, videos or folders of them, or try `morphlight demo`.")
    if arguments.overwrite and not any(map(os.path.lexists, inputs)):
        raise RunError(f"No input exists, so nothing was overwritten. Check the path {inputs[0]}.")
    hints = PointSource(points, inputs) if points else None
    if hints and (unmarked := hints.unmarked):
        warn(
            f"{points} has no points for {len(unmarked)} of the photos, such as {unmarked[0]}. They go to the detector."
        )

    root, failures = arguments.output, 0
    for number, (variant, settings) in enumerate(zip(variants, runs, strict=True)):
        fitter = Fitter(settings=settings)
        root = root or fresh_folder(_DEFAULT_PARENT)
        folder = root / str(number) if arguments.multirun else root
        if arguments.multirun:
            say(f"Run {number}: {' '.join(variant)}")
        try:
            with Progress() as progress:
                outcome = fit_photos(
                    fitter,
                    inputs,
                    folder,
                    overwrite=arguments.overwrite,
                    hints=hints,
                    on_plan=progress.start,
                    on_photo=progress.add,
                )
        except KeyboardInterrupt:
            warn(f"To resume, run the same command with -o {root} and without --overwrite.")
            raise
        try:
            if not settings.output.only:
                if sum(outcome.summary["status"].values()) > _MOST_REPORTED:
                    raise RunError(f"No report was written: the limit is {_MOST_REPORTED:,} lines.")
                write_report(folder, fitter.model)
        except (RunError, OSError) as error:  # the results are whole without it
            warn(str(error))
        say(closing_summary(outcome, settings))
        failures += outcome.failures
    return 1 if failures else 0
