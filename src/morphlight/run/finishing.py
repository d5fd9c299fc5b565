"""The last part of the work on a face: its line's fields and its files' contents."""

import io
from collections.abc import Sequence
from dataclasses import replace

from PIL import Image

from morphlight.fit.face import Face
from morphlight.fit.merging import merged_texture
from morphlight.io.images import as_png, to_picture
from morphlight.report.preview import preview
from morphlight.run.finding import Found
from morphlight.run.records import error_fields, face_fields
from morphlight.run.solving import Solved
from morphlight.run.writing import JPEG_QUALITY, SUFFIXES, Finished, FinishedFace
from morphlight.settings.schema import Settings


def wanted_files(settings: Settings, frames: bool = False) -> list[str]:
    """List the files that each face gets. The `frames` of a video have settings of their own."""
    output = settings.output
    if frames:
        output = replace(output, mesh=settings.video.mesh, preview=settings.video.preview)
    return [] if output.only else [kind for kind in SUFFIXES if getattr(output, kind)]


def finish_photos(settings: Settings, photos: Sequence[Found], solved: Sequence[Sequence[Solved]]) -> list[Finished]:
    """Finish each photo's faces. Those of a folder's person must all be among them."""
    textures = {}
    if (size := settings.person.texture_size) and settings.identity == "folder" and not settings.output.only:
        people: dict[object, list[Face]] = {}
        for photo, faces in zip(photos, solved, strict=True):
            people.setdefault(photo.path.parent, []).extend(f for f in faces if isinstance(f, Face) and f.shared)
        textures = {key: as_png(to_picture(merged_texture(faces, size))) for key, faces in people.items() if faces}
    kinds = wanted_files(settings)
    return [
        Finished(
            replace(photo, starts=[]),
            [finish_face(face, kinds, str(photo.path.parent)) for face in faces],
            textures.pop(photo.path.parent, None),
        )
        for photo, faces in zip(photos, solved, strict=True)
    ]


def finish_face(face: Solved, kinds: Sequence[str], folder: str | None = None) -> FinishedFace:
    """Describe a face of a photo in `folder`, and make these kinds of file."""
    if not isinstance(face, Face):
        return FinishedFace(face)
    try:
        fields = face_fields(face) | {"person": folder if face.shared else None}
        return FinishedFace(fields, {kind: _content(face, kind) for kind in kinds})
    except Exception as error:  # one face must not stop the others
        return FinishedFace(error_fields(error))


def _content(face: Face, kind: str) -> bytes:
    if kind == "mesh":
        return face.mesh().encoded("obj")
    if kind == "mask":
        return as_png(Image.fromarray(face.mask() > 0.5))
    content = io.BytesIO()
    preview(face).save(content, "JPEG", quality=JPEG_QUALITY)
    return content.getvalue()
