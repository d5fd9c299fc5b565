"""A photo's bytes and their hash, at the fit and whenever the photo is needed again."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from PIL import Image

from morphlight.io.images import UnreadableImage, read_image
from morphlight.io.video import Frame, UnreadableVideo, read_video
from morphlight.run.errors import PhotoError
from morphlight.run.records import Record

MAX_BYTES = 1 << 30


def read_hashed(path: Path) -> tuple[bytes, str]:
    """Return a file's bytes and their SHA-256. One read serves both, so the hash is of what gets decoded."""
    with _opened(path) as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise UnreadableImage(f"The file is too large for a photo, at over {MAX_BYTES >> 30} GiB. Scale it down.")
        content = file.read()
    return content, hashlib.sha256(content).hexdigest()


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file of any size."""
    with _opened(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _opened(path: Path) -> Iterator[BufferedReader]:
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise UnreadableImage("This is a folder that can't be listed. Check its permissions.")
        if not stat.S_ISREG(mode):
            raise UnreadableImage("This is not an ordinary file. Save the picture to one.")
        with path.open("rb") as file:
            yield file
    except FileNotFoundError:
        raise UnreadableImage("There is no such file. Check the path.") from None
    except OSError as error:
        raise UnreadableImage(f"The file can't be opened: {error.strerror}. Check its path and permissions.") from error


def decode(content: bytes) -> Image.Image:
    """Return the picture in a file's bytes."""
    try:
        return read_image(content)
    except UnreadableImage as error:
        cause = str(error).replace("the image data", "The file", 1).rstrip(".")
        raise UnreadableImage(f"{cause}. Replace it with a copy saved as JPEG or PNG.") from error


def reread_photo(record: Record) -> Image.Image:
    """Return the photo or frame that a record was fitted to, or raise `PhotoError` if it has moved or changed."""
    return LastPhoto()(record)


class LastPhoto:
    """`reread_photo` for lines in their order, which decodes a photo or a video once for all its faces."""

    def __init__(self) -> None:
        self._key: tuple[str, str] | None = None
        self._frames: Iterator[Frame] = iter(())
        self._last: Frame | None = None

    def __call__(self, record: Record) -> Image.Image:
        """Return a record's photo."""
        path, key, index = Path(record["source"]), (record["source"], record["source_hash"]), record.get("frame") or 0
        try:
            if key != self._key or self._last is None or self._last.index > index:
                self._key, self._last, self._frames = key, None, _checked_frames(path, record)
            while self._last is None or self._last.index < index:
                self._last = next(self._frames)
        except (UnreadableImage, UnreadableVideo, StopIteration) as error:
            if not path.exists():
                raise PhotoError(f"{path} has moved since it was fitted. Put it back, or fit it again.") from error
            raise PhotoError(f"{path}: {str(error) or f'It has no frame {index}. Fit it again.'}") from error
        return self._last.picture


def _checked_frames(path: Path, record: Record) -> Iterator[Frame]:
    content, digest = read_hashed(path) if record.get("frame") is None else (None, hash_file(path))
    if digest != record["source_hash"]:
        raise PhotoError(f"{path} has changed since it was fitted. Restore it, or fit it again.")
    return read_video(path) if content is None else iter([Frame(0, 0.0, decode(content))])
