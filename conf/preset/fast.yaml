# For many photos, where pose, expression and a rough shape are enough. The keys are those of default.yaml.
crop_size: 160
quick_landmarks: true

stages:
  landmarks:
    steps: 3
    free: [pose, expression, identity]
    costs: [landmark]
    identity_modes: 20
  appearance:
    steps: 2
    free: [light, albedo]
    costs: [pixel]
    albedo_modes: 8
    samples: 400
    shrink: 3
    leniency: 5
  fine:
    steps: 3
    free: [light, pose, expression, identity, albedo]
    costs: [landmark, edge, pixel]
    identity_modes: 40
    albedo_modes: 15
    samples: 700
    shrink: 2
    uncertainty: true
