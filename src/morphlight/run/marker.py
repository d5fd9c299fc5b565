"""Tells morphlight's own folders and files from the user's."""

import json
import re
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import count
from pathlib import Path

from pydantic import TypeAdapter

from morphlight.io.whole import write_whole

MARKER, REPORT = ".morphlight", "report.html"
_FACE_FILE = re.compile(
    r"(^|/)(faces/\d{3,}/[^/]*-[0-9a-f]{8}-\d+\.(obj|jpg|png)|overlays/(\d{3,}/)?[^/]*-[0-9a-f]{8}\.mp4)\Z"
)


@dataclass(frozen=True)
class Marker:
    """Left in each output folder. One that is `dedicated` held nothing before, so no search for photos enters it."""

    dedicated: bool
    model_hash: str = ""

    def write(self, folder: Path) -> None:
        """Mark a folder."""
        write_whole(folder / MARKER, json.dumps(asdict(self)).encode())


_MARKERS = TypeAdapter(Marker)


def read_marker(folder: Path) -> Marker | None:
    """Return a folder's marker, if it has one."""
    try:
        return _MARKERS.validate_json((folder / MARKER).read_bytes())
    except (OSError, ValueError):
        return None


def is_face_file(path: Path) -> bool:
    """Tell whether a file is placed and named like a mesh, picture or overlay video of ours."""
    return bool(_FACE_FILE.search(path.as_posix()))


def is_report(path: Path) -> bool:
    """Tell whether a file is a report of ours."""
    try:
        with path.open("rb") as file:
            return b'<meta name="generator" content="morphlight">' in file.read(256)
    except OSError:
        return False


def fresh_folder(parent: Path) -> Path:
    """Create a folder named for the time, which no other run gets, even in the same second."""
    name = f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
    parent.mkdir(parents=True, exist_ok=True)
    for attempt in count(1):
        folder = parent / (name if attempt == 1 else f"{name}_{attempt}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder
