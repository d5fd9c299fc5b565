# A weight of 0 leaves a cost out.
pixel:
  weight: 1.0
  sigma: 0.08          # noise of each of 2,000 samples, on a 0-1 scale; generous, as neighbours err together
  robust_scale: 0.05   # Cauchy scale: larger differences count as outliers
  chroma_weight: 2.0   # Cb and Cr against Y
edge:
  weight: 1.0
  sigma_mm: 2.5
  reach_mm: 6.0        # how far from the contour an edge is looked for
  points: 96
landmark:
  weight: 1.0
  own_error: 1.0          # each point's independent error, as a multiple of the model's calibrated one
  shared_error_mm: 2.0    # error that neighbouring points have in common
  shared_reach_mm: 25.0   # the distance over which they have it
  given_sigma_mm: 2.0     # error of landmarks that the user gives
prior:
  identity_weight: 1.0
  albedo_weight: 1.0
  expression_sigma: 0.3              # tighter lets smiles leak into identity
  expression_asymmetry_sigma: 0.1    # between a left unit and its right twin
  expression_sparsity: 4.0           # cost of each unit of expression, which keeps unused ones at zero
  distance_mm: 1100.0                # from the camera
  log_distance_sigma: 0.6
