"""A head as a glTF 2.0 scene: rigged meshes, a camera, a lamp, and for a video the animation.

The head frame is already glTF's, but for its unit. A glTF camera or lamp points down its own -z with +y up.
"""

import math
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation

from morphlight.export.asset import Asset, Motion
from morphlight.export.container import INDICES, VERTICES, Container
from morphlight.export.lamp import Lamp, main_lamp
from morphlight.export.parts import HEAD, MOUTH, parts_of
from morphlight.fit.face import Face
from morphlight.geometry.mesh import vertex_normals
from morphlight.geometry.precision import full_precision
from morphlight.io.images import as_png

# The illuminance at which a matt surface shows its own colour.
WHITE_LUX = math.pi
_LIGHTS = "KHR_lights_punctual"
_METRES = 1e-3
_OPENCV_TO_GLTF = np.diag([1.0, -1, -1])
_LEAST_MOVE_MM = 0.005
# Roughness, and a factor on the colour. Most viewers cast no shadows, so the mouth must bring its own dark.
_MATERIALS = {"skin": (0.65, 1.0), "eyes": (0.2, 1.0), "mouth": (0.5, 0.5)}

Rig = dict[int, Bool[np.ndarray, " E"]]


@torch.no_grad()
@full_precision()
def as_glb(asset: Asset, lux: float = WHITE_LUX) -> bytes:
    """Return the file. At the origin is a still head, or for an animation the camera, which a video's people share."""
    file, face, lamp = Container(), asset.face, main_lamp(asset.face)
    motion = asset.motion or Motion.of([face], [0])
    rig = _add_meshes(file, face, _add_texture(file, asset), motion.expression[0])

    # The head's place before the exported lens. After a change of lens, the distance keeps the face's size.
    place = motion.translation * _METRES
    place[:, 2] *= face.intrinsics[0, 0] / motion.focal
    # World coordinates are those of the camera frame, less `origin`, and turned by `to_world`.
    origin, to_world = (np.zeros(3), _OPENCV_TO_GLTF) if asset.motion else (place[0], face.rotation.T.astype(float))
    turns, shifts = _quaternions(to_world @ motion.rotation), (place - origin) @ to_world.T
    lamp_turns = _quaternions(_aimed(motion.light_direction @ to_world.T))

    pose = {"rotation": turns[0].tolist(), "translation": shifts[0].tolist()} if asset.motion else {}
    root = file.add("nodes", name="face", children=list(rig), **pose)
    camera = file.add(
        "nodes",
        name="camera",
        camera=_add_camera(file, face, float(np.linalg.norm(place, axis=1).max())),
        rotation=_quaternions((to_world @ _OPENCV_TO_GLTF)[None])[0].tolist(),
        translation=(to_world @ -origin).tolist(),
    )
    light = file.add(
        "nodes",
        name="light",
        rotation=lamp_turns[0].tolist(),
        # A distant lamp's place means nothing, but an editor shows it there.
        translation=(shifts[0] + to_world @ motion.light_direction[0] / 2).tolist(),
        extensions={_LIGHTS: {"light": 0}},
        extras={"ambient": lamp.ambient.tolist()},
    )
    if asset.motion:
        tracks = {(root, "rotation"): turns, (root, "translation"): shifts, (light, "rotation"): lamp_turns}
        tracks |= {(node, "weights"): motion.expression[:, units] for node, units in rig.items() if units.any()}
        _add_animation(file, motion.time, tracks)
    return file.as_glb(
        asset={"version": "2.0", "generator": f"morphlight {version('morphlight')}"},
        scene=file.add("scenes", nodes=[root, camera, light]),
        extensionsUsed=[_LIGHTS],
        extensions={_LIGHTS: {"lights": [_described(lamp, lux)]}},
    )


def _add_texture(file: Container, asset: Asset) -> int:
    image = file.add("images", name="skin", mimeType="image/png", bufferView=file.view(as_png(asset.texture)))
    return file.add("textures", source=image)


