# Chapter 3 of the thesis: three points, skin on black at full contrast, and a pose refined on edge distance.
defaults:
  - default

three_points: true
equalise_background: true
stretch_contrast: true
edge_steps: 10
