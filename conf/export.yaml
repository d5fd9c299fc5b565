# Files for other programs: `morphlight export`.
format: glb          # glb, obj, ply, csv, or none for the maps alone
maps: []             # all, or any of [depth, normal, albedo, shading, mask, face_mask], in the photo's pixels
texture_size: 1024   # pixels across, from 32 to 4096
surface: photo       # photo: its skin; model: the fitted albedo, which needs no photo
lux: 3.1416          # the light that shows a GLB's skin at its own colour; Blender's default import wants 2146
