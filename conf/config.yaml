defaults:
  - model: default
  - light: sh
  - costs: default
  - solver: lm
  - start: default
  - preset: default
  - video: default
  - _self_

identity: face        # face: each face has its own shape and albedo; folder: the photos in a folder share them
device: auto          # auto, cpu, cuda or cuda:N
renderer: auto        # auto, pytorch3d or builtin; on CUDA, auto takes Triton, or failing that PyTorch3D
batch_size: null      # faces fitted together, which changes no result; null is 32, or on a GPU what its memory allows
max_faces: null       # the largest so many faces of each picture; null for all
min_face_size: null   # pixels: search down to this size and drop smaller faces; null adapts to the picture
engine: local         # local, or ray for many GPUs and machines
workers: null         # processes that read, search and draw photos; null for one a core, 0 for none
timeout_seconds: 120  # a photo that takes longer to read and search is given up as an error; null for no limit
tensorboard: false

output:
  mesh: true
  preview: true
  mask: false            # a PNG of the photo's size, black where something hides the face
  only: null             # jsonl or parquet: that results file alone, with no mesh, picture, video or report
  tensorboard_faces: 4   # faces whose steps, pictures and meshes are logged

ray:   # with engine=ray
  address: null   # a cluster to join, such as auto or HOST:6379; null starts one on this machine
  actors: null    # fitters; null for one a GPU, or without GPUs one a core
  cores: null     # of each actor; null shares them out among the GPUs

camera:   # without a focal length, it is estimated
  focal_px: null     # in pixels of the photo
  focal_35mm: null   # or as on 35 mm film, for a photo that wasn't cropped
  exif: true         # or from the photo's EXIF, unless it shows signs of a crop

person:   # who is who, in a video or with identity=folder
  min_likeness: 0.25   # faces less alike are of different people; strangers score about 0.16
  set_apart: true      # false: a folder's person is the largest face of every photo, however unlike the others
  texture_size: 512    # pixels across the texture merged from a folder's photos; null writes none

quality:   # a fit past any of these is poor_fit
  max_landmark_error_mm: 4.5   # RMS distance from the landmarks that were found or given
  min_correlation: 0.25        # between the fine detail of the re-render and of the photo
  unconfirmed_margin: 0.13     # more is asked of a face that no landmark network saw, as with given points
  sure_correlation: 0.45       # above this, the landmarks may be twice as far off
  max_identity_rms: 2.0        # standard deviations
