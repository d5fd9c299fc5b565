"""Small files in other makers' layouts, made from the default head. Each writer follows its maker's own loader."""

import json
import pickle
import sys
from types import ModuleType
from unittest import mock

import h5py
import numpy as np
from scipy import sparse
from scipy.io import savemat
from scipy.spatial.transform import Rotation

TILT, SHIFT, GROWTH = Rotation.from_euler("x", 6, degrees=True).as_matrix(), np.array([0, 20.0, 60]), 1.05


class Head:
    """The default model in another frame and size, in millimetres, with only some of its regions."""

    def __init__(self, model, keep=None):
        triangles = model.triangles.numpy()
        triangles = triangles if keep is None else triangles[keep.numpy()[triangles].all(1)]
        self.rows, triangles = np.unique(triangles, return_inverse=True)
        self.triangles, self.names = triangles.reshape(-1, 3), model.info.expression_names
        self.mean, self.identity, self.units = (
            GROWTH * values.double().numpy()[..., self.rows, :] @ TILT.T
            for values in (model.mean_shape, model.identity_basis[:12], model.expression_basis)
        )
        self.mean += SHIFT
        self.regions = {name: model.region(name).numpy()[self.rows] > 0.5 for name in model.info.region_names}
        textures = np.concatenate([model.mean_albedo[None], model.albedo_basis[:5]])
        self.colours = model.vertex_colours(model.mean_albedo.new_tensor(textures)).double().numpy()[:, self.rows]
        self.eyes = [self.regions["eyes"] & (side * self.mean[:, 0] > 0) for side in (1, -1)]

    def unit(self, name):
        return self.units[self.names.index(name)]

    def mixed_units(self, but=()):
        """Statistical modes: the units' principal components, with the eyeballs left to their joints."""
        units = self.units[[not name.startswith(but) for name in self.names]] * ~self.regions["eyes"][:, None]
        _, sizes, modes = np.linalg.svd(units.reshape(len(units), -1), full_matrices=False)
        return (0.4 * sizes[:, None] * modes).reshape(units.shape)


def flame_arrays(head):
    count, opening = len(head.mean), np.linalg.norm(head.unit("jawOpen"), axis=1)
    hinge = np.linalg.norm((head.mean - head.mean[head.regions["ears"]].mean(0))[:, 1:], axis=1)
    jaw = np.clip(opening / hinge / 0.33, 0, 1) * ~head.regions["eyes"]
    weights = np.stack([0 * jaw, 1 - jaw - head.regions["eyes"], jaw, *head.eyes], 1)
    regressor = np.stack([head.regions["neck"], head.regions["neck"], head.regions["ears"], *head.eyes])
    shapedirs = np.concatenate([head.identity, np.zeros((288, count, 3)), head.mixed_units("jawOpen")])
    shapedirs = np.concatenate([shapedirs, np.zeros((400 - len(shapedirs), count, 3))])
    # Only the jaw has correctives: they puff the cheeks as it turns.
    posedirs = np.zeros((count, 3, 36))
    posedirs[..., 9 + 5] = 0.5 * head.unit("cheekPuff")
    return {
        "v_template": head.mean / 1000,
        "f": head.triangles.astype(np.uint32),
        "shapedirs": shapedirs.transpose(1, 2, 0) / 1000,
        "posedirs": posedirs / 1000,
        "weights": weights,
        "J_regressor": sparse.csc_matrix(regressor / regressor.sum(1, keepdims=True)),
        "kintree_table": np.array([[2**32 - 1, 0, 1, 1, 1], range(5)]),
        "bs_style": "lbs",
    }


def write_flame(path, arrays, protocol=2):
    """As in the 2020 release, shapedirs is a chumpy object."""
    module = ModuleType("chumpy.ch")
    module.Ch = type("Ch", (), {"__module__": "chumpy.ch"})
    wrapped = module.Ch()
    wrapped.x, wrapped._dirty_vars = arrays["shapedirs"], set()
    with mock.patch.dict(sys.modules, {"chumpy": ModuleType("chumpy"), "chumpy.ch": module}):
        path.write_bytes(pickle.dumps(arrays | {"shapedirs": wrapped}, protocol))
    return path


def flame_vertices(arrays, betas, pose):
    """FLAME's own function, with the whole chain of joints, in metres."""
    shaped = arrays["v_template"] + arrays["shapedirs"] @ betas
    joints, turns = arrays["J_regressor"] @ shaped, Rotation.from_rotvec(pose).as_matrix()
    shaped = shaped + arrays["posedirs"] @ (turns[1:] - np.eye(3)).ravel()
    chain = []
    for row, parent in enumerate(arrays["kintree_table"][0]):
        local = np.eye(4)
        local[:3, :3], local[:3, 3] = turns[row], joints[row] - turns[row] @ joints[row]
        chain.append(chain[parent] @ local if row else local)
    return np.einsum("vj,jab,vb->va", arrays["weights"], chain, np.c_[shaped, np.ones(len(shaped))])[:, :3]


# What makes a GNM file take each joint's angles about axes of its own.
GNM_BONES = {
    "rotation_frame": "bone_aligned",
    "bone_aligned_template_joint_orientations": np.eye(3)[[[0, 1, 2], [0, 1, 2], [1, 2, 0], [2, 0, 1]]],
}


