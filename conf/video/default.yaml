overlay: true    # write the clip with the fitted faces drawn on it
mesh: false      # write an OBJ for every face of every frame
preview: false   # and a preview

key_frames: 4          # frames of a new face from which its shape and albedo are fitted
lookahead: 50          # frames that are read ahead, to choose those from; fewer if they would take over 400 MB
search_seconds: 0.5    # between searches of the whole frame for new faces
cut_change: 0.09       # a frame or face that changes by this much at once, on a 0-1 scale, is taken to be another

temporal:
  weight: 1.0          # 0 leaves the cost out
  sigma_mm: 0.3        # how far each of the 68 landmarks of a still face may be from its place in a nearby frame
  movement_mm: 0.5     # a larger difference counts as real movement, and is not smoothed
  reach_seconds: 0.1   # how far the cost looks, both back and ahead

# Each frame goes through these from a warm start. The keys are a preset's; shape and albedo stay as they are.
# One more step then weighs the last stage's result against the temporal cost.
stages:
  landmarks:
    steps: 2
    free: [pose, expression]
    costs: [landmark]
  fine:
    steps: 2
    free: [light, pose, expression]
    costs: [landmark, edge, pixel]
    samples: 700
    shrink: 2
