"""The `morphlight` command."""

import argparse
import gc
import sys
from collections.abc import Sequence
from importlib.metadata import version

from morphlight.cli import aia, demo, export, fit, match, model, render
from morphlight.cli.console import warn

_COMMANDS = (fit, demo, render, export, match, model, aia)
_WRONG_CALL, _INTERRUPTED = 2, 130


def program() -> int:
    """Be the whole process. Collecting garbage among its libraries' objects would take a fifth of a short run."""
    gc.disable()
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        warn("morphlight: interrupted.")
        return _INTERRUPTED


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="morphlight",
        description="Fit a 3D morphable face model to photos: shape, expression, skin colour, pose and light.",
        epilog="Start with `morphlight demo`. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"morphlight {version('morphlight')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.register(commands)

    end = argv.index("--") if "--" in argv else len(argv)
    # With subcommands, argparse takes only the first run of words; those after a flag come back as unknown.
    arguments, rest = parser.parse_known_args(argv[:end])
    if unknown := [word for word in rest if word.startswith("-") or "words" not in arguments]:
        advice = ". A setting has no dashes, as in preset=fast" * ("words" in arguments)
        arguments.parser.error(f"unrecognized arguments: {' '.join(unknown)}{advice}")
    arguments.words = [*getattr(arguments, "words", []), *rest]
    arguments.literal_paths = argv[end + 1 :]
    return arguments


def _run(arguments: argparse.Namespace) -> int:
    from morphlight.model.file import ModelError
    from morphlight.run import RunError
    from morphlight.settings.compose import SettingsError

    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    try:
        return arguments.run(arguments)
    except (SettingsError, ModelError, RunError, OSError) as error:
        warn(f"morphlight: {error}")
        return _WRONG_CALL
