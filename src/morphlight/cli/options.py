"""What the commands' arguments have in common."""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

_OVERRIDE = re.compile(r"(?:\+{1,2}|~)?(?P<root>[A-Za-z_]\w*)[\w.@-]*(?:=.*)?", re.DOTALL)


def add_command(
    commands: Commands, name: str, summary: str, run: Callable[[argparse.Namespace], int], epilog: str | None = None
) -> argparse.ArgumentParser:
    """Add a command, whose `run` returns the exit status."""
    parser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(run=run, parser=parser)
    return parser


def add_output_options(parser: argparse.ArgumentParser, default_parent: Path) -> None:
    """Add -o and --overwrite."""
    parser.add_argument(
        "-o", "--output", type=user_path, metavar="DIR", help=f"output folder (default: a new one in {default_parent}/)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace what an earlier run left in DIR")


def add_config_options(parser: argparse.ArgumentParser) -> None:
    """Add Hydra's --cfg and --config-dir."""
    parser.add_argument("--cfg", choices=["job"], help="print the resolved settings and stop")
    parser.add_argument("--config-dir", type=user_path, metavar="D", help="your own options, such as D/preset/my.yaml")


def add_data_option(parser: argparse.ArgumentParser) -> None:
    """Add --data."""
    parser.add_argument(
        "--data",
        type=user_path,
        default=os.environ.get("MORPHLIGHT_DATA") or None,
        metavar="DIR",
        help="the training photos' folder, which holds london/ and congress/ (default: $MORPHLIGHT_DATA)",
    )


def user_path(text: str) -> Path:
    """Expand the ~ that a shell leaves in `--output=~/x`. An empty name, as from an unset variable, is refused."""
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (never raises)


def split_words(words: Sequence[str], kind: type) -> tuple[list[str], list[str]]:
    """Return the paths and the overrides. A word with `=` is a path only if it can't be meant as a setting."""
    from morphlight.io.images import IMAGE_SUFFIXES

    settings = {field.name for field in fields(kind)}

    def is_override(word: str) -> bool:
        match = _OVERRIDE.fullmatch(word)
        if not match or not ("=" in word or word.startswith("~")):
            return False
        return match["root"] in settings or not (os.path.lexists(word) or Path(word).suffix.lower() in IMAGE_SUFFIXES)

    return [word for word in words if word and not is_override(word)], [word for word in words if is_override(word)]
