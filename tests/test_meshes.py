import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

from morphlight.io.meshes import Mesh

MESH = Mesh(
    np.array([[0, 0, 0], [100.125, 0, 0], [0, -80.5, 0], [0, 0, 60]], np.float32),
    np.array([[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]]),
    np.array([[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0.5], [0.2, 0.4, 0.8]], np.float32),
)


@pytest.mark.parametrize("name", ["head.obj", "head.ply", "José (1).OBJ", "head.PLY"])
def test_obj_and_ply_are_in_millimetres_and_srgb(tmp_path, name):
    MESH.save(str(tmp_path / name))
    loaded = trimesh.load_mesh(tmp_path / name, process=False)
    assert_allclose(loaded.vertices, MESH.vertices, atol=1e-3)
    assert_array_equal(loaded.faces, MESH.triangles)
    assert_allclose(loaded.visual.vertex_colors[:, :3], MESH.colours * 255, atol=0.51)


def test_glb_is_in_metres_and_linear_rgb(tmp_path):
    MESH.save(tmp_path / "head.glb")
    loaded = trimesh.load_mesh(tmp_path / "head.glb", process=False)
    assert_allclose(loaded.vertices, MESH.vertices / 1000, atol=1e-6)
    assert_array_equal(loaded.faces, MESH.triangles)
    assert_allclose(loaded.visual.vertex_colors[2:, :3] / 255, [[0.214] * 3, [0.033, 0.133, 0.604]], atol=0.003)


def test_unknown_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\.obj, \.ply or \.glb"):
        MESH.save(tmp_path / "head.stl")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", ["obj", "ply"])
def test_saved_face_lands_on_its_landmarks(face, model, tmp_path, suffix):
    face.save(tmp_path / f"face.{suffix}")
    mesh = trimesh.load_mesh(tmp_path / f"face.{suffix}", process=False)
    corners = mesh.triangles[model.landmark_triangle.numpy()]
    points = np.einsum("nk,nkc->nc", model.landmark_weights.numpy(), corners)
    projected = (points @ face.rotation.T + face.translation) @ face.intrinsics.T
    assert_allclose(projected[:, :2] / projected[:, 2:], face.landmarks, atol=0.01)
    assert mesh.face_normals[model.landmark_triangle[30], 2] > 0.5
