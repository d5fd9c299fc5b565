"""Runs inside Blender for export.py: opens each file of a job list, measures the head, and renders it."""

import json
import math
import sys
from pathlib import Path

import numpy as np

# Blender 3.4's importer uses a name that numpy 1.24 dropped.
np.bool = np.bool_

import bpy  # noqa: E402
from bpy_extras.object_utils import world_to_camera_view  # noqa: E402
from mathutils import Matrix  # noqa: E402

FPS = 100


def points(parts):
    graph = bpy.context.evaluated_depsgraph_get()
    return [part.matrix_world @ vertex.co for part in parts for vertex in part.evaluated_get(graph).data.vertices]


def render(scene, file):
    scene.render.filepath = file
    bpy.ops.render.render(write_still=True)


def prepare(scene, size):
    scene.render.engine, scene.render.film_transparent = "CYCLES", True
    scene.cycles.samples, scene.cycles.use_denoising, scene.cycles.max_bounces = 12, False, 1
    scene.cycles.pixel_filter_type, scene.view_settings.view_transform = "BOX", "Standard"
    scene.render.resolution_x, scene.render.resolution_y = size
    scene.camera, scene.world = scene.objects["camera"], bpy.data.worlds.new("ambient")
    scene.world.color = scene.objects["light"]["ambient"]


def inspect(job):
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    scene.render.fps = FPS
    bpy.ops.import_scene.gltf(filepath=job["glb"], convert_lighting_mode="COMPAT")
    prepare(scene, job["size"])
    frame = job["time"] * FPS
    scene.frame_set(int(frame), subframe=frame % 1)
    parts = [each for each in scene.objects if each.type == "MESH"]
    head, (width, height) = scene.objects["head"], job["size"]
    seen = [world_to_camera_view(scene, scene.camera, point) for point in points([head])]
    report = {
        "version": bpy.app.version_string,
        "objects": sorted(each.name for each in parts),
        "shape_keys": {key.name: key.value for key in head.data.shape_keys.key_blocks[1:]},
        "dimensions": list(head.dimensions),
        "up": list(head.matrix_world.col[2][:3]),
        "pixels": [[x * width - 0.5, (1 - y) * height - 0.5] for x, y, _ in seen],
    }
    render(scene, f"{job['stem']}-camera.png")

    before = np.array(points([head]))
    for part in parts:
        if keys := part.data.shape_keys:
            keys.animation_data_clear()
            for name in {"jawOpen", "eyeBlinkLeft"} & set(keys.key_blocks.keys()):
                keys.key_blocks[name].value = 0.8
    report["moved_mm"] = 1000 * float(np.linalg.norm(np.array(points([head])) - before, axis=1).max())
    aside = Matrix.Rotation(math.radians(35), 4, "Z") @ Matrix.Translation((0, -0.8, 0))
    scene.camera.matrix_world = head.matrix_world @ aside @ Matrix.Rotation(math.pi / 2, 4, "X")
    scene.camera.data.angle_y = math.radians(21)
    scene.render.resolution_x = scene.render.resolution_y = 300
    render(scene, f"{job['stem']}-turned.png")
    Path(f"{job['stem']}.json").write_text(json.dumps(report))


for job in json.loads(Path(sys.argv[-1]).read_text()):
    inspect(job)
