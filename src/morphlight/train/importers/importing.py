"""From another maker's files to a model."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from morphlight.model.cache import source_in
from morphlight.model.file import ModelError, check_size, load_model
from morphlight.model.morphable import MorphableModel
from morphlight.settings.models import ImportSettings
from morphlight.train.importers.basel import read_basel_2009, read_basel_2017
from morphlight.train.importers.conversion import convert
from morphlight.train.importers.flame import read_flame
from morphlight.train.importers.gnm import read_gnm
from morphlight.train.importers.ict import read_ict
from morphlight.train.importers.source import Source

_READERS: dict[str, tuple[str, Callable[[Path], Source]]] = {
    ".npz": ("GNM Head", read_gnm),
    ".pkl": ("FLAME", read_flame),
    ".mat": ("BFM 2009", read_basel_2009),
    ".h5": ("BFM 2017 or 2019", read_basel_2017),
}


def read_source(path: Path) -> Source:
    """Read a model by its kind of file, or raise a `ModelError` that names the problem."""
    if not path.exists():
        raise ModelError(f"There is nothing at {path}.")
    path = source_in(path) or path
    reader: Callable[[Path], Source]
    if source_in(path):
        kind, reader = "ICT-FaceKit", read_ict
    elif path.is_file() and path.suffix.lower() in _READERS:
        kind, reader = _READERS[path.suffix.lower()]
    else:
        kinds = ", ".join(f"{kind} ({suffix})" for suffix, (kind, _) in _READERS.items())
        raise ModelError(f"{path} is none of these: ICT-FaceKit (its folder), {kinds}.")
    try:
        check_size(path.stat().st_size)
        return reader(path)
    except ModelError as error:
        raise ModelError(f"{path} is not a usable {kind} model: {error}") from error
    except Exception as error:  # the parsers raise whatever a damaged file trips
        cause = f"{type(error).__name__}: {str(error)[:200]!a}"
        raise ModelError(f"{path} is not a usable {kind} model: it is damaged or cut short ({cause}).") from error


def import_model(path: Path, settings: ImportSettings) -> MorphableModel:
    """Read and convert a model."""
    source, path = read_source(path), source_in(path) or path
    digest = hashlib.sha256()
    for file in sorted(path.glob("*.obj")) if path.is_dir() else [path]:
        digest.update(file.read_bytes())
    try:
        return convert(source, load_model(), settings, f"{path.resolve().name!a}, SHA-256 {digest.hexdigest()}")
    except ModelError as error:
        raise ModelError(f"{path} cannot be imported: {error}") from error
