"""Turns a photo's solved faces into meshes, previews and lines."""

import hashlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.report.preview import preview
from morphlight.run import journal
from morphlight.run.finding import Found
from morphlight.run.folder import FACES, OutputFolder
from morphlight.run.records import Record, error_fields, face_fields, new_record

Fit = TypeVar("Fit")

SHARD_SIZE = 1000
_STEM_BYTES = 60
JPEG_QUALITY = 90


def short_stem(path: Path) -> str:
    """Return a photo's name in a form that any file system and shell accept."""
    return re.sub(r"[^\w-]+", "_", path.stem).encode()[:_STEM_BYTES].decode(errors="ignore").strip("-_") or "photo"


class FaceWriter(ABC, Generic[Fit]):
    """Adds photos to a folder, and first removes the files that no line names."""

    def __init__(self, folder: OutputFolder, model_name: str) -> None:
        self._folder = folder
        self._model = {"name": model_name, "hash": folder.model_hash}
        named, self._faces = set(), 0
        for record in journal.read_records(folder.results):
            named |= {record.get("mesh", ""), record["preview"]}
            self._faces += record["face"] is not None
        folder.remove_face_files(keep=named)

    def write(self, photo: Found, faces: Sequence[Fit | Exception]) -> list[Record]:
        """Write a photo's files, and only then its lines, so that no line names a file that isn't whole."""
        shared = self._new_record(**photo.fields, model=self._model, face_count=len(faces))
        records = [
            shared | {"face": number} | self._attempt(photo.path, number, face) for number, face in enumerate(faces)
        ] or [shared]
        journal.append(self._folder.results, records)
        return records

    def _attempt(self, source: Path, number: int, face: Fit | Exception) -> Record:
        if isinstance(face, Exception):
            return error_fields(face)
        try:
            fields = self._write_face(source, number, face)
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
            if not any((self._folder.path / f"{name}{suffix}").exists() for suffix in (".obj", ".jpg")):
                return name
            digest.update(b"again")

    def _made_room_for(self, name: str) -> Path:
        path = self._folder.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


class Writer(FaceWriter[Face]):
    """Writes 3D fits."""

    def __init__(self, folder: OutputFolder, fitter: Fitter) -> None:
        super().__init__(folder, fitter.model.info.name)
        self._settings = fitter.settings

    def _write_face(self, source: Path, number: int, face: Face) -> Record:
        fields, name = face_fields(face), self._unused_name(source, number)
        if self._settings.identity == "folder" and number == 0:
            fields["person"] = str(source.parent)
        if self._settings.output.mesh:
            fields["mesh"] = f"{name}.obj"
            face.save(self._made_room_for(fields["mesh"]))
        if self._settings.output.preview:
            fields["preview"] = f"{name}.jpg"
            preview(face).save(self._made_room_for(fields["preview"]), quality=JPEG_QUALITY)
        return fields
