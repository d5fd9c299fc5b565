"""Imports a model that was asked for by name or by folder, once."""

from pathlib import Path

from filelock import FileLock

from morphlight.model.cache import DOWNLOADED
from morphlight.model.file import save_model
from morphlight.settings.compose import compose
from morphlight.settings.models import ImportSettings
from morphlight.train.importers.downloads import download
from morphlight.train.importers.importing import import_model


def located(source: str | Path) -> Path:
    """Return the files that a name or a path stands for."""
    return download(str(source)) if source in DOWNLOADED else Path(source).expanduser()


def import_to_cache(source: str | Path, file: Path) -> None:
    """Import with the default settings, unless another process does so first."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        if not file.is_file():
            save_model(import_model(located(source), compose(ImportSettings)), file)
