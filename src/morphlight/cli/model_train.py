"""`morphlight model train`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from morphlight.cli.console import say, warn
from morphlight.cli.options import (
    Commands,
    add_command,
    add_config_options,
    add_data_option,
    add_output_options,
    split_words,
    user_path,
)

if TYPE_CHECKING:
    from morphlight.settings.models import ScanSettings
    from morphlight.settings.schema import TrainSettings

_DEFAULT_PARENT = Path("outputs")
_WRITTEN = ("model.safetensors", "config.yaml", "checkpoints", "registered", "scans.json", "modes.png")


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "train", "train a model on scans, or on photos by the default model's recipe", run)
    parser.add_argument(
        "words", nargs="*", metavar="SCANS|KEY=VALUE", help="OBJ, PLY or glTF files or their folders, and settings"
    )
    add_data_option(parser)
    add_output_options(parser, _DEFAULT_PARENT)
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Train a model."""
    from morphlight.run import RunError
    from morphlight.run.marker import read_marker
    from morphlight.settings.compose import compose, to_yaml
    from morphlight.settings.models import ScanSettings
    from morphlight.settings.schema import TrainSettings

    words, overrides = split_words(arguments.words, ScanSettings)
    scans = [user_path(word) for word in [*words, *arguments.literal_paths] if word]
    settings: ScanSettings | TrainSettings = (
        compose(ScanSettings, overrides, arguments.config_dir)
        if scans
        else compose(TrainSettings, overrides, arguments.config_dir)
    )
    if arguments.cfg:
        say(to_yaml(settings).rstrip())
        return 0
    if not scans and arguments.data is None:
        raise RunError("Training needs scans or photos. Give the scans' folder, or that of photos with --data DIR.")
    if folder := arguments.output:
        if read_marker(folder):
            raise RunError(f"{folder} holds the results of a fit. Choose another folder.")
        if not arguments.overwrite and (taken := [name for name in _WRITTEN if (folder / name).exists()]):
            raise RunError(f"{folder} already holds {', '.join(taken)}. Choose another folder, or add --overwrite.")
    if isinstance(settings, ScanSettings):
        file, complete = _on_scans(scans, folder, settings)
    else:
        file, complete = _on_photos(arguments.data, folder, settings), True
    say(f"The model is {file}. Use it with `morphlight fit PATH model={file}`.")
    return int(not complete)


def _on_scans(paths: list[Path], folder: Path | None, settings: "ScanSettings") -> tuple[Path, bool]:
    from morphlight.run.marker import fresh_folder
    from morphlight.train.scans import scan_files, train_on_scans

    files = scan_files(paths, folder)
    file, used = train_on_scans(files, folder or fresh_folder(_DEFAULT_PARENT), settings, warn)
    return file, used == len(files)


def _on_photos(data: Path, folder: Path | None, settings: "TrainSettings") -> Path:
    from morphlight.run.marker import fresh_folder
    from morphlight.train.photos import training_photos
    from morphlight.train.recipe import train

    training_photos(data, settings)  # so that a wrong --data leaves no empty folder
    return train(data, folder or fresh_folder(_DEFAULT_PARENT), settings)
