# %% [markdown]
# # The renderer and the costs as a loss
# A network learns a head's pose, shape and light from a picture, with no such labels: the loss compares its
# re-render with the picture, and its landmarks with the picture's. A few tiny renders stand in for photos.

# %%
import torch
from torch import nn

import morphlight
from morphlight.costs.landmark import LandmarkCost
from morphlight.costs.pixel import PixelCost, visibility
from morphlight.costs.prior import Prior
from morphlight.costs.surface import Surfaces
from morphlight.geometry.rotations import rotation_from_angles
from morphlight.settings.compose import compose
from morphlight.settings.schema import Settings

torch.manual_seed(0)
SIZE, COUNT, STEPS = 32, 3, 25
model, light = morphlight.load_model(), morphlight.SphericalHarmonics()
renderer, surfaces = morphlight.Renderer(model, light), Surfaces(model)

# %% [markdown]
# A `Scene` is all that decides a picture. This one is made from a code: three angles, then identity, then light.

# %%
SIZES = [3, len(model.identity_basis), len(light.neutral)]


def scene_of(code):
    angles, identity, lighting = code.split(SIZES, 1)
    camera = morphlight.Camera(
        rotation_from_angles(0.3 * angles),
        torch.tensor([0.0, 0, 800]).expand(len(code), 3),
        torch.full((len(code),), 3.0 * SIZE),
        torch.full((len(code), 2), (SIZE - 1) / 2),
    )
    expression, albedo = (
        code.new_zeros(len(code), len(basis)) for basis in (model.expression_basis, model.albedo_basis)
    )
    return morphlight.Scene(identity, expression, albedo, camera, light.neutral + 0.1 * lighting)


truth = scene_of(torch.randn(COUNT, sum(SIZES)))
pictures = renderer(truth, (SIZE, SIZE)).image

# %% [markdown]
# Calling a cost on a scene gives one loss for each face. These are the objects that the solver uses. `PixelCost`
# compares a few points of the skin, where `photometric` below compares whole pictures; either would do alone.

# %%
landmarks = LandmarkCost(surfaces.landmarks, surfaces.landmarks(truth).pixels.mT)
prior = Prior(model, light, compose(Settings).costs.prior)
skin = surfaces.skin(200)

network = nn.Sequential(
    nn.Conv2d(3, 8, 4, stride=4), nn.ReLU(), nn.Flatten(), nn.Linear(8 * (SIZE // 4) ** 2, sum(SIZES))
)
optimiser = torch.optim.Adam(network.parameters(), lr=5e-3)
losses = []
for step in range(STEPS):
    scene = scene_of(network(pictures - 0.3))
    photometric = (renderer(scene, (SIZE, SIZE)).image - pictures).abs().mean((1, 2, 3))
    with torch.no_grad():
        depth = renderer.rasterise(model.vertices(scene.identity), scene.camera, (SIZE, SIZE)).depth
        pixels = PixelCost(skin, renderer, pictures, visibility(skin(scene), depth))
    loss = (100 * photometric + pixels(scene) + landmarks(scene) + 0.01 * prior(scene)).mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    losses.append(loss.item())
    if step % 10 == 0 or step == STEPS - 1:
        print(f"step {step}: loss {losses[-1]:.2f}")
