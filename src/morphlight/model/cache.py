"""Where the models that are imported on their first use are kept."""

import hashlib
import os
from pathlib import Path

from platformdirs import user_cache_path

DOWNLOADED = ("ict", "gnm")
ICT_NEUTRAL, GNM_FILE = "generic_neutral_mesh.obj", "gnm_head.npz"
# Raise this when a better importer should replace what an earlier one left.
_GENERATION = 1


def cache_folder() -> Path:
    """Return the folder for downloads and imports."""
    return Path(os.environ.get("MORPHLIGHT_CACHE") or user_cache_path("morphlight")).expanduser()


def source_in(folder: Path) -> Path | None:
    """Return ICT-FaceKit's folder of meshes or GNM's file, if this is a folder of either."""
    places = [folder, folder / "FaceXModel", *sorted(folder.glob("v[0-9]*_*"), reverse=True)]
    found = [place for place in places if (place / ICT_NEUTRAL).is_file()]
    return next(iter(found or [place / GNM_FILE for place in places if (place / GNM_FILE).is_file()]), None)


def is_imported_on_use(source: str | Path) -> bool:
    """Tell whether a model's name or path stands for another maker's model."""
    return source in DOWNLOADED or (source != "default" and source_in(Path(source).expanduser()) is not None)


def cached_import(source: str | Path) -> Path:
    """Return where an import is kept. A folder's is made anew when any of its files changes."""
    name = str(source)
    if source not in DOWNLOADED and (found := source_in(Path(source).expanduser().resolve())):
        files = sorted([*found.glob("*.obj"), *found.glob("*.json")]) if found.is_dir() else [found]
        stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        name = f"folder-{hashlib.sha256(ascii(stamps).encode()).hexdigest()[:16]}"
    return cache_folder() / f"{name}-{_GENERATION}.safetensors"
