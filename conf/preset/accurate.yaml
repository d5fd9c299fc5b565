# The default's stages on a larger crop, and then visibility and edges found twice more, with more samples.
defaults:
  - default

crop_size: 320

stages:
  again: &again
    steps: 3
    free: [light, pose, expression, identity, albedo]
    costs: [landmark, edge, pixel]
    samples: 5000
    find_occlusion: true
    uncertainty: true
    steps_per_jacobian: 3
  last: *again
