"""Turns a photo's solved faces into meshes, previews and lines."""

import hashlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from PIL import Image

from morphlight.fit.face import Face
from morphlight.fit.fitter import Fitter
from morphlight.fit.merging import merged_texture
from morphlight.io.images import to_picture
from morphlight.report.preview import preview
from morphlight.run import journal
from morphlight.run.finding import Found
from morphlight.run.folder import FACES, OutputFolder
from morphlight.run.records import Record, error_fields, face_fields, new_record

Fit = TypeVar("Fit")

SHARD_SIZE = 1000
_STEM_BYTES = 60
JPEG_QUALITY = 90
_FILE_FIELDS = ("mesh", "preview", "mask", "texture", "overlay")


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
            named |= {record.get(kind, "") for kind in _FILE_FIELDS}
            self._faces += record["face"] is not None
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
            if not any((self._folder.path / f"{name}{suffix}").exists() for suffix in (".obj", ".jpg", ".png")):
                return name
            digest.update(b"again")

    def _made_room_for(self, name: str) -> Path:
        path = self._folder.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


class Writer(FaceWriter[Face]):
    """Writes 3D fits. The `frames` of a video get files of their own only if its settings ask."""

    def __init__(self, folder: OutputFolder, fitter: Fitter, frames: bool = False) -> None:
        super().__init__(folder, fitter.model.info.name)
        output, video = fitter.settings.output, fitter.settings.video
        self._wanted = replace(output, mesh=video.mesh, preview=video.preview) if frames else output
        self._texture_size = fitter.settings.person.texture_size
        self._textures: dict[Path, str] = {}

    def add_person(self, folder: Path, faces: Sequence[Face]) -> None:
        """Write the texture of a folder's person, for the lines of these faces to name."""
        if self._texture_size:
            self._textures[folder] = name = f"{self._unused_name(folder, 0)}.png"
            to_picture(merged_texture(faces, self._texture_size)).save(self._made_room_for(name))

    def _write_face(self, source: Path, number: int, face: Face) -> Record:
        fields, name = face_fields(face), self._unused_name(source, number)
        if face.shared:
            fields |= {"person": str(source.parent), "texture": self._textures.get(source.parent)}
        if self._wanted.mesh:
            fields["mesh"] = f"{name}.obj"
            face.save(self._made_room_for(fields["mesh"]))
        if self._wanted.preview:
            fields["preview"] = f"{name}.jpg"
            preview(face).save(self._made_room_for(fields["preview"]), quality=JPEG_QUALITY)
        if self._wanted.mask:
            fields["mask"] = f"{name}.png"
            Image.fromarray(face.mask() > 0.5).save(self._made_room_for(fields["mask"]))
        return fields
