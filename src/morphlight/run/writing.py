"""Saves finished photos: their faces' files, and then their lines."""

import hashlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from morphlight.io.whole import write_whole
from morphlight.run import journal
from morphlight.run.finding import Found
from morphlight.run.folder import FACES, OVERLAYS, OutputFolder
from morphlight.run.records import Record, error_fields, new_record

Fit = TypeVar("Fit")

SHARD_SIZE = 1000
_STEM_BYTES = 60
JPEG_QUALITY = 90
_FILE_FIELDS = ("mesh", "preview", "mask", "texture", "overlay")
SUFFIXES = {"mesh": ".obj", "preview": ".jpg", "mask": ".png"}


@dataclass(frozen=True)
class FinishedFace:
    """A face's own fields, and the content of each of its files, by the field that is to name it."""

    fields: Record
    files: dict[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Finished:
    """A photo that is ready to be saved. The first of a folder brings the PNG `texture` of the folder's person."""

    photo: Found
    faces: Sequence[FinishedFace] = ()
    texture: bytes | None = None


def short_stem(path: Path) -> str:
    """Return a photo's name in a form that any file system and shell accept."""
    return re.sub(r"[^\w-]+", "_", path.stem).encode()[:_STEM_BYTES].decode(errors="ignore").strip("-_") or "photo"


def sharded(number: int, name: str) -> str:
    """Put the first thousand files in a folder itself, and each further thousand in a subfolder."""
    return f"{number // SHARD_SIZE:03}/{name}" if number >= SHARD_SIZE else name


class FaceWriter(ABC, Generic[Fit]):
    """Adds photos to a folder, and first removes the files that no line names."""

    def __init__(self, folder: OutputFolder, model_name: str) -> None:
        self._folder = folder
        self._model = {"name": model_name, "hash": folder.model_hash}
        named, self._faces, self._overlays = set(), 0, dict[str, str]()
        for record in journal.read_records(folder.results):
            named |= {record.get(kind, "") for kind in _FILE_FIELDS}
            self._faces += record["face"] is not None
            if record.get("overlay"):
                self._overlays[record["source"]] = record["overlay"]
        folder.remove_face_files(keep=named)

    def write(self, photo: Found, faces: Sequence[Fit | Exception], numbers: Sequence[int | None] = ()) -> list[Record]:
        """Write a photo's files, and only then its lines, so that no line names a file that isn't whole."""
        shared = self._new_record(**photo.fields, model=self._model, face_count=len(faces))
        records = [
            shared | {"face": number} | self._attempt(photo.path, number or 0, face)
            for number, face in zip(numbers or range(len(faces)), faces, strict=True)
        ] or [shared]
        journal.append(self._folder.results, records)
        return records

    def _attempt(self, source: Path, number: int, face: Fit | Exception) -> Record:
        if isinstance(face, Exception):
            return error_fields(face)
        try:
            fields = self._write_face(source, number, face)
        except OSError:  # a full disk must stop the run, and not fail each face in turn
            raise
        except Exception as error:  # one face must not stop the others
            return error_fields(error)
        self._faces += 1
        return fields

    def _new_record(self, **fields: Any) -> Record:
        return new_record(**fields)

    @abstractmethod
    def _write_face(self, source: Path, number: int, face: Fit) -> Record:
        """Write a face's files, and return its own fields."""

    def _unused_name(self, source: Path, number: int) -> str:
        digest = hashlib.sha256(os.fsencode(source))
        while True:
            name = f"{FACES}/{self._faces // SHARD_SIZE:03}/{short_stem(source)}-{digest.hexdigest()[:8]}-{number}"
            if not any((self._folder.path / f"{name}{suffix}").exists() for suffix in SUFFIXES.values()):
                return name
            digest.update(b"again")

    def _made_room_for(self, name: str) -> Path:
        path = self._folder.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


class Writer(FaceWriter[FinishedFace]):
    """Writes 3D fits."""

    _texture: tuple[str, str] | None = None

    def save(self, finished: Finished) -> list[Record]:
        """Write a photo, and any texture that it brings for its folder's lines to name."""
        if finished.texture:
            folder = finished.photo.path.parent
            self._texture = str(folder), self._write_file(f"{self._unused_name(folder, 0)}.png", finished.texture)
        return self.write(finished.photo, finished.faces)

    def overlay_name(self, video: Path) -> str:
        """Return the name that a video's lines have for its overlay, or a new one."""
        name = f"{short_stem(video)}-{hashlib.sha256(os.fsencode(video)).hexdigest()[:8]}.mp4"
        return self._overlays.setdefault(str(video), f"{OVERLAYS}/{sharded(len(self._overlays), name)}")

    def _write_face(self, source: Path, number: int, face: FinishedFace) -> Record:
        name = self._unused_name(source, number) if face.files else ""
        files = {kind: self._write_file(name + SUFFIXES[kind], content) for kind, content in face.files.items()}
        if self._texture and self._texture[0] == face.fields.get("person"):
            files["texture"] = self._texture[1]
        return face.fields | files

    def _write_file(self, name: str, content: bytes) -> str:
        write_whole(self._made_room_for(name), content)
        return name
