# A weight of 0 leaves a cost out.
pixel:
  weight: 1.0
  sigma: 0.065         # noise of each of 2,000 samples, on a 0-1 scale; generous, as neighbours err together
  robust_scale: 0.05   # Cauchy scale: larger differences count as outliers
  chroma_weight: 2.0   # Cb and Cr against Y
edge:
  weight: 2.0          # more suits a plain ground, but on real photos it follows hair and shadows
  sigma_mm: 0.8
  reach_mm: 6.0        # how far from the contour an edge is looked for
  points: 96
landmark:
  weight: 1.0
  # Parts of the landmark network's error, as multiples of what the model's calibration gives for each point.
  own_error: 0.6          # independent
  feature_error: 1.0      # common to the points of one feature
  feature_reach_mm: 8.0
  broad_error: 2.5        # common to a part of the face
  broad_reach_mm: 30.0
  given_sigma_mm: 2.0     # error of landmarks that the user gives
prior:
  identity_weight: 1.0
  albedo_weight: 1.0
  expression_sigma: 0.2              # of each unit on its own
  expression_asymmetry_sigma: 0.1    # between a left unit and its right twin
  smile_sigma: 0.7                   # of the units that move together in a smile
  eye_sigma: 0.6                     # of both eyes closing or turning together
  expression_sparsity: 2.0           # cost of each unit of expression, which keeps unused ones at zero
  distance_mm: 1100.0                # from the camera
  log_distance_sigma: 0.45
occlusion:   # a sample is an outlier if its difference from the photo is past both of the first two
  least_contrast: 0.11   # as a share of the face's brightness
  times_usual: 2.1       # as a multiple of the face's usual difference
  spread_mm: 5.0         # a place is hidden if most samples within about this distance are outliers
  landmark_doubt: 2.0    # how many times its error is added to that of a hidden point
