"""Which files each format makes of an asset."""

import re
from pathlib import Path

import numpy as np
import torch

from morphlight.export.asset import Asset
from morphlight.export.glb import WHITE_LUX, as_glb
from morphlight.export.wavefront import as_mtl, as_obj
from morphlight.io.images import as_png
from morphlight.io.meshes import Mesh
from morphlight.io.whole import write_whole


def save_asset(asset: Asset, path: str | Path, *, lux: float = WHITE_LUX, overwrite: bool = False) -> list[Path]:
    """Write a .glb, a .ply, or an .obj with its material and texture beside it, and return the files."""
    files = {Path(path).with_name(name): content for name, content in encode(asset, Path(path).name, lux).items()}
    if not overwrite and (taken := [file for file in files if file.exists()]):
        raise FileExistsError(f"{taken[0]} exists. Choose another name, or pass overwrite=True.")
    for file, content in files.items():
        write_whole(file, content)
    return list(files)


def file_names(name: str) -> list[str]:
    """Return the name of a mesh file, and those of the files that go with it."""
    suffix = Path(name).suffix.lower()
    if suffix not in (".obj", ".ply", ".glb"):
        raise ValueError(f"Cannot save a head as {name}: the name must end in .obj, .ply or .glb.")
    # In an OBJ file, a space would end a name and # would start a comment.
    stem = re.sub(r"[\s#]", "_", Path(name).stem)
    return [name, f"{stem}.mtl", f"{stem}-texture.png"] if suffix == ".obj" else [name]


def encode(asset: Asset, name: str, lux: float = WHITE_LUX) -> dict[str, bytes]:
    """Return the content of each of `file_names`."""
    _, *beside = file_names(name)
    if beside:
        material, texture = beside
        texts = {name: as_obj(asset.face, material), material: as_mtl(texture)}
        return {texture: as_png(asset.texture)} | {
            file: text.encode(errors="surrogateescape") for file, text in texts.items()
        }
    return {name: as_glb(asset, lux) if name.lower().endswith(".glb") else _coloured(asset).encoded("ply")}


def _coloured(asset: Asset) -> Mesh:
    model, texture = asset.face.renderer.model, torch.from_numpy(np.array(asset.texture)).permute(2, 0, 1) / 255
    colours = model.vertex_colours(texture[None])[0]
    return Mesh(asset.face.vertices[0].numpy(), model.triangles.numpy(), colours.numpy())
