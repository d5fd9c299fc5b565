# Levenberg-Marquardt, with Nielsen's rule for each face.
method: lm
damping: 1.0e-4     # at a stage's start, as a share of the normal matrix's diagonal
tolerance: 2.0e-3   # a face stops when a step changes its cost by less than this share
