# The recipe of the default model: `morphlight model train`.
name: morphlight-head
seed: 0
identity_modes: 80
albedo_modes: 40
texture_size: 192

shape_prior:         # standard deviations, in units of MakeHuman's targets
  local: 0.22
  broad: 0.14        # the head's form, and the scale and place of a feature
  asymmetry: 0.1
  population: 0.65   # ancestry, sex and age
  weight: 0.5

calibration_renders: 800   # pictures with known truth on which the landmark network's errors are measured
rounds: 2                  # of fitting the photos, and learning shape and albedo from the fits

studio:   # one head is fitted to each London person's five neutral views
  distance_mm: 1500.0   # of the camera: held, or perspective would make up for the mean head's faults
  profile_yaw: 86.0     # where a profile starts, in degrees
  kept_prior: 0.2       # share of MakeHuman's covariance that is added to that of the fitted heads
  placing:              # stages for a profile alone, as in a preset
    far: {steps: 2, free: [pose], costs: [edge], leniency: 2.7}
    near: {steps: 2, free: [pose], costs: [edge], leniency: 1.7}
    light: {steps: 2, free: [light], costs: [pixel], samples: 600, shrink: 4, leniency: 5}
  joint:                # stages for all five
    far: {steps: 2, free: [pose, identity], costs: [landmark, edge], leniency: 1.7}
    near: {steps: 2, free: &all [light, pose, identity, albedo], costs: &every [landmark, edge, pixel], samples: 1000, shrink: 3, leniency: 1.3}
    coarse: {steps: 2, free: *all, costs: *every, samples: 1000, shrink: 2}
    fine: {steps: 2, free: *all, costs: *every, samples: 1000}

london_people: null     # use only the first so many; null for all
london_hold_out: 0      # leave out every Nth person, to measure on them; 0 for none
congress_photos: 400    # null for all
