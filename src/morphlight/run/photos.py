"""A photo's bytes and their hash, at the fit and whenever the photo is needed again."""

import hashlib
import stat
from pathlib import Path

from PIL import Image

from morphlight.io.images import UnreadableImage, read_image
from morphlight.run.errors import PhotoError
from morphlight.run.records import Record

MAX_BYTES = 1 << 30


def read_hashed(path: Path) -> tuple[bytes, str]:
    """Return a file's bytes and their SHA-256. One read serves both, so the hash is of what gets decoded."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise UnreadableImage("This is a folder that can't be listed. Check its permissions.")
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableImage("This is not an ordinary file. Save the picture to one.")
        if status.st_size > MAX_BYTES:
            raise UnreadableImage(f"The file is too large for a photo, at over {MAX_BYTES >> 30} GiB. Scale it down.")
        content = path.read_bytes()
    except FileNotFoundError:
        raise UnreadableImage("There is no such file. Check the path.") from None
    except OSError as error:
        raise UnreadableImage(f"The file can't be opened: {error.strerror}. Check its path and permissions.") from error
    return content, hashlib.sha256(content).hexdigest()


def decode(content: bytes) -> Image.Image:
    """Return the picture in a file's bytes."""
    try:
        return read_image(content)
    except UnreadableImage as error:
        cause = str(error).replace("the image data", "The file", 1).rstrip(".")
        raise UnreadableImage(f"{cause}. Replace it with a copy saved as JPEG or PNG.") from error


def reread_photo(record: Record) -> Image.Image:
    """Return the photo that a record was fitted to, or raise `PhotoError` if it has moved or changed."""
    path = Path(record["source"])
    try:
        content, digest = read_hashed(path)
        if digest != record["source_hash"]:
            raise PhotoError(f"{path} has changed since it was fitted. Restore it, or fit it again.")
        return decode(content)
    except UnreadableImage as error:
        if not path.exists():
            raise PhotoError(f"{path} has moved since it was fitted. Put it back, or fit it again.") from error
        raise PhotoError(f"{path}: {error}") from error


class LastPhoto:
    """`reread_photo` for lines in their order, which decodes a photo once for all its faces."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], Image.Image] = {}

    def __call__(self, record: Record) -> Image.Image:
        """Return a record's photo."""
        if (key := (record["source"], record["source_hash"])) not in self._kept:
            self._kept = {key: reread_photo(record)}
        return self._kept[key]
