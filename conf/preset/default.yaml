crop_size: 224   # pixels across the window of 240 mm about the face
quick_landmarks: false   # true: a plain face gets one look from the landmark network, and its eyes none of their own

# Stages run in order; visibility, shadows and edges are found anew before each. Modes that are not limited are all free.
#   steps               the most that the stage takes
#   samples             of the pixel cost
#   shrink              divides the crop's size
#   leniency            multiplies the robust scale, and the edges' reach and noise
#   search_light        first picks a lamp from a table
#   find_occlusion      first masks what hides the face
#   uncertainty         the last stage with this gives the result's
#   steps_per_jacobian  the steps between take a new gradient alone, which is several times quicker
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
    leniency: 3
    search_light: true
  coarse:
    steps: 3
    free: [light, pose, expression, identity, albedo]
    costs: [landmark, edge, pixel]
    identity_modes: 50
    albedo_modes: 20
    samples: 1000
    shrink: 3
    find_occlusion: true
  fine:
    steps: 4
    free: [light, pose, expression, identity, albedo]
    costs: [landmark, edge, pixel]
    samples: 2000
    shrink: 1
    find_occlusion: true
    uncertainty: true
    steps_per_jacobian: 4
