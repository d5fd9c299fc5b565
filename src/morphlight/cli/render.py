"""`morphlight render`."""

import argparse

from morphlight.cli.console import say, warn
from morphlight.cli.on_results import DEFAULT_PARENT, add_results_options, read_call
from morphlight.cli.options import Commands, add_command

_SETTINGS_HELP = """\
common settings (--cfg job prints them all):
  view=frontal|fitted|left|right|left_profile|right_profile|shape|turntable
  yaw=DEGREES   pitch=DEGREES   roll=DEGREES
  relight=fitted|neutral|front|left|right|top|bottom|studio|[AZIMUTH,ELEVATION]
  expression=fitted|neutral|smile|surprise|{jawOpen:0.5}
  surface=photo|model|shape
  background=photo|transparent|COLOUR     photo puts the face back into its photo
  size=PX   format=png|jpg|webp   texture=true

exit status: 0 if every face was drawn, 1 if some could not be, 2 for a wrong call"""


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "render", "frontalise, turn and relight fitted faces", run, _SETTINGS_HELP)
    add_results_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Draw the faces of a results folder."""
    from tqdm import tqdm

    from morphlight.run.marker import fresh_folder
    from morphlight.run.rendering import check_settings, render_results
    from morphlight.settings.views import RenderSettings

    if (call := read_call(arguments, RenderSettings)) is None:
        return 0
    results, runs = call
    for settings in runs:
        check_settings(settings, results.model)

    root, failures, count = arguments.output or fresh_folder(DEFAULT_PARENT), 0, sum(1 for _ in results.faces())
    for number, settings in enumerate(runs):
        folder, done = root / str(number) if arguments.multirun else root, []
        faces = render_results(results, settings, folder, arguments.overwrite)
        for drawn in tqdm(faces, "Drawing", count, unit=" faces", disable=None, leave=False):
            if drawn.message:
                warn(drawn.message)
            else:
                done.append(drawn.files[0])
        say(f"Drew {len(done)} of {count} faces: {folder / done[0] if len(done) == 1 else folder}")
        failures += count - len(done)
    return 1 if failures else 0
