"""`morphlight aia train`."""

import argparse
import os
from pathlib import Path

from morphlight.cli.aia_options import Faults, paths_and_runs, pictures_in
from morphlight.cli.console import say
from morphlight.cli.options import Commands, add_command, add_config_options, user_path

_HELP = """\
Each picture needs NAME.asf, NAME.pts or NAME.txt beside it, all with the same points.

common settings (--cfg job prints them all):
  aia_preset=default|paper|aam     paper: grey levels and plain PCA; aam: no illumination modes
  labels=files|fit                 fit: no point files; the 3D fit labels 68 points
  name=TEXT   credit=TEXT   mirror=false   tensorboard=true

exit status: 0 if every file was used, 1 if some were left out, 2 if there is no model"""


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "train", "learn a model from landmarked pictures", run, _HELP)
    parser.add_argument("words", nargs="*", metavar="PATH|KEY=VALUE", help="pictures, folders and settings")
    parser.add_argument("-o", "--output", type=user_path, metavar="MODEL", help="the file to write")
    parser.add_argument(
        "--lighting",
        type=user_path,
        metavar="DIR",
        help="a person under many lights, or a subfolder for each such person (default: relight 3D fits)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace MODEL")
    add_config_options(parser)
    parser.add_argument("-m", "--multirun", action="store_true", help="train each value of KEY=A,B into MODEL/<n>/")


def run(arguments: argparse.Namespace) -> int:
    """Train a model."""
    from morphlight.aia import save_aia, train_aia
    from morphlight.io.whole import write_whole
    from morphlight.run import RunError
    from morphlight.settings.aia import AIATrainSettings
    from morphlight.settings.compose import to_yaml

    paths, runs = paths_and_runs(arguments, AIATrainSettings)
    if not runs:
        return 0
    if (output := arguments.output) is None:
        raise RunError("Name the file to write, as in `morphlight aia train pictures -o model.safetensors`.")
    pictures_in(paths)
    files = [output / str(n) / "model.safetensors" for n in range(len(runs))] if arguments.multirun else [output]
    for file in files:
        _check_writable(file, arguments.overwrite)
    faults = Faults()
    for file, settings in zip(files, runs, strict=True):
        model = train_aia(paths, lighting=arguments.lighting, settings=settings, report=faults)
        file.parent.mkdir(parents=True, exist_ok=True)
        save_aia(model, file)
        write_whole(Path(f"{file}.yaml"), to_yaml(settings).encode())
        if settings.tensorboard:
            from morphlight.aia.tensorboard import log_model

            log_model(model, Path(f"{file}.tensorboard"))
        say(f"{model.info.card}\nThe model is {file}. Use it with `morphlight aia fit PATH --model {file}`.")
    return faults.exit_status


def _check_writable(file: Path, overwrite: bool) -> None:
    """Refuse now what would otherwise fail after the training."""
    from morphlight.run import RunError

    if file.is_dir():
        raise RunError(f"{file} is a folder. Name a file, such as {file / 'model.safetensors'}.")
    if not overwrite and (taken := [name for name in (file, f"{file}.yaml") if os.path.lexists(name)]):
        raise RunError(f"{taken[0]} already exists. Choose another name, or add --overwrite.")
    parent = next(folder for folder in file.absolute().parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise RunError(f"Cannot write to {parent}. Choose another place for the model.")
