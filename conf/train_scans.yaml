# `morphlight model train SCANS`.
defaults:
  - registration: default
  - _self_

name: scans
licence: not stated   # of your scans, for the model's card
identity_modes: 120   # at most; N scans and their mirror images give 2N - 1
albedo_modes: 40
texture_size: 192
kept_prior: 0.0       # share of the default model's covariance that is added; about 0.3 suits under 30 scans
