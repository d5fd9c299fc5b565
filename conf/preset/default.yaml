crop_size: 224   # pixels across the window of 240 mm about the face

# Stages run in order; visibility, outliers and edges are found anew before each. `steps` is the most a stage takes,
# `samples` is the pixel cost's, `shrink` divides the crop's size, and `leniency` multiplies the robust scale
# and the edges' reach and noise.
# `search_light` first picks a lamp from a table. Modes that are not limited are all free.
stages:
  landmarks:
    steps: 4
    free: [pose, expression, identity]
    costs: [landmark]
    identity_modes: 30
  appearance:
    steps: 3
    free: [light, albedo]
    costs: [pixel]
    albedo_modes: 10
    samples: 600
    shrink: 4
    leniency: 5
    search_light: true
  coarse:
    steps: 3
    free: [light, pose, expression, identity, albedo]
    costs: [landmark, edge, pixel]
    identity_modes: 50
    albedo_modes: 20
    samples: 1000
    shrink: 3
  fine:
    steps: 4
    free: [light, pose, expression, identity, albedo]
    costs: [landmark, edge, pixel]
    samples: 2000
    shrink: 1
