"""Coloured meshes, and their files."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import cast

import numpy as np
from jaxtyping import Float, Int

from morphlight.io.whole import write_whole

OBJ_HEADING = "# millimetres; +x to the person's left, +y up, +z out of the face\n"


@dataclass(frozen=True)
class Mesh:
    """A head in its own frame, in millimetres, with its sRGB albedo at each vertex."""

    vertices: Float[np.ndarray, "V 3"]
    triangles: Int[np.ndarray, "F 3"]
    colours: Float[np.ndarray, "V 3"]

    def save(self, path: str | Path) -> None:
        """Write an OBJ or PLY file in millimetres, or a GLB file in metres."""
        path = Path(path)
        if path.suffix.lower() not in (".obj", ".ply", ".glb"):
            raise ValueError(f"Cannot save a mesh as {path.name}: the name must end in .obj, .ply or .glb.")
        write_whole(path, self.encoded(path.suffix.lower()[1:]))

    def encoded(self, kind: str) -> bytes:
        """Return the content of an "obj", "ply" or "glb" file."""
        if kind == "obj":
            return self.as_obj().encode()
        # Imported here because it is slow to load, and most runs write only OBJ.
        import trimesh

        # glTF wants its vertex colours linear.
        linear = trimesh.visual.color.srgb_to_linear(self.colours)
        scale, colours = (1e-3, linear) if kind == "glb" else (1, self.colours)
        mesh = trimesh.Trimesh(self.vertices * scale, self.triangles, vertex_colors=colours, process=False)
        return cast(bytes, mesh.export(file_type=kind))

    def as_obj(self) -> str:
        """Return the text of an OBJ file, with a colour after each vertex."""
        numbers = np.hstack([self.vertices, self.colours]).ravel().tolist()
        vertices = "v %.3f %.3f %.3f %.3f %.3f %.3f\n" * len(self.vertices) % tuple(numbers)
        return OBJ_HEADING + vertices + _face_lines(self.triangles.astype(np.int64).tobytes())


@lru_cache(maxsize=2)
def _face_lines(triangles: bytes) -> str:
    corners = np.frombuffer(triangles, np.int64) + 1
    return "f %d %d %d\n" * (len(corners) // 3) % tuple(corners.tolist())
