"""A textured head as OBJ and MTL."""

import numpy as np
from jaxtyping import Shaped

from morphlight.export.parts import triangle_groups
from morphlight.fit.face import Face
from morphlight.geometry.mesh import vertex_normals
from morphlight.io.meshes import OBJ_HEADING


def as_obj(face: Face, material_file: str) -> str:
    """Return the head with its expression, in the model's own order of vertices, and with a group for each part."""
    model = face.renderer.model
    corners = np.stack([model.triangles.numpy(), model.uv_triangles.numpy(), model.triangles.numpy()], -1) + 1
    groups = (
        f"g {name}\n" + _lines("f %d/%d/%d %d/%d/%d %d/%d/%d", corners[rows])
        for name, rows in triangle_groups(model).items()
    )
    return "".join(
        [
            f"{OBJ_HEADING}mtllib {material_file}\n",
            _lines("v %.3f %.3f %.3f", face.vertices[0].numpy()),
            _lines("vt %.6f %.6f", model.uvs.numpy()),
            _lines("vn %.4f %.4f %.4f", vertex_normals(face.vertices, model.triangles)[0].numpy()),
            "usemtl skin\n",
            *groups,
        ]
    )


def as_mtl(texture_file: str) -> str:
    """Return the material: the texture, with a faint highlight."""
    return f"newmtl skin\nKd 1 1 1\nKs 0.04 0.04 0.04\nNs 100\nillum 2\nmap_Kd {texture_file}\n"


def _lines(pattern: str, rows: Shaped[np.ndarray, "N *columns"]) -> str:
    return f"{pattern}\n" * len(rows) % tuple(rows.ravel().tolist())
