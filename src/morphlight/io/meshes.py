"""Coloured meshes, and their files."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int


@dataclass(frozen=True)
class Mesh:
    """A head in its own frame, in millimetres, with its sRGB albedo at each vertex."""

    vertices: Float[np.ndarray, "V 3"]
    triangles: Int[np.ndarray, "F 3"]
    colours: Float[np.ndarray, "V 3"]

    def save(self, path: str | Path) -> None:
        """Write an OBJ or PLY file in millimetres, or a GLB file in metres."""
        path = Path(path)
        suffix = path.suffix.lower()
        if suffix == ".obj":
            path.write_text(self.as_obj())
        elif suffix in (".ply", ".glb"):
            # Imported here because it is slow to load, and most runs write only OBJ.
            import trimesh

            # glTF wants its vertex colours linear.
            linear = trimesh.visual.color.srgb_to_linear(self.colours)
            scale, colours = (1e-3, linear) if suffix == ".glb" else (1, self.colours)
            trimesh.Trimesh(self.vertices * scale, self.triangles, vertex_colors=colours, process=False).export(path)
        else:
            raise ValueError(f"Cannot save a mesh as {path.name}: the name must end in .obj, .ply or .glb.")

    def as_obj(self) -> str:
        """Return the text of an OBJ file, with a colour after each vertex."""
        numbers = np.hstack([self.vertices, self.colours]).ravel().tolist()
        vertices = "v %.3f %.3f %.3f %.3f %.3f %.3f\n" * len(self.vertices) % tuple(numbers)
        return (
            "# millimetres; +x to the person's left, +y up, +z out of the face\n"
            + vertices
            + _face_lines(self.triangles.astype(np.int64).tobytes())
        )


@lru_cache(maxsize=2)
def _face_lines(triangles: bytes) -> str:
    corners = np.frombuffer(triangles, np.int64) + 1
    return "f %d %d %d\n" * (len(corners) // 3) % tuple(corners.tolist())
