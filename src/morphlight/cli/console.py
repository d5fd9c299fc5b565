"""Printing that survives any file name, a closed pipe and a progress bar."""

import sys
from contextlib import suppress
from typing import TextIO

from tqdm import tqdm


def say(text: str) -> None:
    """Print a result."""
    _write(text, sys.stdout)


def warn(text: str) -> None:
    """Print a problem."""
    _write(text, sys.stderr)


def _write(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    with suppress(BrokenPipeError):
        tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding), stream)
        stream.flush()
