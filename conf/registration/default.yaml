# How the default model's head is laid on a scan, or on another model's mean.
stiffness: [30, 8, 2, 0.5, 0.12]   # of the skin against the pull of the surface, stage by stage
steps: 4                           # searches for the nearest points in each stage
landmark_weight: 0.3               # of each of the landmark network's points, against a vertex's pull, at stiffness 1
max_distance_mm: 1.0               # a surface whose median distance from the face ends larger is refused
