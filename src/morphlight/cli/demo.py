"""`morphlight demo`."""

import argparse

from morphlight.cli.fit import SETTINGS_HELP, add_run_options, fit_paths
from morphlight.cli.options import Commands, add_command, split_words


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "demo", "fit a public-domain portrait of Grace Hopper", run, SETTINGS_HELP)
    parser.add_argument("words", nargs="*", metavar="KEY=VALUE", help="settings")
    add_run_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Fit the portrait in matplotlib's sample data."""
    from matplotlib import cbook

    from morphlight.run import RunError
    from morphlight.settings.schema import Settings

    paths, overrides = split_words(arguments.words, Settings)
    if paths := paths + arguments.literal_paths:
        raise RunError(f"The demo has its own photo. For yours, use `morphlight fit {paths[0]}`.")
    return fit_paths([str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))], overrides, arguments)
