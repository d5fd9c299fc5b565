"""FLAME 2020, 2023 and 2023 Open: one pickle, in metres."""

from pathlib import Path

import torch

from morphlight.model.file import ModelError
from morphlight.train.importers.pickles import PickledArrays
from morphlight.train.importers.source import Arrays, Joint, Part, Source

_TERMS = """FLAME (Li, Bolkart, Black, Li & Romero 2017), Max Planck Institute for Intelligent Systems.
Licence: that of your download. FLAME 2023 Open is CC BY 4.0; the other releases have terms of their own."""
_MM, _IDENTITY_MODES = 1000.0, 300
_JOINTS = ("global", "neck", "jaw", "left_eye", "right_eye")


def read_flame(path: Path) -> Source:
    """Read a model such as generic_model.pkl or flame2023.pkl."""
    arrays = Arrays(PickledArrays(path.read_bytes()))
    mean = arrays.numbers("v_template", "vertices", 3) * _MM
    modes = arrays.numbers("shapedirs", "vertices", 3, "modes").permute(2, 0, 1) * _MM
    if len(modes) <= _IDENTITY_MODES:
        raise ModelError(f"shapedirs has {len(modes)} modes, where FLAME has {_IDENTITY_MODES} and then expressions.")
    if arrays.indexes("kintree_table", 2, len(_JOINTS))[0, 1:].tolist() != [0, 1, 1, 1]:
        raise ModelError("its joints are not FLAME's: a neck that carries the jaw and the eyes.")
    identity, expression = modes[:_IDENTITY_MODES], modes[_IDENTITY_MODES:]
    weights = arrays.numbers("weights", "vertices", len(_JOINTS))
    regressor = arrays.numbers("J_regressor", len(_JOINTS), "vertices")
    # The global rotation has none.
    correctives = arrays.numbers("posedirs", "vertices", 3, 36).permute(2, 0, 1).unflatten(0, (4, 9)) * _MM
    joints: dict[str, Joint | None] = {"neck": None}
    for row, name in enumerate(_JOINTS[2:], 2):
        joints[name] = Joint(regressor[row] @ mean, weights[:, row], regressor[row] @ expression, correctives[row - 1])
    parts = torch.where(weights[:, 3:].sum(1) > 0.9, Part.EYES, Part.SKIN)
    triangles = arrays.indexes("f", "triangles", 3)
    return Source("FLAME", _TERMS, _MM, mean, triangles, parts, identity, expression, joints=joints)
