"""`morphlight model train`."""

import argparse
import os
from pathlib import Path

from morphlight.cli.console import say
from morphlight.cli.options import Commands, add_command, add_config_options, add_output_options, user_path

_DEFAULT_PARENT = Path("outputs")
_WRITTEN = ("model.safetensors", "config.yaml", "checkpoints")


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "train", "train a model by the default model's recipe", run)
    parser.add_argument("words", nargs="*", metavar="KEY=VALUE", help="settings; --cfg job prints them")
    parser.add_argument(
        "--data",
        type=user_path,
        default=os.environ.get("MORPHLIGHT_DATA") or None,
        metavar="DIR",
        help="the folder that holds london/ and congress/ (default: $MORPHLIGHT_DATA)",
    )
    add_output_options(parser, _DEFAULT_PARENT)
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Train a model."""
    from morphlight.run import RunError
    from morphlight.run.marker import fresh_folder, read_marker
    from morphlight.settings.compose import compose, to_yaml
    from morphlight.settings.schema import TrainSettings

    settings = compose(TrainSettings, arguments.words, arguments.config_dir)
    if arguments.cfg:
        say(to_yaml(settings).rstrip())
        return 0
    if arguments.data is None:
        raise RunError("Training needs photos. Give their folder with --data DIR, or set MORPHLIGHT_DATA.")
    if folder := arguments.output:
        if read_marker(folder):
            raise RunError(f"{folder} holds the results of a fit. Choose another folder.")
        if not arguments.overwrite and (taken := [name for name in _WRITTEN if (folder / name).exists()]):
            raise RunError(f"{folder} already holds {', '.join(taken)}. Choose another folder, or add --overwrite.")

    from morphlight.train.makehuman import TrainingError
    from morphlight.train.photos import training_photos
    from morphlight.train.recipe import train

    try:
        training_photos(arguments.data, settings)  # so that a wrong --data leaves no empty folder
        file = train(arguments.data, folder or fresh_folder(_DEFAULT_PARENT), settings)
    except TrainingError as error:
        raise RunError(str(error)) from error
    say(f"The model is {file}. Use it with `morphlight fit PATH model={file}`.")
    return 0
