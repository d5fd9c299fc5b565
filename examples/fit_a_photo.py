# %% [markdown]
# # Fit a photo
# Run this file as a script, or cell by cell in an editor that reads `# %%`. It writes to `outputs/fit_a_photo/`.

# %%
from pathlib import Path

from matplotlib import cbook

import morphlight
from morphlight.export import Maps
from morphlight.io.images import to_picture

photo = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
folder = Path("outputs/fit_a_photo")
folder.mkdir(parents=True, exist_ok=True)

# %% [markdown]
# Keep the fitter, as its first fit prepares tables that later ones reuse. Faces come largest first.

# %%
fitter = morphlight.Fitter()
face = fitter.fit(photo)[0]
print(face.status, face.pose)
print("Strongest expression:", max(face.expression, key=face.expression.get))
print("Towards the light:", face.light["direction"])

# %% [markdown]
# Draw it anew. Whatever `render` isn't told stays as it was fitted.

# %%
to_picture(face.render(yaw=-30, light="studio", expression="smile", size=256)).save(folder / "turned.png")

# %% [markdown]
# A GLB file has the texture, the blendshapes, the camera and the light. Maps are in the photo's own pixels.

# %%
face.save(folder / "face.glb")
depth = Maps.of(face)["depth"]
x, y = face.landmarks[30].round().astype(int)
print(f"The nose tip is at ({x}, {y}), {depth[y, x]:.0f} mm from the camera.")
