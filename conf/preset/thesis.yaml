# The thesis's pipeline. `light=` and `start=` on the command line still take precedence.
defaults:
  - override /light@_global_.light: phong
  - override /start@_global_.start: thesis

crop_size: 224

stages:
  # A lamp from the 4x4 grid, refined with only the first albedo mode (sections 4.3 and 4.3.1).
  appearance:
    steps: 4
    free: [light, albedo]
    costs: [pixel]
    albedo_modes: 1
    samples: 600
    shrink: 4
    leniency: 5
    search_light: true
  # Then everything (eq. 3.17), in two stages so that visibility, shadows and edges are found again.
  coarse:
    steps: 5
    free: [light, pose, expression, identity, albedo]
    costs: [landmark, edge, pixel]
    samples: 1000
    shrink: 3
  fine:
    steps: 5
    free: [light, pose, expression, identity, albedo]
    costs: [landmark, edge, pixel]
    samples: 2000
    shrink: 1
    uncertainty: true
