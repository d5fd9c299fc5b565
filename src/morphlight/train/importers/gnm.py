"""GNM Head: one NumPy archive, in metres."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
import torch

from morphlight.model.file import ModelError, check_size
from morphlight.train.importers.source import Arrays, Joint, Part, Source

_TERMS = "GNM Head, Google LLC (github.com/google/GNM).\nLicence: Apache-2.0."
_MM = 1000.0
# Later groups win. Some have an older name too. The cornea is transparent, and lies over a whole inner eyeball.
_GROUPS = {
    Part.MOUTH_INTERIOR: ("mouth_sock", "upper_teeth_and_gums", "lower_teeth_and_gums"),
    Part.TEETH: ("teeth", "upper_teeth", "lower_teeth"),
    Part.TONGUE: ("tongue",),
    Part.EYES: ("left_eye", "right_eye"),
    Part.UNSEEN: ("eye_exteriors", "eyeball_exterior"),
}


def read_gnm(path: Path) -> Source:
    """Read gnm_head.npz."""
    with ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as contents:
        arrays = Arrays(contents)
        mean = arrays.numbers("template_vertex_positions", "vertices", 3) * _MM
        identity = arrays.numbers("vertex_identity_basis", "identity modes", "vertices", 3) * _MM
        expression = arrays.numbers("expression_basis", "expressions", "vertices", 3) * _MM
        triangles = arrays.indexes("triangles", "triangles", 3)
        groups = arrays.numbers("vertex_groups", "groups", "vertices")
        group_names, names = arrays.names("vertex_group_names", "groups"), arrays.names("joint_names", "joints")
        centres = arrays.numbers("template_joint_positions", "joints", 3) * _MM
        weights = arrays.numbers("skinning_weights", "joints", "vertices")
        parents = arrays.indexes("joint_parent_indices", "joints").tolist()[1:]
        correctives = arrays.numbers("pose_correctives_regressor", 9 * len(names), 3 * len(mean)) * _MM
        axes = torch.eye(3).expand(len(names), 3, 3)
        if str(contents.get("rotation_frame")) == "bone_aligned":
            axes = arrays.numbers("bone_aligned_template_joint_orientations", "joints", 3, 3)
    if not {"left_eye", "right_eye"} <= set(names):
        raise ModelError("it has no joints for the eyes, so it is not GNM's head.")
    parts = torch.full((len(mean),), Part.SKIN)
    for part, wanted in _GROUPS.items():
        parts[(groups[[name in wanted for name in group_names]] > 0.5).any(0)] = part
    shifts, correctives = torch.zeros(len(expression), 3), correctives.view(len(names), 9, len(mean), 3)
    joints = {
        name: None if row in parents else Joint(centres[row], weights[row], shifts, correctives[row], axes[row])
        for row, name in enumerate(names)
    }
    return Source("GNM Head", _TERMS, _MM, mean, triangles, parts, identity, expression, joints=joints)