def _add_meshes(file: Container, face: Face, texture: int, weights: Float[np.ndarray, " E"]) -> Rig:
    """Return each part's node, and the expression units that it has as morph targets."""
    model, names = face.renderer.model, np.array(face.renderer.model.info.expression_names)
    neutral = model.vertices(face.scene.identity)
    # Normals come from the whole mesh, so that no crease shows along a seam.
    normals = vertex_normals(torch.cat([neutral, neutral + model.expression_basis]), model.triangles).numpy()
    moves, turns = model.expression_basis.numpy(), normals[1:] - normals[0]
    moves = moves * (np.linalg.norm(moves, axis=2, keepdims=True) > _LEAST_MOVE_MM)
    turns = turns * (np.linalg.norm(turns, axis=2, keepdims=True) > 1e-3)
    rig, materials = {}, {}
    for part in parts_of(model):
        kind = "skin" if part.name == HEAD else "mouth" if part.name in MOUTH else "eyes"
        if kind not in materials:
            materials[kind] = _add_material(file, kind, texture)
        # The head has every unit, even one that moves only the tongue: that is where a driver looks for them.
        units = moves[:, part.vertices].any((1, 2)) | (part.name == HEAD)
        attributes = {
            "POSITION": neutral[0].numpy()[part.vertices] * _METRES,
            "NORMAL": normals[0, part.vertices],
            # glTF's v runs downwards.
            "TEXCOORD_0": part.uvs * [1, -1] + [0, 1],
        }
        primitive: dict[str, Any] = {
            "attributes": {name: file.accessor(values, VERTICES) for name, values in attributes.items()},
            "indices": file.accessor(part.triangles.ravel(), INDICES),
            "material": materials[kind],
        }
        morphs = {}
        if units.any():
            morphs = {"weights": weights[units].tolist(), "extras": {"targetNames": names[units].tolist()}}
            primitive["targets"] = [
                {"POSITION": file.sparse_accessor(move * _METRES), "NORMAL": file.sparse_accessor(turn)}
                for move, turn in zip(moves[units][:, part.vertices], turns[units][:, part.vertices], strict=True)
            ]
        mesh = file.add("meshes", name=part.name, primitives=[primitive], **morphs)
        rig[file.add("nodes", name=part.name, mesh=mesh)] = units
    return rig


def _add_material(file: Container, name: str, texture: int) -> int:
    roughness, shade = _MATERIALS[name]
    surface = {
        "baseColorTexture": {"index": texture},
        "baseColorFactor": [shade, shade, shade, 1],
        "metallicFactor": 0,
        "roughnessFactor": roughness,
    }
    # The neck is open, and one-sided skin would show the teeth through it.
    return file.add("materials", name=name, pbrMetallicRoughness=surface, doubleSided=True)


def _add_camera(file: Container, face: Face, distance: float) -> int:
    """glTF has no principal point, and a fit needs none: its own is the picture's centre."""
    width, height = face.image_size
    lens = {
        "yfov": 2 * math.atan(height / 2 / face.intrinsics[0, 0]),
        "aspectRatio": width / height,
        "znear": 0.01,
        "zfar": max(10.0, 2 * distance),
    }
    return file.add("cameras", name="camera", type="perspective", perspective=lens, extras={"pixels": [width, height]})


def _add_animation(
    file: Container, time: Float[np.ndarray, " T"], tracks: dict[tuple[int, str], Float[np.ndarray, "T C"]]
) -> None:
    # Times must rise strictly, in single precision.
    times, frames = np.unique(time.astype(np.float32), return_index=True)
    clock, samplers, channels = file.accessor(times), [], []
    for sampler, ((node, path), values) in enumerate(tracks.items()):
        output = file.accessor(values[frames].ravel() if path == "weights" else values[frames])
        channels.append({"sampler": sampler, "target": {"node": node, "path": path}})
        samplers.append({"input": clock, "output": output})
    file.add("animations", name="performance", samplers=samplers, channels=channels)


def _described(lamp: Lamp, lux: float) -> dict[str, Any]:
    strength = float(lamp.colour.max())
    colour = (lamp.colour / strength).tolist() if strength else [1, 1, 1]
    return {"name": "light", "type": "directional", "color": colour, "intensity": strength * lux}


def _aimed(directions: Float[np.ndarray, "T 3"]) -> Float[np.ndarray, "T 3 3"]:
    """Return the shortest rotations that take +z onto these directions."""
    return np.array([Rotation.align_vectors(direction, [0, 0, 1])[0].as_matrix() for direction in directions])


def _quaternions(rotations: Float[np.ndarray, "T 3 3"]) -> Float[np.ndarray, "T 4"]:
    """Return x, y, z and w, with no change of sign between frames, which some players take the long way round."""
    quaternions = Rotation.from_matrix(rotations).as_quat()
    flipped = np.cumsum((quaternions[1:] * quaternions[:-1]).sum(1) < 0) % 2
    quaternions[1:][flipped == 1] *= -1
    return quaternions
