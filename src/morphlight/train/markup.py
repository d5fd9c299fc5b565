"""Landmarks and regions of the MakeHuman head. They are model-labelled, in the base mesh's millimetres."""

import numpy as np
import torch
from jaxtyping import Float

from morphlight.geometry.mesh import SurfacePoints, scatter_points, triangle_areas
from morphlight.train.head import Head
from morphlight.train.makehuman import read_mask

# The person's left half. Two numbers are seen from the front; three mean the skin's nearest point.
# The jaw's points follow the bone from the ear's root, as is usual in 3D. From the front they are on the outline.
_LANDMARKS: dict[int, tuple[float, ...]] = {
    8: (0, 618, 144), 9: (23, 621, 134), 10: (38, 630, 116), 11: (49, 641, 98), 12: (57, 656, 80),
    13: (62, 673, 68), 14: (67, 691, 65), 15: (70, 709, 63), 16: (72, 728, 62),
    22: (17, 745), 23: (28, 748), 24: (39, 748.5), 25: (49, 746), 26: (56, 740),
    27: (0, 729), 28: (0, 717), 29: (0, 705), 30: (0, 693),
    33: (0, 682.5, 160), 34: (6.5, 683, 158), 35: (13, 684.5, 155),
    42: (17.2, 726.8), 43: (26.5, 733.1), 44: (35.5, 733.6), 45: (44.4, 728.7), 46: (36, 723.9), 47: (26.5, 723.8),
    51: (0, 668), 52: (7, 669.5), 53: (16.5, 666.3), 54: (24.7, 661), 55: (17, 654), 56: (8.5, 650.5), 57: (0, 650),
    62: (0, 661.6), 63: (8, 661.9), 64: (21, 661.3), 65: (8, 660.2), 66: (0, 659.9),
}  # fmt: skip
# Each landmark's twin on the other side.
LANDMARK_MIRROR = (
    *range(16, -1, -1), *range(26, 16, -1), 27, 28, 29, 30, *range(35, 30, -1), 45, 44, 43, 42, 47, 46,
    39, 38, 37, 36, 41, 40, *range(54, 47, -1), *range(59, 54, -1), *range(64, 59, -1), 67, 66, 65,
)  # fmt: skip
UPPER_INNER_LIP, LOWER_INNER_LIP = [61, 62, 63], [67, 66, 65]
EYE_CENTRE = (30.8, 728.4)


def landmarks(head: Head) -> SurfacePoints:
    """Place the 68 Multi-PIE points on the skin."""
    vertices, triangles = torch.from_numpy(head.vertices), torch.from_numpy(head.triangles)
    area = triangle_areas(vertices, triangles) * torch.from_numpy(head.part == "skin")
    candidates = scatter_points(area.sqrt(), 400_000)
    positions = candidates.interpolate(vertices, triangles)
    chosen = []
    for index, twin in enumerate(LANDMARK_MIRROR):
        place = positions.new_tensor(_LANDMARKS.get(index) or _LANDMARKS[twin])
        place[0] *= 1 if index in _LANDMARKS else -1
        distance = (positions[:, : len(place)] - place).norm(dim=1)
        # Of the layers behind a point of the front view, the foremost is the visible one.
        chosen.append(int((distance - (0.2 * positions[:, 2] if len(place) == 2 else 0)).argmin()))
    return candidates[chosen]


def regions(head: Head) -> dict[str, Float[np.ndarray, " V"]]:
    """Return each region's weight at each vertex.

    `face` is what a photo usually shows free of hair, `sampling` is the density of the pixel cost's samples, and
    `contour` is where the outline may be matched to a photo's edges.
    """
    x, y, z = head.vertices.T
    skin, eyes, teeth = head.within("skin"), head.within("eyes"), head.within("upper_teeth", "lower_teeth")
    inner = head.within("sockets", "mouth", "tongue") & ~skin
    ahead = z - np.interp(
        y, [605, 618, 632, 660, 700, 730, 760, 785, 800, 815], [160, 105, 86, 72, 70, 78, 96, 118, 142, 200]
    )
    outer_face = np.clip(ahead / 14, 0, 1) * head.within("skin", "neck")

    def around(centre: tuple[float, float], radii: tuple[float, float]) -> Float[np.ndarray, " V"]:
        return np.exp(-(((abs(x) - centre[0]) / radii[0]) ** 2) - ((y - centre[1]) / radii[1]) ** 2)

    features = np.maximum.reduce([around(EYE_CENTRE, (22, 17)), around((0, 690), (24, 18)), around((0, 660), (32, 16))])
    ears = read_mask("ears", head.base_uv) * skin
    hairless = np.interp(y, [755, 795], [1, 0.3])
    sampling = outer_face**2 * hairless * (0.3 + 0.7 * features) + eyes * (z > 134) + 0.3 * teeth * (z > 138)
    return {
        "face": np.maximum(outer_face, eyes | teeth | inner),
        "sampling": sampling,
        "contour": 1.0 * (head.within("skin", "neck") & (ahead > -25) & (y > 608) & (y < 775) & (ears < 0.05)),
        "skin": 1.0 * skin,
        "neck": 1.0 * head.within("neck"),
        "ears": ears,
        "lips": read_mask("lips", head.base_uv) * skin,
        "eyes": 1.0 * eyes,
        "teeth": 1.0 * teeth,
        "tongue": 1.0 * head.within("tongue"),
        "mouth_interior": 1.0 * (head.within("mouth") & ~skin),
    }
