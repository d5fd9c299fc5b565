"""Drawn faces with known points, identity and light, small enough to train on in a fraction of a second."""

import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from morphlight.aia import Example
from morphlight.aia.closeups import Closeups
from morphlight.aia.subspaces import Lighting
from morphlight.views.staging import lamp_direction

SIZE = (150, 140)
SMALL = ["alignment.resolutions=[20,40]", "appearance.resolution=32", "detector_pictures=0", "shape.modes=12"]
LAMPS = [(0, 0), (-60, 0), (60, 0), (-30, 30), (30, 30), (0, 45), (0, -40), (-40, -25), (40, -25)]
_TURNS = np.linspace(0, 2 * np.pi, 10, endpoint=False)
_BLOBS = np.array([[-0.2, -0.17], [0.2, -0.17], [0, 0.05], [-0.13, 0.27], [0, 0.29], [0.13, 0.27]])


def drawn_face(person, lamp=(0, 0)):
    """An oval with dark blobs for eyes, nose and mouth, and a pattern of its own, shaded as a dome."""
    random = np.random.default_rng(person)
    radii = np.array([0.42, 0.5]) * random.normal(1, 0.04, 2)
    blobs = _BLOBS * random.normal(1, 0.06, 2) + random.normal(0, 0.01, _BLOBS.shape)
    points = np.concatenate([np.stack([np.sin(_TURNS), np.cos(_TURNS)], 1) * radii, blobs])
    turn = Rotation.from_euler("z", random.uniform(-10, 10), degrees=True).as_matrix()[:2, :2]
    linear, shift = turn * random.uniform(65, 80), np.array(SIZE) / 2 + random.uniform(-6, 6, 2)

    places = (np.stack(np.meshgrid(*map(np.arange, SIZE)), -1) - shift) @ np.linalg.inv(linear).T
    radius = np.linalg.norm(places / radii, axis=-1)
    darkness = np.exp(-((places[:, :, None] - blobs) ** 2).sum(-1) / 0.004).max(-1)
    pattern = np.sin(places @ random.normal(0, 9, (2, 4)) + random.uniform(0, 6, 4)).sum(-1)
    across = places / radii * 0.8
    normal = np.dstack([across @ turn.T, -np.sqrt((1 - (across**2).sum(-1)).clip(0))])
    shading = 0.15 + 0.85 * (normal @ lamp_direction(lamp)[0].numpy()).clip(0)
    face = (0.75 + 0.05 * pattern) * (1 - 0.8 * darkness) * shading
    grey = 0.05 + (face - 0.05) * ((1 - radius) * 30 + 0.5).clip(0, 1)
    picture = Image.fromarray((255 * grey.clip(0, 1)).astype(np.uint8)).convert("RGB")
    return Example(picture, torch.tensor(points @ linear.T + shift, dtype=torch.float32))


def closeups(examples, resolution=40):
    return Closeups.join([example.closeup(resolution) for example in examples])


def lighting_of(people):
    directions, reference = torch.cat([lamp_direction(lamp) for lamp in LAMPS]), torch.zeros(len(LAMPS)).long()
    parts = [Lighting(closeups([drawn_face(each, lamp) for lamp in LAMPS]), reference, directions) for each in people]
    return Lighting.join(parts)


def save(example, path, points_folder=None, shift=0.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    example.image.save(path)
    (points_folder or path.parent).mkdir(exist_ok=True)
    np.savetxt((points_folder or path.parent) / f"{path.stem}.txt", example.points + shift)
