# %% [markdown]
# # Add a cost term
# One photo says little about how far away a face is. Suppose that a rangefinder has measured the tip of the nose.

# %%
from matplotlib import cbook

import morphlight
from morphlight.costs.base import PointCost

NOSE_TIP, MEASURED_MM = 30, 900.0
photo = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)

# %% [markdown]
# A cost names its points on the head, and gives each point's residuals in units of their error. It may read that
# point's position, normal, albedo, light and pixel. It needs no derivatives: the solver gets them from torch.


# %%
class RangeCost(PointCost):
    name = "range"

    def __init__(self, surface, distance_mm, sigma_mm):
        self.surface, self.distance_mm, self.sigma_mm = surface, distance_mm, sigma_mm

    def residuals(self, local):  # (faces, residuals at a point, points)
        return (local.position.norm(dim=1, keepdim=True) - self.distance_mm) / self.sigma_mm


# %% [markdown]
# Before each stage, the fitter calls each of its `extra_costs` with the faces as they stand and with their windows
# of the photo. That is the place to find what is visible, or to match points.

# %%
fitter = morphlight.Fitter()
before = fitter.fit(photo)[0]

surfaces = fitter.runner.terms.surfaces
nose = surfaces.at(surfaces.model.landmarks[[NOSE_TIP]])
fitter.extra_costs.append(lambda scene, targets: RangeCost(nose, MEASURED_MM, sigma_mm=5))
after = fitter.fit(photo)[0]


# %%
def range_mm(face):
    return sum((face.rotation @ face.landmarks_3d[NOSE_TIP] + face.translation) ** 2) ** 0.5


for name, face in {"Without": before, "With": after}.items():
    print(f"{name} the cost: nose at {range_mm(face):.0f} mm, focal length {face.intrinsics[0, 0]:.0f} px")
