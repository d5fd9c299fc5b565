# Three bands of spherical harmonics for each colour.
model: sh
exposure_sigma: 0.2    # spread of the face's mean shading about 1: the tighter, the more brightness counts as skin tone
colour_sigma: 0.03     # spread of the mean shading's chroma about white
direction_sigma: 0.1   # spread of each coefficient beyond what lamps before and beside the face explain
