# `morphlight aia render`.
view: all       # modes; of each face: reconstruction, identity, normalised or relit; or all that the input allows
relight: left   # front, left, right, top, bottom, studio, or [azimuth, elevation] in degrees; --light-from replaces it
modes: 3        # the leading modes of each kind that are drawn
sigmas: 3.0     # and how many standard deviations to either side
size: 192       # pixels along the side of each picture of a mode
