"""What the `aia` commands have in common."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from morphlight.cli.console import say, warn
from morphlight.cli.options import split_words, user_path

AnySettings = TypeVar("AnySettings")


def add_model_option(parser: argparse.ArgumentParser) -> None:
    """Add --model."""
    parser.add_argument("--model", type=user_path, help="a file from `aia train` (default: the packaged model)")


def paths_and_runs(
    arguments: argparse.Namespace, kind: type[AnySettings], extra: Sequence[str] = ()
) -> tuple[list[str], list[AnySettings]]:
    """Return the paths, and the settings of each run. With --cfg those are printed, and there is no run."""
    from morphlight.settings.compose import compose, sweep, to_yaml

    paths, overrides = split_words(arguments.words, kind)
    variants = sweep(overrides) if getattr(arguments, "multirun", False) else [overrides]
    runs = [compose(kind, [*variant, *extra], arguments.config_dir) for variant in variants]
    if arguments.cfg:
        say("---\n".join(map(to_yaml, runs)).rstrip())
    return [*paths, *arguments.literal_paths], [] if arguments.cfg else runs


def model_override(arguments: argparse.Namespace) -> list[str]:
    """Return --model as a setting."""
    return [f"model={arguments.model}"] if arguments.model else []


def pictures_in(paths: Sequence[str]) -> list[Path]:
    """Return the pictures that the paths name. There is at least one."""
    from morphlight.run import RunError, find_inputs

    if inputs := find_inputs(paths):
        return inputs
    where = f"There are no pictures in {', '.join(paths[:3])}." if paths else "No pictures were given."
    raise RunError(f"{where} Name pictures or folders of them.")


class Faults:
    """Prints each problem with an input, and remembers that there was one."""

    def __init__(self) -> None:
        self.exit_status = 0

    def __call__(self, message: str) -> None:
        """Report a problem."""
        warn(message)
        self.exit_status = 1
