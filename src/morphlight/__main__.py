"""`python -m morphlight`."""

from morphlight.cli.main import program

raise SystemExit(program())
