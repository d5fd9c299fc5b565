overlay: true    # write the clip with the fitted faces drawn on it
mesh: false      # write an OBJ for every face of every frame
preview: false   # and a preview

key_frames: 4          # frames of a new face from which its shape and albedo are fitted
lookahead: 50          # frames that are read ahead, to choose those from; fewer if they would take over 400 MB
search_seconds: 0.5    # between searches of the whole frame for new faces
cut_change: 0.09       # a frame or face that changes by this much at once, on a 0-1 scale, is taken to be another

temporal:
  weight: 1.0     # 0 leaves the cost out
  sigma_mm: 0.2   # how far each of the 68 landmarks of a still face is expected to move between frames
  scale_mm: 0.2   # Cauchy scale: a larger movement counts as real, and is hardly held back

# Each frame starts from the one before. The keys are a preset's; the temporal cost joins the last stage.
stages:
  landmarks:
    steps: 1
    free: [pose, expression]
    costs: [landmark]
  fine:
    steps: 2
    free: [light, pose, expression]
    costs: [landmark, edge, pixel]
    samples: 1000
    shrink: 2
