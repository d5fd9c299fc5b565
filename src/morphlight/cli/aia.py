"""`morphlight aia`, which only groups its commands."""

from morphlight.cli import aia_evaluate, aia_fit, aia_render, aia_train
from morphlight.cli.options import Commands


def register(commands: Commands) -> None:
    """Add the commands."""
    parser = commands.add_parser("aia", help="the 2D model of identity and illumination: train, fit, render, evaluate")
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in (aia_train, aia_fit, aia_render, aia_evaluate):
        command.register(actions)
