# How a fit starts from a few points: those given, or the detector's six where it finds no landmarks.
three_points: false   # use only three of the detector's points, too
few_points: 12        # more than this settle the pose, and need no search
point_sigma_mm: 3.0   # distance of a given point from its place on the mean head

poses: 12             # the most poses from the table that are tried on the photo
pose_spacing: 14.0    # degrees between them, at least
pose_margin: 12.0     # how much more than the best one they may cost in the table
crop_size: 224
# As a preset's stages. Each pose goes through them, until `keep` drops all but the best so many.
stages:
  colour:
    steps: 2
    free: [light, albedo]
    costs: [pixel]
    albedo_modes: 6
    samples: 400
    shrink: 4
    leniency: 5
  turn:
    steps: 4
    free: [light, pose, albedo]
    costs: [landmark, pixel]
    albedo_modes: 6
    samples: 400
    shrink: 2
    leniency: 2
  settle: &settle
    steps: 4
    free: [light, pose, identity, albedo]
    costs: [landmark, edge, pixel]
    identity_modes: 30
    albedo_modes: 10
    samples: 600
    shrink: 2
  retry: *settle
  shape:
    steps: 4
    free: [light, pose, expression, identity, albedo]
    costs: [landmark, edge, pixel]
    identity_modes: 80
    albedo_modes: 20
    samples: 1000
    shrink: 2
keep: {turn: 4, settle: 1, retry: 2}
spread: {retry: 8.0}   # before this stage, the best pose is joined by four that are so many degrees away
identity_weight: 5.0       # of the shape prior, during the search
correlation_worth: 100.0   # what a perfect match of the photo's detail is worth, against the costs of points and prior
outline_worth: 1.5         # what it is worth for a point of the outline to lie on a clear edge

# The thesis's steps. None brought a fit from three points closer to the automatic one: see docs/points.md.
equalise_background: false   # paint black what is not skin
stretch_contrast: false      # stretch the luma to the full range
edge_steps: 0                # moves of the pose that lower the distance between the edges of model and photo
edge_step_size: 1.8          # degrees
# After a fit to a window that was painted or stretched, this returns light and colour to those of the photo.
restore:
  steps: 3
  free: [light, albedo]
  costs: [pixel]
  samples: 1000
  shrink: 2
  leniency: 2
