"""`morphlight export`."""

import argparse

from morphlight.cli.console import say, warn
from morphlight.cli.on_results import DEFAULT_PARENT, add_results_options, read_call
from morphlight.cli.options import Commands, add_command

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
    add_results_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Export the faces of a results folder."""
    from tqdm import tqdm

    from morphlight.export.folder import export_results
    from morphlight.run.marker import fresh_folder
    from morphlight.settings.export import ExportSettings

    if (call := read_call(arguments, ExportSettings)) is None:
        return 0
    results, runs = call

    root, failures = arguments.output or fresh_folder(DEFAULT_PARENT), 0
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
