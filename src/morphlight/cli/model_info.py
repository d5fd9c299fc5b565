"""`morphlight model info`."""

import argparse

from morphlight.cli.console import say
from morphlight.cli.model_import import check_new_file
from morphlight.cli.options import Commands, add_command, user_path


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "info", "print a model's sizes, licence and provenance, and draw its modes", run)
    parser.add_argument("source", nargs="?", default="default", metavar="NAME|PATH", help="default: the packaged model")
    parser.add_argument("-o", "--output", type=user_path, metavar="FILE.png", help="draw the leading modes at ±3σ")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE.png")


def run(arguments: argparse.Namespace) -> int:
    """Describe a model."""
    from morphlight.model.file import load_model, model_path

    if sheet := arguments.output:
        check_new_file(sheet, ".png", arguments.overwrite)
    source = next(iter(arguments.literal_paths), arguments.source.removeprefix("model="))
    model, path = load_model(source), model_path(source)
    native, symmetric = model.info.native, int(model.identity_symmetric.sum())
    rows, columns = model.mean_albedo.shape[1:]
    facts = {
        "Name": model.info.name,
        "File": f"{path} ({path.stat().st_size / 1e6:.1f} MB)",
        "SHA-256": model.info.digest,
        "Mesh": f"{len(model.mean_shape)} vertices, {len(model.triangles)} triangles",
        "Identity": f"{len(model.identity_basis)} modes"
        + (f", of {native.model}'s {native.identity_modes}" if native else f", {symmetric} of them symmetric"),
        "Expression": f"{len(model.expression_basis)} units",
        "Albedo": f"{len(model.albedo_basis)} modes of {columns} x {rows} texels",
        "Regions": ", ".join(model.info.region_names),
    }
    text = "\n".join([*(f"{title + ':':<12}{fact}" for title, fact in facts.items()), "", model.info.card]).rstrip()
    # A stranger's model must not command the terminal.
    say("".join(letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1] for letter in text))
    if sheet:
        from morphlight.io.whole import replacing
        from morphlight.train.sheet import mode_sheet

        sheet.parent.mkdir(parents=True, exist_ok=True)
        with replacing(sheet) as partial:
            mode_sheet(model).save(partial, "PNG")
    return 0
