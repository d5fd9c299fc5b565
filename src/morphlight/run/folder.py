"""The output folder: who may write to it, and what morphlight may remove from it."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from filelock import FileLock, Timeout

from morphlight.fit.fitter import Fitter
from morphlight.io.whole import is_partial, replacing, write_whole
from morphlight.model.file import model_path, save_model
from morphlight.run.errors import RunError
from morphlight.run.journal import read_records
from morphlight.run.marker import MARKER, REPORT, Marker, is_face_file, is_report, read_marker
from morphlight.run.parquet import write_parquet
from morphlight.run.records import to_line
from morphlight.settings.compose import flattened, to_dict, to_yaml

RESULTS, CONFIG, SUMMARY, FACES, TENSORBOARD = "results.jsonl", "config.yaml", "summary.json", "faces", "tensorboard"
OVERLAYS, PARQUET = "overlays", "results.parquet"
# These leave the results as they are. The model is compared by its hash, wherever its file is.
_FREE_TO_CHANGE = {
    "device", "batch_size", "workers", "timeout_seconds", "tensorboard", "output.tensorboard_faces", "model.source",
    "engine", "ray.address", "ray.actors", "ray.cores",
}  # fmt: skip


def model_copy(folder: Path, model_hash: str) -> Path:
    """Return where a folder keeps its model."""
    return folder / f"model-{model_hash[:8]}.safetensors"


def results_file(folder: Path) -> Path:
    """Return a folder's lines, or the Parquet file that has taken their place."""
    return folder / PARQUET if (folder / PARQUET).is_file() and not (folder / RESULTS).exists() else folder / RESULTS


def saved_config(folder: Path) -> dict[str, Any]:
    """Return the settings that a folder's results were fitted with, as plain values."""
    try:
        config = yaml.safe_load((folder / CONFIG).read_bytes())
    except (OSError, yaml.YAMLError):
        config = None
    if not isinstance(config, dict):
        raise RunError(f"{folder / CONFIG} is missing or damaged. Restore it, or fit again with --overwrite.")
    return config


