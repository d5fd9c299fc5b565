# `morphlight model import`.
defaults:
  - registration: default
  - _self_

name: null            # null: the source's own
max_vertices: 7000    # a finer mesh is thinned to so many of its vertices; null keeps all, and fits more slowly
identity_modes: 100   # the leading so many; null for all
albedo_modes: 60      # the same, for a source that has colour
texture_size: 192     # texels across, for a source that has colour
