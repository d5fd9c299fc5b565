"""Non-rigid registration: lays the default model's head on a scan, or on another model's mean."""
