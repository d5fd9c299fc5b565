"""The Basel Face Models: 2009's MATLAB file, in micrometres, and the HDF5 files of 2017 and 2019, in millimetres."""

import math
from pathlib import Path

import h5py
import numpy as np
import torch
from jaxtyping import Float
from scipy.io import loadmat, whosmat
from torch import Tensor
from torch.nn import functional

from morphlight.model.file import ModelError, check_size
from morphlight.train.importers.source import Arrays, Part, Source

_TERMS = "The Basel Face Model ({}), University of Basel.\nLicence: that of your download, from the University."
_MATLAB_NAMES = ["tl", *(kind + part for kind in ("shape", "tex") for part in ("MU", "PC", "EV"))]
_CELLS = "shape/representer/cells"
_KINDS = ("shape", "color", "expression")
_VERSION = ("version/majorVersion", "version/minorVersion")
_HDF5_NAMES = [
    _CELLS,
    *(f"{kind}/{part}" for kind in _KINDS for part in ("model/mean", "model/pcaBasis", "model/pcaVariance", *_VERSION)),
]


def read_basel_2009(path: Path) -> Source:
    """Read 01_MorphableModel.mat, which has no expressions."""
    wanted = [(name, shape, kind) for name, shape, kind in whosmat(path) if name in _MATLAB_NAMES]
    check_size(sum(8 * math.prod(shape) for _, shape, _ in wanted))
    # The size of a cell or a structure says nothing of what it holds.
    plain = [name for name, _, kind in wanted if kind in ("single", "double") or "int" in kind]
    arrays = Arrays(loadmat(path, variable_names=plain))

    def model(kind: str) -> Float[Tensor, "1+K V 3"]:
        mean, basis = arrays.numbers(f"{kind}MU", "values", 1), arrays.numbers(f"{kind}PC", "values", kind)
        return _stacked(mean[:, 0], basis * arrays.numbers(f"{kind}EV", kind, 1)[:, 0])

    shape, colours = model("shape") / 1000, model("tex") / 255
    triangles = (arrays.indexes("tl", "triangles", 3) - 1).flip(1)
    parts, terms = torch.full(shape.shape[1:2], Part.SKIN), _TERMS.format("Paysan et al. 2009")
    return Source("BFM 2009", terms, 1e-3, shape[0], triangles, parts, shape[1:], shape[:0], colours=colours)


def read_basel_2017(path: Path) -> Source:
    """Read a file such as model2017-1_bfm_nomouth.h5 or model2019_fullHead.h5."""
    with h5py.File(path, "r") as file:
        datasets = {name: dataset for name in _HDF5_NAMES if (dataset := _own_dataset(file, name)) is not None}
        check_size(sum(math.prod(dataset.shape) * dataset.dtype.itemsize for dataset in datasets.values()))
        arrays = Arrays({name: dataset[()] for name, dataset in datasets.items()})
        versions = {
            kind: tuple(dataset[()].item() for part in _VERSION if (dataset := datasets.get(f"{kind}/{part}")))
            for kind in _KINDS
        }

    def model(kind: str) -> Float[Tensor, "1+K V 3"]:
        mean, basis = (
            arrays.numbers(f"{kind}/model/mean", "values"),
            arrays.numbers(f"{kind}/model/pcaBasis", "values", kind),
        )
        variances = arrays.numbers(f"{kind}/model/pcaVariance", kind)
        if (variances < 0).any():
            raise ModelError(f"{kind}/model/pcaVariance holds negative numbers.")
        # Before version 0.9 of the format, columns came scaled. Since then they count as they are, and those of a
        # model that was cut down to the face are shorter than 1.
        if versions[kind] < (0, 9):
            basis = functional.normalize(basis, dim=0)
        return _stacked(mean, basis * variances.sqrt())

    shape, colours = model("shape"), model("color")
    expression = model("expression") if any("expression" in name for name in datasets) else 0 * shape[:1]
    triangles = arrays.indexes(_CELLS, 3, "triangles").T
    parts, terms = torch.full(shape.shape[1:2], Part.SKIN), _TERMS.format("Gerig et al. 2018")
    mean = shape[0] + expression[0]
    return Source("BFM 2017/2019", terms, 1.0, mean, triangles, parts, shape[1:], expression[1:], colours=colours)


def _stacked(mean: Float[Tensor, " values"], basis: Float[Tensor, "values K"]) -> Float[Tensor, "1+K V 3"]:
    if len(mean) % 3:
        raise ModelError("its mean doesn't hold three numbers for each vertex.")
    return torch.cat([mean[None], basis.T]).unflatten(1, (-1, 3))


def _own_dataset(file: h5py.File, name: str) -> h5py.Dataset | None:
    """Return a dataset of numbers, unless it is missing. HDF5 can point into other files, which are not to be read."""
    node = file
    for step in name.split("/"):
        link = node.get(step, getlink=True) if isinstance(node, h5py.Group) else None
        if link is None:
            return None
        if not isinstance(link, h5py.HardLink):
            raise ModelError(f"{name} is a link to somewhere else.")
        node = node[step]
    if (
        not isinstance(node, h5py.Dataset)
        or node.external
        or node.is_virtual
        or not np.issubdtype(node.dtype, np.number)
    ):
        raise ModelError(f"{name} is not an array of numbers inside the file.")
    return node
