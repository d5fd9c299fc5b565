"""The arguments of a command that makes files from a results folder."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from morphlight.cli.console import say
from morphlight.cli.options import add_config_options, add_output_options, split_words, user_path

if TYPE_CHECKING:
    from morphlight.run import Results

AnySettings = TypeVar("AnySettings")

DEFAULT_PARENT = Path("outputs")


def add_results_options(parser: argparse.ArgumentParser) -> None:
    """Add the folder, the settings and their flags."""
    parser.add_argument("words", nargs="*", metavar="RESULTS|KEY=VALUE", help="the output of `fit`, and settings")
    add_output_options(parser, DEFAULT_PARENT)
    add_config_options(parser)
    parser.add_argument("-m", "--multirun", action="store_true", help="run each value of KEY=A,B into DIR/<n>/")


def read_call(arguments: argparse.Namespace, kind: type[AnySettings]) -> "tuple[Results, list[AnySettings]] | None":
    """Return the results and each run's settings, or None after printing those for `--cfg`."""
    from morphlight.run import RunError, load_results
    from morphlight.settings.compose import compose, sweep, to_yaml

    paths, overrides = split_words(arguments.words, kind)
    variants = sweep(overrides) if arguments.multirun else [overrides]
    runs = [compose(kind, variant, arguments.config_dir) for variant in variants]
    if arguments.cfg:
        say("---\n".join(map(to_yaml, runs)).rstrip())
        return None
    if len(paths := paths + arguments.literal_paths) != 1:
        raise RunError(f"Name one results folder, as in `morphlight fit photos -o out && {arguments.parser.prog} out`.")
    results = load_results(user_path(paths[0]))
    # A folder that can't be reopened is refused before anything is written.
    _ = results.renderer
    return results, runs
