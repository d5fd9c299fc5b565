# `morphlight aia train`.
defaults:
  - _self_
  - aia_preset: default

name: aia
credit: ""       # who made the pictures and their points, and on what terms; goes into the model's card
labels: files    # files: each picture has a point file beside it; fit: 68 model-labelled points from the 3D fit
mirror: true     # also learn from mirror images, if the markup is symmetric

shape:
  modes: 50
  locality: 0.5   # the share of the covariance in which distant parts of the face vary independently
  margin: 0.08    # textures reach this share further from the middle than the outermost points, to see the outline

alignment:   # the texture model of each level
  resolutions: [24, 96]   # pixels along the face's longer side, at each level of the fit
  features: edges         # edges, log or intensity
  pixels: 2000            # at most so many are read; the time of a fit and the size of the file grow with them
  identity_modes: 80
  illumination_modes: 20  # aia_preset=aam sets this to 0, here and below
  regions: 7              # parts whose texture varies independently; 1 for the usual PCA
  focus: 0.7              # how much less a pixel counts if it is far from every point
  evidence: 6.0           # independent values that a texture is worth, for each pixel of its resolution

appearance:   # the log grey levels behind `identity`, `illumination` and the renders
  resolution: 72
  identity_modes: 100
  illumination_modes: 30
  regions: 7
  evidence: 12.0

lighting:
  people: 10               # without --lighting, so many training pictures are fitted in 3D
  lamps: 12                # and each is relit so many times
  max_angle: 80.0          # degrees from the camera; lamps further round are left out
  correct_identity: true   # take the part of the light that looks like identity out of the identity coefficients

detector_pictures: 40   # pictures on which the detector's points are matched to the markup; 0 leaves only --start
tensorboard: false
