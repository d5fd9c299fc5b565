# `morphlight aia fit`.
defaults:
  - model: default
  - solver: lm
  - _self_

steps: [3, 3]       # at most, at each level; the last number serves any further levels
search_reach: 0.2   # first try every shift up to this share of the face's size; 0 for none
shape_prior: 1.5    # the weight of the shape coefficients' squares
device: auto        # auto, cpu, cuda or cuda:N
batch_size: 32      # faces fitted together; a face's result doesn't depend on it
max_faces: null     # without --start: the largest so many faces of each picture; null for all
min_face_size: null # without --start: search down to this size, in pixels
tensorboard: false

output:
  preview: true
  tensorboard_faces: 4

quality:   # a fit past any of these is poor_fit
  min_likeness: 0.6         # its edges' correlation with the mean face's in the same light, over that in training
  min_agreement: 0.42       # that correlation itself, at the finest level of the fit and with the outline
  min_weakest_part: 0.25    # of seven parts of the face, the least correlation with the fitted texture
  unconfirmed_margin: 0.1   # added to the last where no mesh from the detector confirms the points
  max_shape_rms: 2.0        # standard deviations
  min_inside: 0.6           # the share of its points that lie in the picture
  min_size: 16.0            # pixels along its longer side
  max_drift: 0.04           # the mean distance, in face sizes, from a start that follows the detector's mesh
