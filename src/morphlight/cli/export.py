"""`morphlight export`."""

import argparse
from pathlib import Path

from morphlight.cli.console import say, warn
from morphlight.cli.options import Commands, add_command, add_config_options, add_output_options, split_words, user_path

_DEFAULT_PARENT = Path("outputs")
_SETTINGS_HELP = """\
common settings (--cfg job prints them all):
  format=glb|obj|ply|csv|none     glb: a rigged head with camera and light, animated for a video
  maps=all|[depth,normal,albedo,shading,mask,face_mask]     in the photo's own pixels
  texture_size=PX   surface=photo|model

exit status: 0 if every face was exported, 1 if some could not be, 2 for a wrong call"""


def register(commands: Commands) -> None:
    """Add the command."""
    summary = "write fitted faces as glTF, OBJ, PLY, CSV or maps"
    parser = add_command(commands, "export", summary, run, _SETTINGS_HELP)
    parser.add_argument("words", nargs="*", metavar="RESULTS|KEY=VALUE", help="the output of `fit`, and settings")
    add_output_options(parser, _DEFAULT_PARENT)
    add_config_options(parser)
    parser.add_argument("-m", "--multirun", action="store_true", help="run each value of KEY=A,B into DIR/<n>/")


def run(arguments: argparse.Namespace) -> int:
    """Export the faces of a results folder."""
    from tqdm import tqdm

    from morphlight.export.folder import export_results
    from morphlight.run import RunError, load_results
    from morphlight.run.marker import fresh_folder
    from morphlight.settings.compose import compose, sweep, to_yaml
    from morphlight.settings.export import ExportSettings

    paths, overrides = split_words(arguments.words, ExportSettings)
    variants = sweep(overrides) if arguments.multirun else [overrides]
    runs = [compose(ExportSettings, variant, arguments.config_dir) for variant in variants]
    if arguments.cfg:
        say("---\n".join(map(to_yaml, runs)).rstrip())
        return 0
    if len(paths := paths + arguments.literal_paths) != 1:
        raise RunError("Name one results folder, as in `morphlight fit photos -o out && morphlight export out`.")
    results = load_results(user_path(paths[0]))
    # A folder that can't be reopened is refused before anything is written.
    _ = results.renderer

    root, failures = arguments.output or fresh_folder(_DEFAULT_PARENT), 0
    for number, settings in enumerate(runs):
        folder, files = root / str(number) if arguments.multirun else root, []
        products = export_results(results, settings, folder, arguments.overwrite)
        for product in tqdm(products, "Exporting", unit=" faces", disable=None, leave=False):
            files += product.files
            if product.message:
                warn(product.message)
                failures += 1
        say(f"Exported {folder / files[0]}" if len(files) == 1 else f"Exported {len(files)} files: {folder}")
    return 1 if failures else 0