class OutputFolder:
    """A folder that one fitter writes to. Nothing in it that is an input, or is not morphlight's, is ever removed."""

    def __init__(
        self, path: Path, settings: object, model_file: Path, model_bytes: bytes, inputs: Iterable[Path]
    ) -> None:
        self.path, self.results = path, path / RESULTS
        self._settings, self._model_bytes = settings, model_bytes
        self.model_hash = hashlib.sha256(self._model_bytes).hexdigest()
        self._sources = [*inputs, model_file]

    @classmethod
    def of(cls, path: Path, fitter: Fitter, inputs: Iterable[Path]) -> "OutputFolder":
        """Return the folder for a 3D fitter's results."""
        file = model_path(fitter.settings.model.source)
        return cls(
            path,
            fitter.settings,
            file,
            model_bytes(file, fitter.model.info.digest, partial(save_model, fitter.model)),
            inputs,
        )

    @contextmanager
    def claimed(self, overwrite: bool) -> Iterator[None]:
        """Lock the folder and make it ready: new, emptied of earlier results, or fit to be resumed."""
        self.path.mkdir(parents=True, exist_ok=True)
        self._refuse_foreign_files()
        try:
            lock = FileLock(self.path / f"{MARKER}.lock").acquire(timeout=0)
        except Timeout:
            raise RunError(f"Another run is writing to {self.path}. Wait for it, or choose another folder.") from None
        with lock:
            earlier = read_marker(self.path)
            if earlier and (overwrite or not results_file(self.path).exists()):
                self._clear(earlier)
            elif earlier:
                self._refuse_other_settings(earlier)
                self._unpack()
            empty = all(entry.name.startswith(".") for entry in self.path.iterdir())
            Marker(earlier.dedicated if earlier else empty, self.model_hash).write(self.path)
            write_whole(self.path / CONFIG, to_yaml(self._settings).encode())
            if not (copy := model_copy(self.path, self.model_hash)).exists():
                write_whole(copy, self._model_bytes)
            self.results.touch()
            yield

    def pack(self) -> None:
        """Replace the lines by a Parquet file. The next run turns it back while it works."""
        write_parquet(self.path / PARQUET, read_records(self.results))
        self.results.unlink()

    def _unpack(self) -> None:
        if (file := results_file(self.path)) != self.results:
            with replacing(self.results) as partial, partial.open("wb") as lines:
                lines.writelines(map(to_line, read_records(file)))
            file.unlink()

    def refusal(self, error: OSError) -> RunError:
        """Return what to say about a failure to write."""
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror or error
        return RunError(f"Cannot write to {self.path}: {cause}. Mend that, or choose another folder.")

    def remove_face_files(self, keep: Collection[str] = ()) -> None:
        """Remove the meshes, pictures and overlays but those in `keep`, which are relative to the folder."""
        shards = [shard for kind in (FACES, OVERLAYS) for shard in (self.path / kind).glob("[0-9][0-9][0-9]*/")]
        for shard in [*shards, self.path / OVERLAYS]:
            for file in shard.glob("*"):
                if is_partial(file) or (is_face_file(file) and file.relative_to(self.path).as_posix() not in keep):
                    self._remove(file)
            _remove_if_empty(shard)
        _remove_if_empty(self.path / FACES)

    def _refuse_foreign_files(self) -> None:
        ours = RESULTS, PARQUET, CONFIG, SUMMARY, FACES, TENSORBOARD
        taken = [name for name in ours if os.path.lexists(self.path / name)]
        if taken and not read_marker(self.path):
            raise RunError(
                f"{self.path} is not a morphlight results folder, and already holds {', '.join(taken)}. "
                "Choose another folder."
            )

    def _refuse_other_settings(self, earlier: Marker) -> None:
        old, new = flattened(saved_config(self.path)), flattened(to_dict(self._settings))
        # A switch that is newer than the folder was off.
        old = {key: value for key, value in new.items() if value is False} | old
        changes = [
            f"{key} was {old.get(key)}, now {new.get(key)}"
            for key in old | new
            if key not in _FREE_TO_CHANGE and old.get(key) != new.get(key)
        ]
        if earlier.model_hash != self.model_hash:
            changes.insert(0, f"the model was {earlier.model_hash[:8]}, now {self.model_hash[:8]}")
        if changes:
            listed = "; ".join(changes[:3]) + ("; and more" if changes[3:] else "")
            raise RunError(
                f"{self.path} holds results from other settings ({listed}). "
                "Choose another folder, or add --overwrite to replace them."
            )

    def _clear(self, earlier: Marker) -> None:
        # The results go first: without them, the next run finishes clearing what an interruption leaves.
        if (config := self.path / CONFIG).is_file() and b"only: parquet" in config.read_bytes():
            (self.path / PARQUET).unlink(missing_ok=True)
        self.results.unlink(missing_ok=True)
        (self.path / SUMMARY).unlink(missing_ok=True)
        if is_report(self.path / REPORT):
            self._remove(self.path / REPORT)
        self.remove_face_files()
        for file in [model_copy(self.path, earlier.model_hash), *(self.path / TENSORBOARD).glob("events.out.*")]:
            self._remove(file)
        _remove_if_empty(self.path / TENSORBOARD)

    @cached_property
    def _inputs(self) -> set[str]:
        inside = os.path.join(os.path.realpath(self.path), "")  # noqa: PTH118 (a Path drops the closing separator)
        return {real for real in map(os.path.realpath, self._sources) if real.startswith(inside)}

    def _remove(self, file: Path) -> None:
        if os.path.lexists(file) and os.path.realpath(file) not in self._inputs:
            file.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def model_bytes(file: Path, digest: str, save: Callable[[Path], None]) -> bytes:
    """Return a fitter's own model, which may have been made in memory, or whose file may have been replaced."""
    with suppress(OSError):
        content = file.read_bytes()
        if hashlib.sha256(content).hexdigest() == digest:
            return content
    with TemporaryDirectory() as scratch:
        save(file := Path(scratch, "model"))
        return file.read_bytes()
