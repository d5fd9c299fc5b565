"""`morphlight model`, which only groups its commands."""

from morphlight.cli import model_import, model_info, model_profiles, model_train
from morphlight.cli.options import Commands


def register(commands: Commands) -> None:
    """Add the commands."""
    parser = commands.add_parser("model", help="describe, import or train a morphable model")
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    model_info.register(actions)
    model_import.register(actions)
    model_train.register(actions)
    model_profiles.register(actions)
