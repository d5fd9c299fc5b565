"""Exports a results folder into another folder."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from morphlight.export.asset import Asset
from morphlight.export.files import encode, file_names
from morphlight.export.maps import Maps, map_suffix
from morphlight.export.table import Table
from morphlight.export.takes import Take
from morphlight.io.whole import replacing, write_whole
from morphlight.run.photos import LastPhoto
from morphlight.run.products import Product, claimed, failure, listed, remove_listed
from morphlight.run.records import Record
from morphlight.run.results import Results, fit_digest
from morphlight.run.writing import short_stem
from morphlight.settings.export import ExportSettings

INDEX, TABLE = "exports.jsonl", "faces.csv"
_OUR_FILE = re.compile(r"[\w-]+-[0-9a-f]{12}(-\w+)?\.(obj|mtl|ply|glb|png|tif)|faces\.csv")


def export_results(
    results: Results, settings: ExportSettings, folder: str | Path, overwrite: bool = False
) -> Iterator[Product]:
    """Write what the folder doesn't have yet, and yield what became of each face. One that fails stops no other."""
    folder, names = Path(folder), [INDEX, TABLE] if settings.format == "csv" else [INDEX]
    with claimed(folder, "export", settings, {"results": results.file}, names, overwrite):
        if overwrite:
            remove_listed(folder, INDEX, _OUR_FILE)
        yield from listed(folder / INDEX, _Exporter(results, settings, folder, overwrite).products())


class _Exporter:
    def __init__(self, results: Results, settings: ExportSettings, folder: Path, overwrite: bool) -> None:
        self._results, self._settings, self._folder, self._overwrite = results, settings, folder, overwrite
        self._photo_of = LastPhoto()

    def products(self) -> Iterator[Product]:
        if self._settings.format == "csv":
            yield from self._table()
        for _, lines in groupby(self._results.faces(), itemgetter("source")):
            takes: dict[int, Take] = {}
            for record in lines:
                animated = self._settings.format == "glb" and record["frame"] is not None
                if animated:
                    try:
                        (take := takes.get(record["face"]) or Take(self._results)).add(record)
                        takes[record["face"]] = take
                    except Exception as error:  # the animation goes on without this frame
                        yield _failed(record, error)
                with_mesh = self._settings.format in ("obj", "ply", "glb") and not animated
                if with_mesh or self._settings.maps:
                    yield _attempt(record, partial(self._still, record, with_mesh))
            for take in takes.values():
                yield _attempt(take.key_frames()[0] | {"frame": None}, partial(self._animation, take))

    def _table(self) -> Iterator[Product]:
        with (
            replacing(self._folder / TABLE) as draft,
            draft.open("w", newline="", encoding="utf-8", errors="surrogateescape") as stream,
        ):
            table = Table(stream, self._results.model.info.expression_names)
            for record in self._results.records():
                try:
                    table.add(record)
                except OSError:
                    raise
                except Exception as error:  # one face must not stop the others
                    yield _failed(record, error)
        yield Product(str(self._results.file), None, None, [TABLE])

    def _still(self, record: Record, with_mesh: bool) -> list[str]:
        frame = "" if record["frame"] is None else f"-{record['frame']:06}"
        stem = _stem(record, frame, fit_digest(record))
        mesh = file_names(f"{stem}.{self._settings.format}") if with_mesh else []
        maps = {f"{stem}-{name}{map_suffix(name)}": name for name in self._settings.maps}
        if self._lacks(mesh):
            self._write(encode(self._asset([record], None), mesh[0], self._settings.lux))
        if self._lacks(list(maps)):
            drawn = Maps.of(self._results.face(record, None))
            self._write({file: drawn.encoded(name) for file, name in maps.items()})
        return [*mesh, *maps]

    def _animation(self, take: Take) -> list[str]:
        keys = take.key_frames()
        name = f"{_stem(keys[0], '', take.digest)}.glb"
        if self._lacks([name]):
            self._write(encode(self._asset(keys, take), name, self._settings.lux))
        return [name]

    def _asset(self, records: list[Record], take: Take | None) -> Asset:
        settings, faces = self._settings, {}
        # In the video's order, so that it is decoded once.
        for record in sorted(records, key=lambda line: line["frame"] or 0):
            photo = self._photo_of(record) if settings.surface == "photo" else None
            faces[record["frame"]] = self._results.face(record, photo)
        return Asset.of(
            [faces[record["frame"]] for record in records],
            texture_size=settings.texture_size,
            surface=settings.surface,
            motion=take.motion() if take else None,
        )

    def _lacks(self, names: list[str]) -> bool:
        return any(self._overwrite or not (self._folder / name).exists() for name in names)

    def _write(self, files: dict[str, bytes]) -> None:
        for name, content in files.items():
            # A file that is there may have been edited since.
            if self._lacks([name]):
                write_whole(self._folder / name, content)


def _stem(record: Record, frame: str, digest: str) -> str:
    # With the fit's hash in its name, a file of an earlier fit is never taken for this one's.
    return f"{short_stem(Path(record['source']))}-{int(record['face'])}{frame}-{digest[:12]}"


def _attempt(record: Record, write: Callable[[], list[str]]) -> Product:
    try:
        return Product(record["source"], record["frame"], record["face"], write())
    except OSError:  # reading a photo raises none, so the folder can't be written to
        raise
    except Exception as error:  # one face must not stop the others
        return _failed(record, error)


def _failed(record: Record, error: Exception) -> Product:
    return Product(record["source"], record["frame"], record["face"], [], failure(record, error))
