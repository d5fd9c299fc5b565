"""Learns shape and albedo from raw scans (thesis section 2.1): register, align, and find the principal modes."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from morphlight.io.meshes import Mesh
from morphlight.io.whole import write_whole
from morphlight.model.file import load_model, save_model
from morphlight.model.morphable import MorphableModel
from morphlight.model.pca import pca
from morphlight.render.texels import texel_fragments
from morphlight.settings.compose import to_yaml
from morphlight.settings.models import ScanSettings
from morphlight.train import identity
from morphlight.train.errors import TrainingError
from morphlight.train.merits import merits
from morphlight.train.registration.register import register
from morphlight.train.registration.scan import SCAN_SUFFIXES, read_scan
from morphlight.train.scan_albedo import scan_texture, with_texture_size
from morphlight.train.sheet import mode_sheet

REGISTERED = "registered"
_FEWEST = 3
# A mode with less of the first one's variance than this is rounding.
_NEGLIGIBLE = 1e-7


def scan_files(paths: Sequence[Path], folder: Path | None = None) -> list[Path]:
    """List the scans in files and folders, but for those that an earlier training left in `folder`."""
    if missing := [path for path in paths if not path.exists()]:
        raise TrainingError(f"There is nothing at {missing[0]}.")
    files: dict[Path, Path] = {}
    for path in paths:
        inside = (file for file in path.rglob("[!.]*") if file.suffix.lower() in SCAN_SUFFIXES and file.is_file())
        files |= {file.resolve(): file for file in (sorted(inside) if path.is_dir() else [path])}
    kept = [file for real, file in files.items() if not (folder and real.parent == (folder / REGISTERED).resolve())]
    if len(kept) < _FEWEST:
        raise TrainingError(f"Training needs at least {_FEWEST} scans ({', '.join(SCAN_SUFFIXES)}), not {len(kept)}.")
    return kept


def train_on_scans(
    files: Sequence[Path], folder: Path, settings: ScanSettings, warn: Callable[[str], None]
) -> tuple[Path, int]:
    """Write a model and its logs. Return its file and the number of scans used; `warn` hears of the others."""
    default = load_model()
    model = with_texture_size(default, settings.texture_size)
    (folder / REGISTERED).mkdir(parents=True, exist_ok=True)
    for earlier in (folder / REGISTERED).glob("[0-9][0-9][0-9][0-9]-*.obj"):
        earlier.unlink()
    (folder / "config.yaml").write_text(to_yaml(settings))
    heads, textures = [], []
    notes: list[dict[str, object]] = []
    for number, file in enumerate(tqdm(files, "Registering", unit=" scans", disable=None, leave=False)):
        try:
            registration = register(read_scan(file), model, settings.registration)
            texture = scan_texture(model, registration)
        except Exception as error:  # one scan must not lose the work on the others
            message = str(error) if isinstance(error, TrainingError) else f"it raised {error!r}."
            warn(f"{file} is left out: {message}")
            notes.append({"source": str(file.absolute()), "message": message})
            continue
        heads.append(
            registration.vertices.float() - torch.tensordot(registration.expression.float(), model.expression_basis, 1)
        )
        textures += [] if texture is None else [texture]
        colours = model.vertex_colours((model.mean_albedo if texture is None else texture)[None])[0].clamp(0, 1)
        mesh = f"{REGISTERED}/{number:04}-{file.stem[:50]}.obj"
        Mesh(registration.vertices.numpy(), model.triangles.numpy(), colours.numpy()).save(folder / mesh)
        facts = {"mesh": mesh, "distance_mm": round(registration.distance_mm, 3), "coloured": texture is not None}
        notes.append({"source": str(file.absolute()), **facts})
    write_whole(folder / "scans.json", json.dumps(notes, indent=1).encode())
    if len(heads) < _FEWEST:
        raise TrainingError(f"Only {len(heads)} of the scans could be registered, and training needs {_FEWEST}.")

    model, curves = learned(model, torch.stack(heads), textures, settings)
    model.info = replace(model.info, name=settings.name, card=_card(default, settings, len(heads), len(textures)))
    save_model(model, folder / "model.safetensors")
    sheet = mode_sheet(model)
    sheet.save(folder / "modes.png")
    with SummaryWriter(folder / "tensorboard", purge_step=0) as log:
        log.add_image("modes", np.asarray(sheet), dataformats="HWC")
        for title, values in curves.items():
            for modes, value in enumerate(values.tolist(), 1):
                log.add_scalar(title, value, modes)
    return folder / "model.safetensors", len(heads)


def learned(
    model: MorphableModel, heads: Float[Tensor, "N V 3"], textures: Sequence[Tensor], settings: ScanSettings
) -> tuple[MorphableModel, dict[str, Tensor]]:
    """Return the model of registered heads and textures, and its merits. Too few textures leave the albedo as it is."""
    regions = dict(zip(model.info.region_names, model.region_weights, strict=True))
    importance = identity.importance_of(model.mean_shape, model.triangles, regions)
    learn_shape = partial(_shape_model, model, importance, settings)
    mean, basis, symmetric = learn_shape(heads)
    tensors = {"mean_shape": mean, "identity_basis": basis, "identity_symmetric": symmetric}
    found = merits(heads, (importance / importance.sum())[:, None], lambda some: learn_shape(some)[:2])
    curves = {f"shape/{name}": values for name, values in found.items()}
    if len(textures) >= _FEWEST:
        texels = texel_fragments(model, settings.texture_size)
        sampling = texels.as_image(texels.interpolate(regions["sampling"][None, :, None], model.triangles))[0].clamp(
            min=0
        )
        shares = sampling / sampling.sum() / 3

        def learn_albedo(some: Tensor) -> tuple[Tensor, Tensor]:
            # The atlas is mirror-symmetric, so each face gives a second.
            mean, basis, variances = pca(torch.cat([some, some.flip(-1)]), settings.albedo_modes, importance=shares)
            return mean, basis[variances >= _NEGLIGIBLE * variances[0]]

        samples = torch.stack(list(textures))
        tensors["mean_albedo"], tensors["albedo_basis"] = learn_albedo(samples)
        curves |= {f"albedo/{name}": values for name, values in merits(samples, shares, learn_albedo).items()}
    return model.replace(**tensors), curves


def _shape_model(
    model: MorphableModel, importance: Float[Tensor, " V"], settings: ScanSettings, heads: Float[Tensor, "N V 3"]
) -> tuple[Float[Tensor, "V 3"], Float[Tensor, "K V 3"], Tensor]:
    mirror = identity.mirror_of(model.mean_shape.numpy())
    mean = (heads.mean(0) + identity.mirrored(heads.mean(0), mirror)) / 2
    factors = torch.cat([(heads - mean) / len(heads) ** 0.5, model.identity_basis * settings.kept_prior**0.5])
    basis, symmetric, variances = identity.identity_modes(factors, mirror, importance, settings.identity_modes)
    real = variances >= _NEGLIGIBLE * variances[0]
    return mean, basis[real], symmetric[real]


def _card(default: MorphableModel, settings: ScanSettings, heads: int, textures: int) -> str:
    albedo = f"from {textures} of them" if textures >= _FEWEST else "carried over, as too few of them have colour"
    return (
        f"Trained on {heads} scans by `morphlight model train`. The albedo is {albedo}.\n"
        f"Licence: {settings.licence}.\n\n"
        f"The mesh, expressions, landmarks, regions and all that the scans don't show are from {default.info.name} "
        f"(SHA-256 {default.info.digest[:16]}). Its card follows.\n\n{default.info.card}"
    )
