"""Reduces any fitted light to one lamp and ambient light, which is all that other programs can be told."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.optimize import nnls

from morphlight.fit.face import Face
from morphlight.geometry.mesh import vertex_normals
from morphlight.render.colour import luma

TOWARDS_CAMERA = (0.0, 0.0, -1.0)
_STRONGEST = 1.5


@dataclass(frozen=True)
class Lamp:
    """``shading = ambient + colour max(normal · direction, 0)``, in linear RGB and the camera frame."""

    direction: Float[np.ndarray, " 3"]
    colour: Float[np.ndarray, " 3"]
    ambient: Float[np.ndarray, " 3"]


def main_lamp(face: Face) -> Lamp:
    """Keep the fitted direction, and find the strengths that best give the shading of the face.

    The face's mean shading comes out as white of strength 1, since the texture already holds the photo's exposure.
    """
    model, direction = face.renderer.model, np.array(face.light["direction"] or TOWARDS_CAMERA)
    position = face.scene.camera.transform(face.vertices)
    normal = vertex_normals(position, model.triangles)
    seen = (model.region("sampling") > 0) & ((normal * position).sum(-1)[0] < 0)
    position, normal = position[:, seen].mT, normal[:, seen].mT
    shading = face.renderer.light.shading(face.scene.light[..., None], normal, position)[0].clamp(min=0)
    facing = (direction @ normal[0].numpy()).clip(min=0)
    design = np.stack([np.ones_like(facing), facing], 1)
    relative = shading / shading.mean(1, keepdim=True).clamp(min=1e-6)
    if face.target.grey[0]:
        relative = luma(relative[None]).expand(3, -1)
    ambient, colour = np.array([nnls(design, channel)[0] for channel in relative.numpy()]).T
    # A lamp that only grazes the face would otherwise burn out the scalp. Ambient light makes up for what it loses.
    excess = colour * (1 - _STRONGEST / max(colour.max(), _STRONGEST))
    return Lamp(direction, colour - excess, ambient + excess * facing.mean())
