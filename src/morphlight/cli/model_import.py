"""`morphlight model import`."""

import argparse
from pathlib import Path

from morphlight.cli.console import say
from morphlight.cli.options import Commands, add_command, add_config_options, split_words, user_path

_SOURCES = """sources:
  ict, gnm     downloaded from their makers
  FOLDER       ICT-FaceKit
  FILE.npz     GNM Head
  FILE.pkl     FLAME 2020, 2023 or 2023 Open
  FILE.mat     BFM 2009
  FILE.h5      BFM 2017 or 2019"""


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "import", "convert another maker's model", run, _SOURCES)
    parser.add_argument("words", nargs="*", metavar="SOURCE|KEY=VALUE", help="one source, and settings")
    parser.add_argument("-o", "--output", type=user_path, metavar="FILE", help="default: SOURCE's name, .safetensors")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Import a model."""
    from morphlight.model.file import save_model
    from morphlight.run import RunError
    from morphlight.settings.compose import compose, to_yaml
    from morphlight.settings.models import ImportSettings

    words, overrides = split_words(arguments.words, ImportSettings)
    settings = compose(ImportSettings, overrides, arguments.config_dir)
    if arguments.cfg:
        say(to_yaml(settings).rstrip())
        return 0
    sources: list[str | Path] = [*words, *map(Path, arguments.literal_paths)]
    if len(sources) != 1:
        raise RunError("Give one model to import: ict, gnm, or a path. --help lists the kinds.")
    file = arguments.output or Path(f"{Path(sources[0]).resolve().stem}.safetensors")
    check_new_file(file, ".safetensors", arguments.overwrite)

    from morphlight.train.importers.first_use import located
    from morphlight.train.importers.importing import import_model

    model = import_model(located(sources[0]), settings)
    file.parent.mkdir(parents=True, exist_ok=True)
    save_model(model, file)
    say(f"The model is {file}. Use it with `morphlight fit PATH model={file}`.")
    return 0


def check_new_file(file: Path, suffix: str, overwrite: bool) -> None:
    """Refuse a name of another kind, which may well be an input's, and one that is taken."""
    from morphlight.run import RunError

    if file.suffix.lower() != suffix or file.is_dir():
        raise RunError(f"-o needs the name of a file that ends in {suffix}, not {file}.")
    if file.exists() and not overwrite:
        raise RunError(f"{file} exists. Choose another name, or add --overwrite.")