def gnm_arrays(head):
    groups = {"left_eye": head.eyes[0], "right_eye": head.eyes[1], "mouth_sock": head.regions["mouth_interior"]}
    groups |= {name: head.regions[name] for name in ("skin", "teeth", "tongue")}
    centres = [SHIFT - [0, 90, 60], SHIFT - [0, 30, 70], *(head.mean[eye].mean(0) - [0, 0, 7] for eye in head.eyes)]
    # No importer reads the empty arrays, but GNM's own loader wants them all.
    unused = "quads quad_uvs triangle_uvs mirror_indices joint_regressor bone_aligned_template_joint_orientations"
    return {
        **dict.fromkeys(unused.split(), np.zeros(0)),
        "version": "3.0",
        "variant": "head",
        "identity_names": [f"head_{mode:03}" for mode in range(len(head.identity))],
        "expression_names": [f"lower_face_region_{mode:03}" for mode in range(len(head.units))],
        "mesh_component_names": ["skin", "left_eye", "right_eye"],
        "joint_identity_basis": np.stack(
            [0 * head.identity[:, 0]] * 2 + [head.identity[:, eye].mean(1) / 1000 for eye in head.eyes], 1
        ),
        "template_vertex_positions": head.mean / 1000,
        "vertex_identity_basis": head.identity / 1000,
        "expression_basis": head.mixed_units() / 1000,
        "triangles": head.triangles.astype(np.int32),
        "vertex_groups": np.stack(list(groups.values())).astype(np.float32),
        "vertex_group_names": list(groups),
        "joint_names": ["neck", "head", "left_eye", "right_eye"],
        "joint_parent_indices": [-1, 0, 1, 1],
        "template_joint_positions": np.array(centres) / 1000,
        "skinning_weights": np.stack([0 * head.eyes[0], ~head.regions["eyes"], *head.eyes]).astype(np.float32),
        "pose_correctives_regressor": np.zeros((36, head.mean.size), np.float32),
    }


def _orthonormal(modes):
    """Return columns of unit length, and their standard deviations."""
    columns = modes.reshape(len(modes), -1).T
    return columns / np.linalg.norm(columns, axis=0), np.linalg.norm(columns, axis=0)


def write_basel_2009(path, head):
    arrays = {"tl": head.triangles[:, ::-1] + 1.0}
    for kind, mean, modes, unit in [
        ("shape", head.mean, head.identity, 1000),
        ("tex", head.colours[0], head.colours[1:], 255),
    ]:
        basis, spreads = _orthonormal(modes * unit)
        arrays |= {f"{kind}MU": mean.reshape(-1, 1) * unit, f"{kind}PC": basis, f"{kind}EV": spreads[:, None]}
    savemat(path, {name: values.astype(np.float32) for name, values in arrays.items()}, do_compression=True)
    return path


def write_basel_2017(path, head, version=(0, 9)):
    """The columns are not of unit length: as in a model that was cut down, or scaled as before version 0.9."""
    smile = 0.1 * head.unit("mouthSmileLeft")
    models = {
        "shape": (head.mean - smile, head.identity),
        "expression": (smile, head.units[:8]),
        "color": (head.colours[0], head.colours[1:]),
    }
    with h5py.File(path, "w") as file:
        file["shape/representer/cells"] = head.triangles.T.astype(np.uint32)
        for kind, (mean, modes) in models.items():
            basis, spreads = _orthonormal(modes)
            basis, spreads = (basis * 0.8, spreads / 0.8) if version else (basis * spreads, spreads)
            if version:
                file[f"{kind}/version/majorVersion"], file[f"{kind}/version/minorVersion"] = np.int32(version)
            for name, values in {"mean": mean.ravel(), "pcaBasis": basis, "pcaVariance": spreads**2}.items():
                file[f"{kind}/model/{name}"] = values.astype(np.float32)
    return path


ICT_EXPRESSIONS = ["browInnerUp_L", "browInnerUp_R", "eyeBlink_L", "jawOpen", "mouthSmile_R"]


def write_ict(folder, head, landmarks):
    brows, left = head.unit("browInnerUp"), head.mean[:, :1] > 0
    moves = [brows * left, brows * ~left, *map(head.unit, ["eyeBlinkLeft", "jawOpen", "mouthSmileRight"])]
    files = {"generic_neutral_mesh": 0, **dict(zip(ICT_EXPRESSIONS, moves, strict=True))}
    files |= {f"identity{number:03}": mode for number, mode in enumerate(head.identity[:4])}
    material = np.full(len(head.triangles), "M_Face", object)
    for name, region in {"M_ScleraLeft": "eyes", "M_Teeth": "teeth", "M_GumsTongue": "tongue"}.items():
        material[head.regions[region][head.triangles].all(1)] = name
    faces = "".join(
        f"usemtl {name}\n" + "".join(f"f {a}/1 {b}/1 {c}/1\n" for a, b, c in head.triangles[material == name] + 1)
        for name in dict.fromkeys(material)
    )
    folder.mkdir(parents=True)
    for name, move in files.items():
        points = "".join(f"v {x:.6f} {y:.6f} {z:.6f}\n" for x, y, z in ((head.mean + move) / 10).tolist())
        (folder / f"{name}.obj").write_text(f"{points}vt 0 0\n{faces}")
    index = {"expressions": ICT_EXPRESSIONS, "idx_to_landmark_verts": landmarks, "incompatibilities": []}
    (folder / "vertex_indices.json").write_text(json.dumps(index))
    return folder
