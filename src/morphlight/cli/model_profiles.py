"""`morphlight model train-profiles`."""

import argparse
from pathlib import Path

from morphlight.cli.console import say
from morphlight.cli.options import Commands, add_command, add_config_options, add_data_option, add_output_options

_DEFAULT_PARENT = Path("outputs")


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "train-profiles", "train the network that finds a turned face's points", run)
    parser.add_argument("words", nargs="*", metavar="KEY=VALUE", help="settings")
    add_data_option(parser)
    add_output_options(parser, _DEFAULT_PARENT)
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Train the network, or go on training it."""
    from morphlight.run import RunError
    from morphlight.run.marker import fresh_folder
    from morphlight.run.products import claimed
    from morphlight.settings.compose import compose, to_yaml
    from morphlight.settings.profiles import ProfileTrainSettings
    from morphlight.train.photos import training_photos
    from morphlight.train.profiles.recipe import OUTPUTS, train

    settings = compose(ProfileTrainSettings, [*arguments.words, *arguments.literal_paths], arguments.config_dir)
    if arguments.cfg:
        say(to_yaml(settings).rstrip())
        return 0
    if arguments.data is None:
        raise RunError("Training needs photos. Give their folder with --data DIR.")
    photos, folder = training_photos(arguments.data, settings), arguments.output or fresh_folder(_DEFAULT_PARENT)
    with claimed(folder, "train-profiles", settings, {"data": arguments.data}, OUTPUTS, arguments.overwrite):
        for line in train(photos, folder, settings, afresh=arguments.overwrite):
            say(line)
    return 0
