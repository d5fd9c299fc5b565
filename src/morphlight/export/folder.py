"""Exports a results folder into another folder."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import count, groupby, starmap
from operator import itemgetter
from pathlib import Path

from morphlight.export.asset import Asset
from morphlight.export.files import encode, file_names
from morphlight.export.maps import Maps, map_suffix
from morphlight.export.table import Table
from morphlight.export.takes import Take
from morphlight.io.whole import replacing, write_whole
from morphlight.run.photos import LastPhoto
from morphlight.run.products import Product, claimed, listed, remove_listed
from morphlight.run.records import Record
from morphlight.run.results import Results, fit_digest
from morphlight.run.spreading import Failure, attempt, spread
from morphlight.run.writing import sharded, short_stem
from morphlight.settings.export import ExportSettings

INDEX, TABLE = "exports.jsonl", "faces.csv"
_MESHES = ("obj", "ply", "glb")
_OUR_FILE = re.compile(r"(\d{3,}/)?[\w-]+-[0-9a-f]{12}(-\w+)?\.(obj|mtl|ply|glb|png|tif)|faces\.csv")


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
        stills = (record for record in self._results.faces() if self._has_mesh(record) or self._settings.maps)
        if self._settings.format in _MESHES or self._settings.maps:
            yield from starmap(Product.of, spread(self._still, stills))
        if self._settings.format == "glb":
            yield from self._animations()

    def _has_mesh(self, record: Record) -> bool:
        return self._settings.format in _MESHES and not (self._settings.format == "glb" and record["frame"] is not None)

    def _animations(self) -> Iterator[Product]:
        numbers, frames = count(), (record for record in self._results.faces() if record["frame"] is not None)
        for _, lines in groupby(frames, itemgetter("source")):
            takes: dict[int, Take] = {}
            for record in lines:
                try:
                    (take := takes.get(record["face"]) or Take(self._results)).add(record)
                    takes[record["face"]] = take
                except Exception as error:  # the animation goes on without this frame
                    yield Product.of(record, Failure.of(record, error))
            for take in takes.values():
                whole = take.key_frames()[0] | {"frame": None}
                yield Product.of(whole, attempt(whole, partial(self._animation, next(numbers), take)))

    def _table(self) -> Iterator[Product]:
        with (
            replacing(self._folder / TABLE) as draft,
            draft.open("w", newline="", encoding="utf-8", errors="surrogateescape") as stream,
        ):
            table = Table(stream, self._results.model.info.expression_names)
            for record in self._results.records():
                if failure := attempt(record, partial(table.add, record)):
                    yield Product.of(record, failure)
        yield Product(str(self._results.file), None, None, [TABLE])

    def _still(self, number: int, record: Record) -> list[str]:
        frame = "" if record["frame"] is None else f"-{record['frame']:06}"
        stem = _stem(record, frame, fit_digest(record))
        shard = sharded(number, "")
        mesh = file_names(f"{stem}.{self._settings.format}") if self._has_mesh(record) else []
        maps = {f"{stem}-{name}{map_suffix(name)}": name for name in self._settings.maps}
        # A mesh names its material and texture without their subfolder.
        if self._lacks(shard, mesh):
            self._write(shard, encode(self._asset([record], None), mesh[0], self._settings.lux))
        if self._lacks(shard, maps):
            drawn = Maps.of(self._results.face(record, None))
            self._write(shard, {file: drawn.encoded(name) for file, name in maps.items()})
        return [shard + name for name in (*mesh, *maps)]

    def _animation(self, number: int, take: Take) -> list[str]:
        keys, shard = take.key_frames(), sharded(number, "")
        name = f"{_stem(keys[0], '', take.digest)}.glb"
        if self._lacks(shard, [name]):
            self._write(shard, encode(self._asset(keys, take), name, self._settings.lux))
        return [shard + name]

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

    def _lacks(self, shard: str, names: Iterable[str]) -> bool:
        return any(self._overwrite or not (self._folder / shard / name).exists() for name in names)

    def _write(self, shard: str, files: dict[str, bytes]) -> None:
        (self._folder / shard).mkdir(exist_ok=True)
        for name, content in files.items():
            # A file that is there may have been edited since.
            if self._lacks(shard, [name]):
                write_whole(self._folder / shard / name, content)


def _stem(record: Record, frame: str, digest: str) -> str:
    # With the fit's hash in its name, a file of an earlier fit is never taken for this one's.
    return f"{short_stem(Path(record['source']))}-{int(record['face'])}{frame}-{digest[:12]}"
