"""`morphlight aia render`."""

import argparse
from pathlib import Path

from morphlight.cli.aia_options import Faults, add_model_option, paths_and_runs
from morphlight.cli.console import say
from morphlight.cli.options import Commands, add_command, add_config_options, add_output_options, user_path

_DEFAULT_PARENT = Path("outputs")
_HELP = """\
common settings (--cfg job prints them all):
  view=all|modes|reconstruction|identity|normalised|relit
  relight=front|left|right|top|bottom|studio|[AZIMUTH,ELEVATION]
  modes=N   sigmas=3   size=PX

exit status: 0 if every face was drawn, 1 if some could not be, 2 for a wrong call"""


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "render", "draw a model's modes, or fitted faces under other light", run, _HELP)
    parser.add_argument("words", nargs="*", metavar="RESULTS|MODEL|KEY=VALUE", help="what to draw, and settings")
    add_model_option(parser)
    parser.add_argument("--light-from", type=user_path, metavar="PHOTO", help="relight with this photo's light")
    add_output_options(parser, _DEFAULT_PARENT)
    add_config_options(parser)
    parser.add_argument("-m", "--multirun", action="store_true", help="run each value of KEY=A,B into DIR/<n>/")


def run(arguments: argparse.Namespace) -> int:
    """Draw a model or a results folder."""
    from morphlight.aia.file import aia_path, load_aia
    from morphlight.aia.records import AIAResults
    from morphlight.aia.rendering import light_of, render_aia
    from morphlight.run import RunError
    from morphlight.run.marker import fresh_folder
    from morphlight.settings.aia import AIARenderSettings

    paths, runs = paths_and_runs(arguments, AIARenderSettings)
    if not runs:
        return 0
    if len(paths) + bool(arguments.model) > 1:
        raise RunError("Name one results folder or one model. A results folder has its own copy of its model.")
    path = aia_path(paths[0] if paths else str(arguments.model or "default"))
    source = AIAResults(path) if path.is_dir() or path.suffix == ".jsonl" else load_aia(path)
    inputs, light = {"source": path}, None
    if arguments.light_from:
        inputs["light_from"], light = arguments.light_from, light_of(source, arguments.light_from)
    root, faults = arguments.output or fresh_folder(_DEFAULT_PARENT), Faults()
    for number, settings in enumerate(runs):
        folder = root / str(number) if arguments.multirun else root
        files = render_aia(
            source, settings, folder, inputs=inputs, light=light, overwrite=arguments.overwrite, report=faults
        )
        drawn = list(files)
        say(f"Drew {drawn[0]}" if len(drawn) == 1 else f"Drew {len(drawn)} pictures: {folder}")
    return faults.exit_status
