"""`morphlight model info`."""

import argparse

from morphlight.cli.console import say
from morphlight.cli.options import Commands, add_command


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "info", "print a model's sizes, hash and card", run)
    parser.add_argument("source", nargs="?", default="default", metavar="NAME|PATH", help="default: the packaged model")


def run(arguments: argparse.Namespace) -> int:
    """Describe a model."""
    from morphlight.model.file import load_model, model_path

    source = next(iter(arguments.literal_paths), arguments.source.removeprefix("model="))
    model, path = load_model(source), model_path(source)
    rows, columns = model.mean_albedo.shape[1:]
    facts = {
        "Name": model.info.name,
        "File": f"{path} ({path.stat().st_size / 1e6:.1f} MB)",
        "SHA-256": model.info.digest,
        "Mesh": f"{len(model.mean_shape)} vertices, {len(model.triangles)} triangles",
        "Identity": f"{len(model.identity_basis)} modes, {int(model.identity_symmetric.sum())} of them symmetric",
        "Expression": f"{len(model.expression_basis)} units",
        "Albedo": f"{len(model.albedo_basis)} modes of {columns} x {rows} texels",
        "Regions": ", ".join(model.info.region_names),
    }
    say("\n".join([*(f"{title + ':':<12}{fact}" for title, fact in facts.items()), "", model.info.card]).rstrip())
    return 0
