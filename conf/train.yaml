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
albedo_rounds: 2           # of fitting, dividing out the light, unwrapping and PCA, after the first from landmarks

london_people: null     # use only the first so many; null for all
london_hold_out: 0      # leave out every Nth person, to measure on them; 0 for none
congress_photos: 400    # null for all
