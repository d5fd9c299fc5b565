# @package _global_
# The paper's texture model: standardised grey levels, one PCA over the whole face, and eq. 1-4 as they stand.
shape:
  locality: 0.0
alignment:
  features: intensity
  regions: 1
  focus: 0.0
appearance:
  regions: 1
lighting:
  correct_identity: false
