"""Shape error on renders of three real scans, beside that of the model's mean face.

Each scan is drawn at three yaws under a soft lamp. The scans have no common landmarks, so the fit of the front view
places them: its landmarks are cast onto the scan to start the alignment, and the face is what lies in their outline.
"""

import numpy as np
import torch
import trimesh
from common import DATA, parser, print_table, shape_error
from PIL import Image
from scipy.spatial import Delaunay, KDTree

import morphlight
from morphlight.geometry.mesh import vertex_normals
from morphlight.geometry.rotations import rotation_from_angles
from morphlight.geometry.sampling import sample_texture
from morphlight.render.rasterise import rasterise
from morphlight.render.renderer import Fragments, unit

# Each scan's mesh and texture, its millimetres a unit, and whether its texture's rows run with v.
SCANS = {
    "james": ("james.obj", "james.jpg", 1, False),
    "lee_perry_smith": ("LeePerrySmith.glb", "Map-COL.jpg", 50, True),
    "meshmonk_demoface": ("DemoFace_10K.obj", None, 1, False),
}
YAWS, SIZE, DISTANCE_MM = (0, 22, -42), 512, 1000.0
PLAIN_SKIN = torch.tensor([0.78, 0.6, 0.5])[None, :, None]


def draw(renderer, name, yaw):
    """Return a picture, and the point of the scan at each of its pixels: NaN where there is none."""
    file, texture, millimetres, rows_with_v = SCANS[name]
    mesh = trimesh.load_mesh(DATA / "scans" / name / file, process=False)
    vertices, triangles = torch.tensor(mesh.vertices).float()[None] * millimetres, torch.tensor(mesh.faces)
    vertices = vertices - vertices[0, vertices[0, :, 2].argmax()] + torch.tensor([0, 0, 60])
    rotation, centre = rotation_from_angles(torch.tensor([[yaw, 0.0, 0]]).deg2rad()), torch.full((1, 2), (SIZE - 1) / 2)
    camera = morphlight.Camera(rotation, torch.tensor([[0, 0, DISTANCE_MM]]), torch.tensor([1.4 * DISTANCE_MM]), centre)
    screen, positions = camera.screen(vertices), camera.transform(vertices)
    fragments = Fragments.of(rasterise(screen, triangles, (SIZE, SIZE)), screen, triangles)
    surface = torch.cat([vertices, positions, vertex_normals(positions, triangles)], 2)
    point, position, normal = fragments.interpolate(surface, triangles).chunk(3, 1)
    albedo = PLAIN_SKIN
    if texture:
        pixels = (
            torch.tensor(np.array(Image.open(DATA / "scans" / name / texture).convert("RGB"))).permute(2, 0, 1) / 255
        )
        uv = fragments.interpolate(torch.tensor(mesh.visual.uv).float()[None], triangles)
        albedo = sample_texture((pixels.flip(1) if rows_with_v else pixels)[None], uv)
    light = renderer.light.from_lamp(torch.tensor([[0.3, -0.4, -1]]), torch.tensor([0.8]), torch.tensor([0.3]))
    image = fragments.as_image(renderer.shade(light[..., None], albedo, unit(normal), position))[0].clamp(0, 1)
    covered = fragments.covered[0]
    return torch.where(covered, image, 0.35), torch.where(covered.flatten(), point[0], torch.nan).T.numpy()


def main():
    fitter, rows = morphlight.Fitter(*parser(__doc__).parse_args().overrides, max_faces=1), []
    model, grid = fitter.model, np.indices((SIZE, SIZE)).reshape(2, -1)[::-1].T
    for name in SCANS:
        pictures, points = zip(*(draw(fitter.renderer, name, yaw) for yaw in YAWS), strict=True)
        faces = [each[0] for each in fitter.fit_many(pictures) if each]
        (front,), drawn = fitter.fit(pictures[0]), np.isfinite(points[0][:, 0])
        pixels, surface = grid[drawn], points[0][drawn]
        inside = surface[Delaunay(front.landmarks).find_simplex(pixels) >= 0]
        scan = {
            "points": inside[:: len(inside) // 3000],
            "landmarks": surface[KDTree(pixels).query(front.landmarks)[1]],
        }
        errors = [shape_error(face.vertices[0], model.triangles, face.landmarks_3d, scan) for face in faces]
        mean_landmarks = model.landmarks.interpolate(model.mean_shape, model.triangles)
        mean_face = shape_error(model.mean_shape, model.triangles, mean_landmarks, scan)
        good = sum(face.status == "ok" for face in faces)
        rows.append([name, f"{len(faces)} ({good})", f"{np.mean(errors):.2f}", f"{mean_face:.2f}"])
    print_table(["", "Fitted (ok), of 3", "Shape, mm", "The mean face's"], rows)


if __name__ == "__main__":
    main()
