"""Gives a fit's `native` coefficients to each model's own code, and measures how far its mesh lies from ours.

FLAME and GNM are the small files of tests/layouts.py, which their makers' loaders must open. ICT-FaceKit is real.
It needs `smplx`, and GNM's repository on PYTHONPATH, with what that imports, in Python 3.12 or later.
"""

import json
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import DATA, one_core, parser, print_table

import morphlight
from morphlight.settings.compose import compose
from morphlight.settings.models import ImportSettings
from morphlight.train.importers.importing import import_model

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import layouts

PHOTOS = sorted((DATA / "imm").glob("0[156]-[126]*.jpg"))
ICT_SCRIPT = """
import sys, numpy, face_model_io
model = face_model_io.load_face_model("../FaceXModel")
for file in sys.argv[1:]:
    model.from_coefficients(*face_model_io.read_coefficients(file))
    model.deform_mesh()
    numpy.save(file, model.get_deformed_mesh().points())
"""


def flame(folder, head):
    import smplx

    file = folder / "FLAME_NEUTRAL.pkl"
    file.write_bytes(pickle.dumps(layouts.flame_arrays(head), 2))
    points = {"lmk_face_idx": np.zeros(1), "lmk_b_coords": np.ones((1, 3)) / 3}
    (folder / "flame_static_embedding.pkl").write_bytes(pickle.dumps(points))
    theirs = smplx.FLAME(str(folder), num_betas=300, num_expression_coeffs=100)
    poses = {"neck_pose": "neck", "jaw_pose": "jaw", "leye_pose": "left_eye", "reye_pose": "right_eye"}

    def mesh(native):
        values = {"betas": native["identity"], "expression": native["expression"]}
        values |= {argument: native["joints"][joint] for argument, joint in poses.items()}
        return theirs(**{name: torch.tensor(each).float()[None] for name, each in values.items()}).vertices[0].numpy()

    return file, partial(map, mesh)


def gnm(folder, head, **changes):
    from gnm.shape.gnm_numpy import GNM

    np.savez(file := folder / "gnm_head.npz", **layouts.gnm_arrays(head) | changes)
    theirs = GNM.from_custom_file(file)

    def mesh(native):
        rotations = np.stack([native["joints"][name] for name in theirs.joint_names])
        return theirs(*map(np.float32, (native["identity"], native["expression"], rotations)))

    return file, partial(map, mesh)


def ict(kit, python):
    """Its scripts need OpenMesh, which has no wheel, so they run in a Python of their own."""

    def meshes(natives):
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{number}.json") for number in range(len(natives))]
            for file, native in zip(files, natives, strict=True):
                values = {f"{kind}_coefficients": native[kind].tolist() for kind in ("identity", "expression")}
                file.write_text(json.dumps(values))
            subprocess.run([python, "-c", ICT_SCRIPT, *files], cwd=kit / "Scripts", check=True, capture_output=True)
            return [np.load(f"{file}.npy") for file in files]

    return kit, meshes


def gaps(file, meshes):
    """Return the largest distance in the camera frame, in millimetres, on the eyeballs and on the rest."""
    model = import_model(file, compose(ImportSettings))
    fitter, source, distances = morphlight.Fitter(model=model, device="cpu"), model.info.native, []
    faces = [fitter.fit(photo)[0] for photo in PHOTOS]
    natives = [face.native for face in faces]
    for face, native, mesh in zip(faces, natives, meshes(natives), strict=True):
        theirs = (mesh[source.vertices] @ native["rotation"].T + native["translation"]) * source.unit_mm
        distances.append(np.linalg.norm(theirs - face.scene.camera.transform(face.vertices)[0].numpy(), axis=1))
    worst, eyes = np.max(distances, 0), model.region("eyes").numpy() > 0.5
    return [source.model, f"{worst[~eyes].max():.3f}", f"{worst[eyes].max():.3f}"]


@torch.no_grad()
def main():
    arguments = parser(__doc__)
    arguments.add_argument("--ict", type=Path, required=True, help="its repository")
    arguments.add_argument("--ict-python", default=sys.executable, help="one that can import openmesh")
    options = arguments.parse_args()
    one_core()
    head = layouts.Head(morphlight.load_model())
    with tempfile.TemporaryDirectory() as folder:
        rows = [gaps(*write(Path(folder), head)) for write in (flame, gnm)]
        rows.append(["GNM Head, with angles about its bones", *gaps(*gnm(Path(folder), head, **layouts.GNM_BONES))[1:]])
    rows.append(gaps(*ict(options.ict, options.ict_python)))
    print_table([f"The worst vertex of {len(PHOTOS)} fits", "Head, mm", "Eyeballs, mm"], rows)


if __name__ == "__main__":
    main()
